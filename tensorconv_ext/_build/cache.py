"""Builds the module into the user's cache, once, however many processes ask at the same time."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

from . import stamp, toolkit


def directory() -> Path:
    if chosen := os.environ.get("TENSORCONV_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tensorconv_ext")


def log_path() -> Path:
    """Of the last build for this environment."""
    return directory() / stamp.environment_key() / "build.log"


def _cause(log: Path) -> str:
    lines = log.read_text(errors="replace").splitlines() or ["the compiler was killed"]
    return next((line for line in lines if "error:" in line), lines[-1]).strip()


def _compile(work: Path, binary: Path, lock: int) -> None:
    # A build that was killed may have left half an object file.
    unfinished = work / "unfinished"
    if unfinished.exists():
        shutil.rmtree(work)
    work.mkdir(exist_ok=True)
    unfinished.touch()
    log, partial = log_path(), work / binary.name
    # `_build` is imported on its own, since the package around it needs the binary.
    launcher = (
        f"import runpy, sys; sys.path[:] = {[*map(os.path.abspath, sys.path), str(stamp.PACKAGE)]}; "
        "runpy.run_module('_build.recipe', run_name='__main__')"
    )
    with log.open("wb") as output:
        # The child keeps the lock, so that nobody builds beside it if this process is killed.
        status = subprocess.call(
            [sys.executable, "-c", launcher, work, partial],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            pass_fds=[lock],
        )
    if status >= 0:
        unfinished.unlink()
    if status != 0:
        raise ImportError(f"tensorconv_ext failed to compile: {_cause(log)}\nThe full log is {log}")
    partial.replace(binary)


def build(current: str) -> Path:
    """The best binary that this machine can make for the stamp."""
    import torch

    key = stamp.environment_key()
    binary = directory() / stamp.binary_name(current, cuda=toolkit.available())
    with contextlib.ExitStack() as stack:
        try:
            directory().mkdir(parents=True, exist_ok=True)
            lock = stack.enter_context((directory() / f"{key}.lock").open("w"))
        except OSError as error:
            raise ImportError(
                f"tensorconv_ext must compile itself for torch {torch.__version__}, but cannot "
                f"write to {directory()} ({error.strerror}); set TENSORCONV_CACHE_DIR to a "
                "writable directory"
            ) from error
        # The kernel drops this lock when its holder dies.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not binary.exists():
            print(
                f"tensorconv_ext: compiling for torch {torch.__version__} into {directory()} "
                "(once, a few minutes)",
                file=sys.stderr,
                flush=True,
            )
            _compile(directory() / key, binary, lock.fileno())
    return binary
