"""The user's cache: one build at a time, however many processes ask, and whatever befalls it."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from . import running, seal

LOG = "build.log"
_DISK_FULL = {errno.ENOSPC: "No space left on device", errno.EDQUOT: "Disk quota exceeded"}
# What a build meets when the cache is deleted under it, and how often it then starts again.
_DELETED, _ATTEMPTS = (errno.ENOENT, errno.ESTALE), 8


def directory() -> Path:
    if chosen := os.environ.get("TENSORCONV_CACHE_DIR"):
        return Path(chosen).absolute()
    return Path(
        os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "tensorconv_ext"
    )


def _work_folder(home: Path, *, afresh: bool) -> Path:
    """The folder of the last build, if that ran to its end, and else an empty one.

    A build that was killed may have left half an object file, and compilers that still run. They
    write to absolute paths, so each new folder gets a name that has never been used.
    """
    home.mkdir(parents=True, exist_ok=True)
    if not afresh and (finished := next(home.glob("*/finished"), None)):
        return finished.replace(finished.with_name("running")).parent
    for leftover in home.iterdir():
        shutil.rmtree(leftover, ignore_errors=True)
    work = Path(tempfile.mkdtemp(prefix="work-", dir=home))
    work.chmod(home.stat().st_mode)  # several users may share the cache
    (work / "running").touch()
    return work


def compile_in(
    home: Path, make: Callable[[Path], running.Outcome], *, afresh: bool, what: str
) -> Path:
    """Calls `make` with a folder in `home`, and returns that folder. It keeps its objects."""
    work = _work_folder(home, afresh=afresh)
    try:
        status, output = make(work)
    except ImportError:  # it refused to start, and has touched no object
        (work / "running").replace(work / "finished")
        raise
    for number, message in _DISK_FULL.items():
        if status != 0 and message in output:
            raise OSError(number, message)
    (home / LOG).write_text(output, encoding="utf-8")
    # If the folder has been deleted, this raises FileNotFoundError and the build starts again.
    (work / "running").replace(work / ("finished" if status >= 0 else "killed"))
    if status != 0:
        raise ImportError(
            f"{what} failed to compile: {running.first_error(output)}\n"
            f"The full log is {home / LOG}",
            path=str(home / LOG) if status > 0 else None,  # unless it was killed
        )
    return work


def publish(made: Path, binary: Path) -> None:
    """Renames the file before sealing it, so ninja never takes a half-sealed one as done."""
    sealing = made.replace(made.with_name("sealing"))
    seal.add(sealing)
    sealing.replace(binary)


def _advice(error: OSError) -> str:
    if error.errno in _DISK_FULL:
        return (
            f"the disk is full ({error.strerror}); free 400 MB, or set TENSORCONV_CACHE_DIR (now "
            f"{directory()}) and TMPDIR to a disk that has room"
        )
    return (
        f"cannot write to {directory()} ({error}); set TENSORCONV_CACHE_DIR to a writable directory"
    )


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    """The kernel drops the lock when this process dies. No compiler inherits it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            # If the file has been deleted, another process can lock a new one of that name.
            if not os.path.samestat(os.fstat(lock.fileno()), path.stat()):
                raise FileNotFoundError(errno.ENOENT, "it keeps being deleted")
            yield
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)  # a fork on another thread shares the open file


def alone(key: str, need: str, build: Callable[[], None]) -> None:
    """Calls `build` in one process at a time. `need` starts the error of an unusable cache."""
    for attempt in range(1, _ATTEMPTS + 1):
        try:
            with _locked(directory() / f"{key}.lock"):
                return build()
        except OSError as error:
            if error.errno not in _DELETED or attempt == _ATTEMPTS:
                raise ImportError(f"{need}, but {_advice(error)}") from error


def tell(message: str) -> None:
    with contextlib.suppress(OSError):  # standard error may be a file on a disk that is full
        print(f"tensorconv_ext: {message}", file=sys.stderr, flush=True)
