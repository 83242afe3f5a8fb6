"""The one recipe, for setup.py and for the first import: torch.utils.cpp_extension's build.

It runs in a process of its own, which `extension.py` starts. cpp_extension reads CUDA_HOME once, as
it is imported, and setuptools changes the logging and the import system of its process.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy
from setuptools import Distribution, Extension
from setuptools.errors import LinkError
from torch.utils.cpp_extension import BuildExtension, CppExtension, CUDAExtension

from .compiling import system_headers

CXX_FLAGS = [
    "-std=c++20",
    "-O3",
    "-g0",
    "-DNDEBUG",
    "-Wall",
    "-Wextra",
    "-Winvalid-pch",
    "-pipe",
    "-fwrapv",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # elements are read and written through the types that dtypes name
]
# No path belongs here: torch leaves out the GPUs if any flag holds "arch", as "research" does.
NVCC_FLAGS = ["-std=c++20", "-O3"]


class BuildWithPrecompiledHeader(BuildExtension):
    """Parses torch's headers once, and takes no warnings from headers that are not ours."""

    def build_extension(self, extension: Any) -> None:
        ours, *theirs = extension.include_dirs
        flags = extension.extra_compile_args
        flags["cxx"] += system_headers([*theirs, *self.include_dirs])
        # torch writes these into a file for ninja, where a dollar starts a variable.
        for words in (flags["cxx"], extension.include_dirs, self.compiler.include_dirs):
            words[:] = [word.replace("$", "$$") for word in words]

        header = Path(ours, "precompiled.h")
        self.compiler.src_extensions = [*self.compiler.src_extensions, header.suffix]
        (compiled,) = self.compiler.compile(
            [str(header)],
            output_dir=str(Path(self.build_temp, "header")),
            macros=extension.define_macros,
            include_dirs=extension.include_dirs,
            extra_preargs=["-x", "c++-header"],
            extra_postargs=flags,
        )
        beside = header.with_suffix(".h.gch")
        beside.unlink(missing_ok=True)
        beside.symlink_to(compiled)
        flags["cxx"] += ["-include", str(header)]
        super().build_extension(extension)


def build(work: str, sources: list[str], cuda_headers: list[str], extra_flags: list[str]) -> None:
    """Makes _C.so in `work`. Without `cuda_headers` it has no CUDA."""
    make: Callable[..., Extension] = CUDAExtension if cuda_headers else CppExtension
    extension = make(
        "_C",
        sources,
        include_dirs=[str(Path(work, "csrc")), numpy.get_include(), *cuda_headers],
        libraries=["shm"],
        extra_compile_args={"cxx": [*CXX_FLAGS, *extra_flags], "nvcc": NVCC_FLAGS},
        extra_link_args=list(extra_flags),
    )
    command = BuildWithPrecompiledHeader(
        Distribution({"ext_modules": [extension]}), no_python_abi_suffix=True
    )
    command.build_lib, command.build_temp = work, str(Path(work, "objects"))
    command.ensure_finalized()
    try:
        command.run()
    except (RuntimeError, LinkError) as error:
        sys.exit(str(error))  # a traceback would bury the compiler's message
