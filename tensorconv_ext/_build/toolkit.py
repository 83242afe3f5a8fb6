"""Decides whether CUDA is compiled in. That needs a toolkit and a CUDA build of torch, no GPU."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path


class NoCudaError(Exception):
    """Says why CUDA cannot be compiled in, and what to do."""


def _candidates(version: str) -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if os.environ.get(variable):
            yield Path(os.environ[variable])
    # The nvcc on PATH may be a wrapper script outside of any toolkit.
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).resolve().parents[1]
    yield from (Path(f"/usr/local/cuda-{version}"), Path("/usr/local/cuda"), Path("/opt/cuda"))


def _major_version(home: Path) -> int | None:
    header = home / "include" / "cuda_runtime_api.h"
    if not header.is_file() or not (home / "bin" / "nvcc").is_file():
        return None
    found = re.search(rb"#define\s+CUDART_VERSION\s+(\d+)", header.read_bytes())
    return int(found[1]) // 1000 if found else None


def find() -> Path:
    import torch

    version = torch.version.cuda
    if version is None:
        raise NoCudaError(f"torch {torch.__version__} has no CUDA; install a CUDA build of torch")
    major = int(version.partition(".")[0])
    for home in _candidates(version):
        if _major_version(home) == major:
            return home
    raise NoCudaError(
        f"no CUDA {major} toolkit was found; install one, point CUDA_HOME at it and run "
        "`python -m tensorconv_ext build`"
    )


def available() -> bool:
    try:
        find()
    except NoCudaError:
        return False
    return True
