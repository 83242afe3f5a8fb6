"""Runs ninja: its progress on a terminal, its log, and the cause of a failure."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import sysconfig
from pathlib import Path

_STATUS = re.compile(r"\[(\d+)/(\d+)\] ")
_BAR = 30


def _show_progress(done: int, steps: int) -> None:
    bar = "#" * (_BAR * done // steps)
    print(f"\r[{bar:<{_BAR}}] {done}/{steps}", end="", file=sys.stderr, flush=True)


def run_ninja(work: Path, lock: int) -> tuple[int, list[str]]:
    """The exit status and the output."""
    import ninja

    # The environment need not be activated.
    search = [os.environ.get("PATH", ""), ninja.BIN_DIR, sysconfig.get_path("scripts")]
    variables = {
        "PATH": os.pathsep.join(filter(None, search)),
        "NINJA_STATUS": "[%f/%t] ",
        "LC_ALL": "C",  # the messages are searched in English
    }
    jobs = os.environ.get("MAX_JOBS", "")
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    lines = []
    # ninja keeps the lock, so that nobody builds beside it if this process is killed.
    with subprocess.Popen(
        ["ninja", *(["-j", jobs] if jobs.isdigit() else [])],
        cwd=work,
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        pass_fds=[lock],
        text=True,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            lines.append(line)
            if on_terminal and (status := _STATUS.match(line)):
                _show_progress(int(status[1]), int(status[2]))
    if on_terminal:
        print(file=sys.stderr)
    return process.returncode, lines


def first_error(lines: list[str]) -> str:
    errors = (line for line in lines if re.search(r"\b(error|fatal)\s*:", line))
    return next(errors, lines[-1] if lines else "the compiler was killed").strip()
