"""Builds the simulated CUDA driver and runs Python under it: run.py -m pytest tests/cuda."""

import hashlib
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]


def toolkit():
    found = subprocess.run(
        [sys.executable, "-c", "import toolkit; print(toolkit.find())"],
        cwd=ROOT / "tensorconv_ext" / "_build",
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    return Path(found.stdout.strip())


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
        command += ["-isystem", torch / "include", "-isystem", toolkit() / "include"]
        command += ["-fno-gnu-unique", "-fvisibility-inlines-hidden"]
        command += [*sources, "-L", torch / "lib", "-lc10", f"-Wl,-rpath,{torch / 'lib'}"]
        subprocess.run([*command, "-o", partial], check=True)
        partial.replace(library)
    return library


def prepend(variable, value):
    os.environ[variable] = ":".join(filter(None, [str(value), os.environ.get(variable)]))


if __name__ == "__main__":
    library = build()
    # A sanitizer's runtime has to stay the first library.
    os.environ["LD_PRELOAD"] = f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()
    prepend("LD_LIBRARY_PATH", library.parent)
    os.execv(sys.executable, [sys.executable, *sys.argv[1:]])
