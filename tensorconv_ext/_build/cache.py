"""Builds the module into the user's cache, once, however many processes ask at the same time."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterator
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


def compile_in(
    work: Path, prepare: Callable[[Path], None], lock: int, *, afresh: bool, what: str
) -> None:
    """Runs the file for ninja that `prepare` writes. The objects of the last run are kept."""
    # A build that was killed may have left half an object file.
    unfinished, log = work / "unfinished", work / "build.log"
    if work.exists() and (unfinished.exists() or afresh):
        shutil.rmtree(work)
    prepare(work)
    unfinished.touch()
    status, lines = running.run_ninja(work, lock)
    for number, message in _DISK_FULL.items():
        if status != 0 and any(message in line for line in lines):
            raise OSError(number, message)
    log.write_text("".join(lines))
    if status >= 0:
        unfinished.unlink()
    if status != 0:
        raise ImportError(
            f"{what} failed to compile: {running.first_error(lines)}\nThe full log is {log}"
        )


def publish(made: Path, binary: Path) -> None:
    """The file leaves its folder first, so that ninja never takes a half-sealed one for done."""
    sealing = made.replace(made.with_name("sealing"))
    seal.add(sealing)
    sealing.replace(binary)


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


@contextlib.contextmanager
def locked(key: str, need: str) -> Iterator[int]:
    """Lets one process at a time build. `need` starts the message if the cache cannot be written."""
    try:
        directory().mkdir(parents=True, exist_ok=True)
        with (directory() / f"{key}.lock").open("w") as lock:
            # The kernel drops this lock when its holder dies.
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield lock.fileno()
    except OSError as error:
        raise ImportError(f"{need}, but {_advice(error)}") from error


def build(name: str, cuda: Toolkit | NoCudaError) -> Path:
    """The cache's binary of that name, which is compiled unless it is there and intact."""
    import torch

    key, binary, version = stamp.environment_key(), directory() / name, torch.__version__
    with locked(key, f"tensorconv_ext must compile itself for torch {version}") as lock:
        if seal.is_intact(binary):
            return binary
        # Whatever damaged a binary may have damaged its objects too.
        if damaged := binary.exists():
            tell(f"{binary} is damaged")
        tell(f"compiling for torch {version} into {directory()} (once, a few minutes)")
        work, prepare = directory() / key, functools.partial(recipe.prepare, cuda=cuda)
        compile_in(work, prepare, lock, afresh=damaged, what="tensorconv_ext")
        publish(work / recipe.OUTPUT, binary)
        if stamp.is_installed():  # its sources do not change, and this file is over 100 MB
            (work / f"{recipe.PRECOMPILED}.gch").unlink()
    return binary


def tell(message: str) -> None:
    with contextlib.suppress(OSError):  # standard error may be a file on a disk that is full
        print(f"tensorconv_ext: {message}", file=sys.stderr, flush=True)
