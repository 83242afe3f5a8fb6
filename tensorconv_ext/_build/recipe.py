"""How the module is compiled, as a file for ninja."""

from __future__ import annotations

import json
import os
import sysconfig
from pathlib import Path

from . import architectures, compiling, stamp
from .toolkit import NoCudaError, Toolkit

OUTPUT = "_C.so"
PRECOMPILED = "csrc/precompiled.h"
CXX_FLAGS = [
    "-O3",
    "-g0",
    "-DNDEBUG",
    "-Wall",
    "-Wextra",
    "-Winvalid-pch",
    "-pipe",
    "-fPIC",
    "-fwrapv",
    "-fvisibility=hidden",
    "-fno-strict-aliasing",  # elements are read and written through the types that dtypes name
]
NVCC_FLAGS = [
    "-O3",
    "--compiler-options=-fPIC",
    "--expt-relaxed-constexpr",
    # c10's 16-bit floats bring their own operators and conversions.
    *(f"-D__CUDA_NO_{name}_OPERATORS__" for name in ("HALF", "HALF2")),
    *(f"-D__CUDA_NO_{name}_CONVERSIONS__" for name in ("HALF", "BFLOAT16")),
]
_WITH_NVCC = ("csrc/cuda/gather_kernel.cu", "csrc/cuda/gather_with_kernel.cpp")
_WITHOUT_NVCC = "csrc/cuda/gather_with_operators.cpp"
_WITHOUT_CUDA = "csrc/cpu/device/without_cuda.cpp"


def _is_compiled(source: str, cuda: Toolkit | NoCudaError) -> bool:
    if isinstance(cuda, NoCudaError):
        return not source.startswith("csrc/cuda/")
    return source not in (_WITHOUT_CUDA, *((_WITHOUT_NVCC,) if cuda.nvcc else _WITH_NVCC))


def _commands(cuda: Toolkit | NoCudaError) -> dict[str, list[str]]:
    """The command of each of ninja's rules, but for its files."""
    import numpy
    import torch

    home, compiler = Path(torch.__file__).parent, compiling.cxx()
    folders = [home / "include", home / "include/torch/csrc/api/include", numpy.get_include()]
    folders += map(sysconfig.get_path, ("include", "platinclude"))
    abi = f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"
    common = ["-std=c++20", abi, "-Icsrc", *compiling.system_headers(folders)]
    # at::parallel_for is compiled into its caller, and runs on one thread without OpenMP.
    shared = ["-fopenmp", *stamp.extra_flags()]
    # What a distribution or conda sets comes first, so that our standard and optimization win.
    inherited = [*compiling.words("CPPFLAGS"), *compiling.words("CXXFLAGS", os.environ.get("CFLAGS", ""))]
    flags = [*inherited, *common, *CXX_FLAGS, *shared]
    host = [*compiler, "-include", PRECOMPILED, *flags]
    commands = {
        "header": [*compiler, *flags, "-x", "c++-header"],
        "host": host,
        "link": [*compiler, "-shared", *inherited, *compiling.words("LDFLAGS"), *shared],
        "libraries": [f"-L{home / 'lib'}", "-lshm", "-lc10", "-ltorch_cpu", "-ltorch_python"],
    }
    if isinstance(cuda, Toolkit):
        # Only csrc/cuda sees the toolkit, so that another toolkit recompiles nothing else.
        headers = compiling.system_headers(cuda.headers)
        commands["cuda"] = [*host, *headers]
        commands["libraries"] += ["-lc10_cuda", "-ltorch_cuda", str(cuda.runtime)]
        if cuda.nvcc:
            chosen = ["-ccbin", os.environ["CC"]] if os.environ.get("CC") else []
            nvcc = compiling.words("PYTORCH_NVCC") or [str(cuda.nvcc)]
            gpus = architectures.nvcc_flags()
            commands["kernel"] = [*nvcc, *chosen, *common, *headers, *NVCC_FLAGS, *gpus]
    return commands


def prepare(work: Path, cuda: Toolkit | NoCudaError) -> None:
    """After this, ninja makes OUTPUT in `work`. No path names that folder, so it can be moved."""
    commands = {name: compiling.for_ninja(words) for name, words in _commands(cuda).items()}
    link, libraries = commands.pop("link"), commands.pop("libraries")
    lines = ["rule link", f"  command = {link} $in {libraries} -o $out", "  description = $out"]
    for rule, command in commands.items():
        lines += compiling.compile_rule(rule, command)
    lines.append(f"build {PRECOMPILED}.gch: header {PRECOMPILED}")

    objects = {
        source: Path("objects", source).with_suffix(".o")
        for source in compiling.mirror_sources(work, stamp.source_files())
        if _is_compiled(source, cuda)
    }
    for source, made in objects.items():
        if source.endswith(".cu"):
            lines.append(f"build {made}: kernel {source}")
        else:
            rule = "cuda" if source.startswith("csrc/cuda/") else "host"
            lines.append(f"build {made}: {rule} {source} | {PRECOMPILED}.gch")
    lines.append(f"build {OUTPUT}: link {' '.join(map(str, objects.values()))}")
    compiling.write_if_changed(work / "build.ninja", os.fsencode("\n".join([*lines, ""])))
    if isinstance(cuda, NoCudaError):
        definition = f"#define TC_WHY_NO_CUDA {json.dumps(str(cuda))}\n"
        compiling.write_if_changed(work / "csrc" / "why_no_cuda.h", definition.encode())
