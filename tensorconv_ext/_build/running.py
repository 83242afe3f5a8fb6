"""Runs a build's process: its progress on a terminal, its output, and the cause of a failure."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

_STATUS = re.compile(rb"^\[(\d+)/(\d+)\] ", re.MULTILINE)
_ERROR = re.compile(r"\b(error|fatal)\s*:|\bld(\.\w+)?: (?!warning)")
_BAR = 30


class Outcome(NamedTuple):
    status: int
    output: str


def _show_progress(output: bytes) -> None:
    for done, steps in (map(int, status) for status in _STATUS.findall(output)):
        if steps > 1:  # the precompiled header is a run of its own
            bar = "#" * (_BAR * done // steps)
            print(f"\r[{bar:<{_BAR}}] {done}/{steps}", end="", file=sys.stderr, flush=True)


def run(command: list[str], work: Path, environment: Mapping[str, str] = os.environ) -> Outcome:
    """The command is ninja, or starts it."""
    import ninja

    # The virtual environment need not be activated.
    search = [environment.get("PATH", ""), ninja.BIN_DIR]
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
        # Reading ends with the process. A compiler's daemon may keep the pipe open for much longer.
        assert process.stdout
        os.set_blocking(process.stdout.fileno(), False)
        while process.returncode is None:
            time.sleep(0.05)
            process.poll()
            output += (chunk := process.stdout.read() or b"")
            if on_terminal:
                _show_progress(chunk)
    if on_terminal:
        print(file=sys.stderr)
    return Outcome(process.returncode, output.decode(errors="replace"))


def first_error(output: str) -> str:
    lines = output.splitlines()
    errors = (line for line in lines if _ERROR.search(line))
    return next(errors, lines[-1] if lines else "the compiler was killed").strip()
