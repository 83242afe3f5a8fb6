"""What the simulator runs on. It is checked without importing any of it."""

from __future__ import annotations

import importlib.util
import platform
import sys
from pathlib import Path

from .. import _floors

# The first major release that is not known to work.
_CEILINGS = {"cupy": 15}
_EXTRA = 'install the extra `cuda13` or `cuda12` of tensorconv_ext, as in `pip install ".[cuda13]"`'


class UnsupportedError(Exception):
    """Says why the simulator cannot run here, and what to do."""


def check_platform() -> None:
    system = f"{sys.platform} on {platform.machine()}"
    if system != "linux on x86_64" or platform.libc_ver()[0] != "glibc":
        raise UnsupportedError(f"it needs Linux on x86-64 with glibc, and this is {system}")


def check_libraries() -> None:
    for module, floor in _floors.FLOORS.items():
        if floor.simulator is None:
            continue
        end = _CEILINGS.get(module)
        for name, version in _floors.installed(module).items():
            too_new = end and not _floors.is_before(version, f"{end}.0")
            if too_new or _floors.is_before(version, floor.simulator):
                wanted = f"{name}>={floor.simulator}" + (f",<{end}" if end else "")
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
