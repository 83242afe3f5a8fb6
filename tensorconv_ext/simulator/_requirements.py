"""What the simulator runs on. It is checked without importing any of it."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import re
import sys
from pathlib import Path

# The first release that works, and the first that is not known to.
_RELEASES = {
    "torch": ((2, 11), None),
    "cupy": ((14, 0), (15, 0)),
    "cupy-cuda12x": ((14, 0), (15, 0)),
    "cupy-cuda13x": ((14, 0), (15, 0)),
    "numba-cuda": ((0, 30), None),
}
_EXTRA = 'install the extra `cuda13` or `cuda12` of tensorconv_ext, as in `pip install ".[cuda13]"`'


class UnsupportedError(Exception):
    """Says why the simulator cannot run here, and what to do."""


def check_platform() -> None:
    system = f"{sys.platform} on {platform.machine()}"
    if system != "linux on x86_64" or platform.libc_ver()[0] != "glibc":
        raise UnsupportedError(f"it needs Linux on x86-64 with glibc, and this is {system}")


def check_libraries() -> None:
    for name, (first, end) in _RELEASES.items():
        try:
            version = importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            continue
        release = tuple(map(int, re.findall(r"\d+", version)[:2]))
        if release < first or (end and release >= end):
            wanted = f"{name}>={first[0]}.{first[1]}" + (f",<{end[0]}" if end else "")
            raise UnsupportedError(f'it does not support {name} {version}; install "{wanted}"')


def torch_folder() -> Path:
    """Of a torch that has CUDA."""
    spec = importlib.util.find_spec("torch")
    if not spec or not spec.origin:
        raise UnsupportedError(f"torch is not installed; {_EXTRA}")
    folder = Path(spec.origin).parent.resolve()
    if not (folder / "lib" / "libtorch_cuda.so").exists():
        raise UnsupportedError(
            f"the torch in {folder} has no CUDA; install a CUDA build of it, which needs no GPU, "
            f"and {_EXTRA}"
        )
    return folder
