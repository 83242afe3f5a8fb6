"""What the builds of the extension and of the simulator share: the compiler and the sources."""

from __future__ import annotations

import os
import shlex
import shutil
import sysconfig
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from . import sources


def words(variable: str, default: str = "") -> list[str]:
    try:
        return shlex.split(os.environ.get(variable, default))
    except ValueError as error:
        raise ImportError(f"tensorconv_ext cannot split {variable} into words: {error}") from None


def cxx() -> list[str]:
    command = words("CXX", "c++")
    if not command:
        problem = "CXX is set, but empty; unset it, or set it to a C++ compiler"
    elif not shutil.which(command[0]):
        problem = f"no C++ compiler ({command[0]}) was found; install g++, or set CXX"
    elif not Path(sysconfig.get_path("include"), "Python.h").is_file():
        problem = "Python's headers are missing; install them (python3-dev on Debian and Ubuntu)"
    elif missing := [name for name in ("ninja", "setuptools") if not find_spec(name)]:
        problem = f"a package is missing; run pip install {' '.join(missing)}"
    else:
        return command
    raise ImportError(f"tensorconv_ext cannot compile itself: {problem}")


def system_headers(folders: Iterable[object]) -> list[str]:
    """Flags under which other projects' headers raise no warnings.

    `-isystem /usr/include` would break the `#include_next` of libstdc++, so that one is left out.
    """
    names = dict.fromkeys(map(str, folders))
    return [flag for name in names if name != "/usr/include" for flag in ("-isystem", name)]


def write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def mirror_sources(work: Path, files: list[Path]) -> list[str]:
    """Copy the sources by content, so that ninja recompiles only what really changed."""
    names = [Path("csrc") / path.relative_to(sources.root()) for path in files]
    for name, path in zip(names, files, strict=True):
        write_if_changed(work / name, path.read_bytes())
    return [name.as_posix() for name in names if name.suffix != ".h"]
