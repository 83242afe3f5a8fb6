"""Builds the simulated CUDA driver and runs Python under it: run.py SCRIPT, or run.py -m pytest.

If CuPy is installed, it is relinked so that it runs there too.
"""

import functools
import hashlib
import importlib.util
import os
import runpy
import subprocess
import sys
from pathlib import Path

import relink_cupy

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


@functools.cache
def toolkit():
    """The one that the extension is built with. Finding it imports torch, which takes seconds."""
    return runpy.run_path(str(ROOT / "tensorconv_ext" / "_build" / "toolkit.py"))["find"]()


def build():
    torch = Path(importlib.util.find_spec("torch").origin).parent
    sources = sorted(HERE.glob("*.cpp"))
    shared = ["cuda/gather_body.h", "cpu/copy/cast_value.h", "cpu/core/dtype_table.h"]
    inputs = [
        *sources,
        HERE / "model.h",
        torch / "version.py",
        *(ROOT / "csrc" / s for s in shared),
    ]
    key = hashlib.sha256(b"".join([bytes(torch), *map(Path.read_bytes, inputs)])).hexdigest()[:12]
    library = ROOT / "build" / f"simulator-{key}" / "libcuda.so.1"
    if not library.exists():
        library.parent.mkdir(parents=True, exist_ok=True)
        partial = library.with_name(f"partial-{os.getpid()}")
        command = [os.environ.get("CXX", "c++"), "-std=c++20", "-O1", "-shared", "-fPIC"]
        command += ["-Wall", "-Wextra", "-Werror", "-Wl,-soname,libcuda.so.1", "-I", ROOT / "csrc"]
        for folder in (torch / "include", *toolkit().headers):
            command += [] if folder == Path("/usr/include") else ["-isystem", folder]
        command += ["-fno-gnu-unique", "-fvisibility-inlines-hidden"]
        command += [*sources, "-L", torch / "lib", "-lc10", f"-Wl,-rpath,{torch / 'lib'}"]
        subprocess.run([*command, "-o", partial], check=True)
        partial.replace(library)
    return library


def prepend(variable, value):
    os.environ[variable] = ":".join(filter(None, [str(value), os.environ.get(variable)]))


def main(arguments):
    if not importlib.util.find_spec("torch"):
        sys.exit(f"error: {sys.executable} has no torch; scripts/test cuda makes .venvs/cuda")
    library = build()
    if overlay := relink_cupy.overlay(toolkit, ROOT / "build"):
        prepend("PYTHONPATH", overlay)
    if not importlib.util.find_spec("tensorconv_ext"):
        prepend("PYTHONPATH", ROOT)
    # A sanitizer's runtime has to stay the first library.
    os.environ["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
    prepend("LD_LIBRARY_PATH", library.parent)
    if arguments and Path(arguments[0]).resolve().parent == ROOT / "examples":
        arguments = [ROOT / "tests" / "run_example.py", *arguments]
    os.execv(sys.executable, [sys.executable, *arguments])


if __name__ == "__main__":
    main(sys.argv[1:])
