"""Builds the module into the user's cache, once, however many processes ask at the same time."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
import sys
from pathlib import Path

from . import recipe, running, seal, stamp
from .toolkit import NoCudaError, Toolkit

_DISK_FULL = {errno.ENOSPC: "No space left on device", errno.EDQUOT: "Disk quota exceeded"}


def directory() -> Path:
    if chosen := os.environ.get("TENSORCONV_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tensorconv_ext"
    )


def log_path() -> Path:
    """Of the last build for this environment."""
    return directory() / stamp.environment_key() / "build.log"


def _compile(work: Path, binary: Path, cuda: Toolkit | NoCudaError, lock: int) -> None:
    # A build that was killed may have left half an object file, and whatever damaged a binary may
    # have damaged its objects too.
    unfinished = work / "unfinished"
    if work.exists() and (unfinished.exists() or binary.exists()):
        shutil.rmtree(work)
    recipe.prepare(work, cuda)
    unfinished.touch()
    status, lines = running.run_ninja(work, lock)
    for number, message in _DISK_FULL.items():
        if status != 0 and any(message in line for line in lines):
            raise OSError(number, message)
    log_path().write_text("".join(lines))
    if status == 0:
        seal.add(work / recipe.OUTPUT)
        (work / recipe.OUTPUT).replace(binary)
    if status >= 0:
        unfinished.unlink()
    if status != 0:
        raise ImportError(
            f"tensorconv_ext failed to compile: {running.first_error(lines)}\n"
            f"The full log is {log_path()}"
        )
    if stamp.is_installed():  # its sources do not change, and this file is over 100 MB
        (work / f"{recipe.PRECOMPILED}.gch").unlink()


def _advice(error: OSError) -> str:
    if error.errno in _DISK_FULL:
        return (
            f"the disk is full ({error.strerror}); free 400 MB, or set TENSORCONV_CACHE_DIR (now "
            f"{directory()}) and TMPDIR to a disk that has room"
        )
    if error.filename == "ninja":
        return f"cannot run ninja ({error.strerror}); run `pip install --force-reinstall ninja`"
    return (
        f"cannot write to {directory()} ({error.strerror}); set TENSORCONV_CACHE_DIR to a writable "
        "directory"
    )


def build(name: str, cuda: Toolkit | NoCudaError) -> Path:
    """The cache's binary of that name, which is compiled unless it is there and intact."""
    import torch

    key, binary, version = stamp.environment_key(), directory() / name, torch.__version__
    try:
        directory().mkdir(parents=True, exist_ok=True)
        with (directory() / f"{key}.lock").open("w") as lock:
            # The kernel drops this lock when its holder dies.
            fcntl.flock(lock, fcntl.LOCK_EX)
            if seal.is_intact(binary):
                return binary
            if binary.exists():
                tell(f"{binary} is damaged")
            tell(f"compiling for torch {version} into {directory()} (once, a few minutes)")
            _compile(directory() / key, binary, cuda, lock.fileno())
    except OSError as error:
        problem = f"tensorconv_ext must compile itself for torch {version}, but {_advice(error)}"
        raise ImportError(problem) from error
    return binary


def tell(message: str) -> None:
    with contextlib.suppress(OSError):  # standard error may be a file on a disk that is full
        print(f"tensorconv_ext: {message}", file=sys.stderr, flush=True)
