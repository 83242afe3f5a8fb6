"""Finds what CUDA is compiled in with: a system toolkit, or else NVIDIA's wheels. No GPU needed."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

USUAL_PLACES = ("/usr/local/cuda-{version}", "/usr/local/cuda", "/opt/cuda")


class NoCudaError(Exception):
    """Says why CUDA cannot be compiled in, and what to do."""


class Toolkit(NamedTuple):
    headers: list[Path]  # folders
    runtime: Path  # the shared libcudart
    nvcc: Path | None  # CUDA 12's wheels have none


def _first(folders: Iterable[Path], pattern: str) -> Path | None:
    return next((path for folder in folders for path in sorted(folder.glob(pattern))), None)


def _assemble(homes: list[Path], major: int) -> Toolkit | None:
    """The toolkit whose parts lie in these folders, if the host code can be compiled with it."""
    api = _first(homes, "include/cuda_runtime_api.h")
    version = api and re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", api.read_bytes())
    if not version or int(version[1]) // 1000 != major:
        return None
    # The wheels have the library only under this full name. Debian keeps it one folder down.
    name = f"libcudart.so.{major}"
    runtime = _first(homes, f"lib*/{name}") or _first(homes, f"lib/*/{name}")
    # The runtime's headers come with torch, but they include crt/, which comes with the compiler.
    if not runtime or not _first(homes, "include/crt/host_defines.h"):
        return None
    headers = [home / "include" for home in homes if (home / "include").is_dir()]
    # The kernel needs Thrust, which is a wheel of its own.
    has_thrust = _first(headers, "thrust") or _first(headers, "cccl/thrust")
    return Toolkit(headers, runtime, _first(homes, "bin/nvcc") if has_thrust else None)


def _system_homes(version: str) -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(variable):
            yield Path(os.environ[variable]).absolute()
    # The nvcc on PATH may be a wrapper script outside of any toolkit.
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield from (Path(place.format(version=version)) for place in USUAL_PLACES)


def in_wheels(major: int) -> Toolkit | None:
    """CUDA 12's wheels have a folder each. Those of later releases share one."""
    names = ["cuda_runtime", "cuda_nvcc", "cuda_cccl"] if major == 12 else [f"cu{major}"]
    homes = [Path(entry, "nvidia", name).absolute() for entry in sys.path for name in names]
    return _assemble([home for home in dict.fromkeys(homes) if home.is_dir()], major)


def requirement(version: str) -> str:
    """From CUDA 13 on nvcc is three wheels, which pip would take from different releases."""
    parts = "nvcc,cccl" if version.startswith("12.") else "nvcc,cccl,crt,nvvm"
    return f"cuda-toolkit[{parts}]=={version}.*"


def find() -> Toolkit:
    """The toolkit for torch's major release of CUDA. One with nvcc is preferred."""
    import torch

    version = torch.version.cuda
    if version is None:
        raise NoCudaError(f"torch {torch.__version__} has no CUDA; install a CUDA build of torch")
    major = int(version.partition(".")[0])
    candidates = [*(_assemble([home], major) for home in _system_homes(version)), in_wheels(major)]
    if found := [candidate for candidate in candidates if candidate]:
        return next((candidate for candidate in found if candidate.nvcc), found[0])
    raise NoCudaError(
        f"no CUDA {major} toolkit was found; run "
        f'`pip install "{requirement(version)}" && python -m tensorconv_ext build`, '
        "or point CUDA_HOME at one"
    )
