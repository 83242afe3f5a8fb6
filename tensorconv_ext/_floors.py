"""The oldest release of each library that the package works with. docs/versions.md says why.

The simulator's launcher reads this before torch is imported, so it needs only the standard library.
"""

from __future__ import annotations

import importlib
import re
from typing import NamedTuple


class Floor(NamedTuple):
    name: str
    version: str
    distributions: tuple[str, ...]  # pip's names for it. The first is advised where none is found.
    simulator: str | None = None  # the floor on the simulator, for a library that it checks


# By the module that has the library's `__version__`.
FLOORS = {
    "torch": Floor("torch", "2.11", ("torch",), "2.11"),
    "numpy": Floor("NumPy", "1.26", ("numpy",)),
    "cupy": Floor("CuPy", "14.0", ("cupy-cuda13x", "cupy-cuda12x", "cupy"), "14.0"),
    "numba_cuda": Floor("numba-cuda", "0.17", ("numba-cuda",), "0.30"),
    "tvm": Floor("Apache TVM", "0.22", ("apache-tvm",)),
    "jax": Floor("JAX", "0.4.24", ("jax",)),
    "pandas": Floor("pandas", "1.5", ("pandas",)),
    "polars": Floor("polars", "1.4", ("polars", "polars-lts-cpu", "polars-u64-idx")),
    "pyarrow": Floor("pyarrow", "14.0", ("pyarrow",)),
    "PIL": Floor("Pillow", "9.1", ("pillow", "pillow-simd")),
}


def _release(version: object) -> tuple[int, ...]:
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?", str(version))
    return tuple(map(int, found.groups("0"))) if found else ()


def is_before(version: object, other: str) -> bool:
    """A pre-release counts as its release. A build with no number, or 0.0.0, counts as new."""
    release = _release(version)
    return any(release) and release < _release(other)


def installed(module: str) -> dict[str, str]:
    """The version of each of its distributions that pip knows of. Nothing of it is imported."""
    from importlib import metadata  # slow to import, and needed for no conversion

    found = {name: metadata.distributions(name=name) for name in FLOORS[module].distributions}
    return {
        name: first.version for name, each in found.items() if (first := next(iter(each), None))
    }


def _imported_version(module: str) -> object:
    """Not pip's record, which may be missing, or be that of another copy further down the path."""
    return getattr(importlib.import_module(module), "__version__", None)


def is_too_old(module: str) -> bool:
    return is_before(_imported_version(module), FLOORS[module].version)


def require(module: str, version: object = None) -> None:
    """Imports the library unless its `version` is given. Call it once, and not for each object."""
    floor, version = FLOORS[module], version or _imported_version(module)
    if is_before(version, floor.version):
        names = [name for name, found in installed(module).items() if found == version]
        wanted = f"{(names or floor.distributions)[0]}>={floor.version}"
        raise ImportError(
            f"tensorconv_ext needs {floor.name} {floor.version} or newer, but found {version}; "
            f'run pip install "{wanted}"',
            name=module,
        )
