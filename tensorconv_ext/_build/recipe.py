"""How the module is compiled. As a program it takes a work directory and the output path."""

from __future__ import annotations

import json
import os
import shutil
import sys
import sysconfig
from pathlib import Path
from typing import Any

from . import stamp, toolkit

CXX_FLAGS = [
    "-O3",
    "-g0",
    "-Wall",
    "-Wextra",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # elements are read and written through the types that dtypes name
]


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.is_file() or path.read_bytes() != content:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)


def _mirror_sources(work: Path) -> list[str]:
    """Copy the sources by content, so that ninja recompiles only what really changed."""
    names = [Path("csrc") / path.relative_to(stamp.source_root()) for path in stamp.source_files()]
    for name, path in zip(names, stamp.source_files(), strict=True):
        _write_if_changed(work / name, path.read_bytes())
    return [name.as_posix() for name in names if name.suffix != ".h"]


def _architectures() -> list[str]:
    """Code for what torch itself runs on, so that the binary does not depend on this machine."""
    import torch

    if os.environ.get("TORCH_CUDA_ARCH_LIST"):
        return []  # torch turns that into flags
    known = (torch._C._cuda_getArchFlags() or "sm_80").split()
    numbers = sorted({int(name.partition("_")[2].rstrip("af")) for name in known})
    # Code for x.0 runs on every x.y, and the driver compiles PTX for later generations.
    oldest = {number // 10: number for number in reversed(numbers)}.values()
    flags = [f"-gencode=arch=compute_{number},code=sm_{number}" for number in sorted(oldest)]
    return [*flags, f"-gencode=arch=compute_{numbers[0]},code=compute_{numbers[0]}"]


def _extension(work: Path) -> Any:
    import numpy
    from torch.utils import cpp_extension

    sources = _mirror_sources(work)
    system_headers = [*cpp_extension.include_paths(), numpy.get_include()]
    try:
        home = toolkit.find()
    except toolkit.NoCudaError as why:
        definition = f"#define TC_WHY_NO_CUDA {json.dumps(str(why))}\n"
        _write_if_changed(work / "csrc" / "why_no_cuda.h", definition.encode())
        make: Any = cpp_extension.CppExtension
        nvcc = []
        sources = [name for name in sources if not name.startswith("csrc/cuda/")]
    else:
        cpp_extension.CUDA_HOME = str(home)
        make, nvcc = cpp_extension.CUDAExtension, ["-O3", *_architectures()]
        sources.remove("csrc/cpu/device/without_cuda.cpp")
        system_headers.append(str(home / "include"))

    # As system headers, they raise no warnings.
    headers = [flag for path in system_headers for flag in ("-isystem", path)]
    # at::parallel_for is compiled into its caller, and runs on one thread without OpenMP.
    shared = [*(["-fopenmp"] if sys.platform == "linux" else []), *stamp.extra_flags()]
    return make(
        "_C",
        sources,
        include_dirs=[str(work / "csrc")],
        libraries=["shm"],
        extra_compile_args={"cxx": [*CXX_FLAGS, *headers, *shared], "nvcc": [*nvcc, *headers]},
        extra_link_args=shared,
    )


def compile_module(work: Path, output: Path) -> None:
    """Changes the working directory and the environment, so it needs a process of its own."""
    import ninja
    import setuptools
    from torch.utils.cpp_extension import BuildExtension

    os.chdir(work)
    # The environment need not be activated.
    search = [os.environ.get("PATH", ""), ninja.BIN_DIR, sysconfig.get_path("scripts")]
    os.environ["PATH"] = os.pathsep.join(filter(None, search))
    compiler = os.environ.get("CXX", "c++").split()[0]
    if not shutil.which(compiler):
        sys.exit(f"error: no C++ compiler ({compiler}) was found; install g++, or set CXX")
    setuptools.setup(
        name="tensorconv_ext",
        packages=[],
        ext_modules=[_extension(work)],
        cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
        script_args=["build_ext", "--force", "--build-temp", "objects", "--build-lib", "lib"],
    )
    shutil.move(work / "lib" / "_C.so", output)


if __name__ == "__main__":
    compile_module(Path(sys.argv[1]), Path(sys.argv[2]))
