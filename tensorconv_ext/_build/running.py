"""Runs a build's process: its progress on a terminal, its output, and the cause of a failure."""

from __future__ import annotations

import os
import re
import select
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_STATUS = re.compile(rb"^\[(\d+)/(\d+)\] ", re.MULTILINE)
_ERROR = re.compile(r"\b(error|fatal)\s*:|\bld(\.\w+)?: (?!warning)")
_BAR = 30


class Outcome(NamedTuple):
    status: int
    output: str


def _show_progress(done: int, steps: int) -> None:
    bar = "#" * (_BAR * done // steps)
    print(f"\r[{bar:<{_BAR}}] {done}/{steps}", end="", file=sys.stderr, flush=True)


def _output_of(process: subprocess.Popen[bytes]) -> Iterator[bytes]:
    """Ends with the process. A compiler's daemon may keep the pipe open for much longer."""
    assert process.stdout
    poller = select.poll()
    poller.register(process.stdout, select.POLLIN)
    while True:
        running = process.poll() is None
        if poller.poll(100 if running else 0):
            if not (chunk := os.read(process.stdout.fileno(), 1 << 16)):
                return
            yield chunk
        elif not running:
            return


def run(command: list[str], work: Path, environment: Mapping[str, str] = os.environ) -> Outcome:
    """The command is ninja, or starts it."""
    import ninja

    # The virtual environment need not be activated.
    search = [environment.get("PATH", ""), ninja.BIN_DIR, sysconfig.get_path("scripts")]
    variables = {
        "PATH": os.pathsep.join(filter(None, search)),
        "NINJA_STATUS": "[%f/%t] ",
        "LC_ALL": "C",  # the messages are searched in English
    }
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    output = b""
    with subprocess.Popen(
        command,
        cwd=work,
        env={**environment, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        for chunk in _output_of(process):
            output += chunk
            for done, steps in _STATUS.findall(chunk) if on_terminal else ():
                if int(steps) > 1:  # the precompiled header is a run of its own
                    _show_progress(int(done), int(steps))
    if on_terminal:
        print(file=sys.stderr)
    return Outcome(process.returncode, output.decode(errors="replace"))


def first_error(output: str) -> str:
    lines = output.splitlines()
    errors = (line for line in lines if _ERROR.search(line))
    return next(errors, lines[-1] if lines else "the compiler was killed").strip()
