"""Makes the installed CuPy call the simulator.

CuPy's wheel links the CUDA runtime statically, out of LD_PRELOAD's reach. One module makes all the
calls that matter. It is rebuilt, unchanged, from CuPy's sdist against the shared runtime, in a
folder that shadows the wheel's `cupy_backends`. The environment itself is left alone.
"""

import hashlib
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

MODULE = Path("cupy_backends/cuda/api/runtime")
DIRECTIVES = "embedsignature=True,c_api_binop_methods=True,binding=False,warn.deprecated.IF=False"
# The simulator is built with CUDA 13's toolkit, so CUDA 12's runtime and headers come from wheels.
# CuPy also includes the profiler's header, which a toolkit made of wheels need not have.
WHEELS = {
    12: [f"nvidia-cuda-{part}-cu12" for part in ("runtime", "nvcc", "cccl", "profiler-api")],
    13: ["nvidia-cuda-profiler-api==13.0.*"],
}


def installed_wheel():
    """The distribution that `import cupy` would load, and its CUDA release. None without CuPy."""
    spec = importlib.util.find_spec("cupy")
    site = [str(Path(spec.origin).parents[1])] if spec else []
    for major in (13, 12):
        for wheel in importlib.metadata.distributions(name=f"cupy-cuda{major}x", path=site):
            return wheel, major
    return None


def call(*command, **options):
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    if done.returncode:
        print(done.stdout.decode(), file=sys.stderr)
        sys.exit(
            "error: CuPy could not be relinked for the simulator; release 14.2 is known to work"
        )


def pip(*arguments):
    # The stub mode only lets pip read the sdist's metadata without a toolkit.
    environment = os.environ | {"CUPY_INSTALL_USE_STUB": "1"}
    call(sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", env=environment)


def translate(version, major, work):
    """The module's C++ source."""
    pip("install", "--target", work / "cython", "Cython==3.2.*")
    pip("download", "--dest", work, "--no-binary", "cupy", f"cupy=={version}")
    call("tar", "xf", f"cupy-{version}.tar.gz", cwd=work)
    sources = work / f"cupy-{version}"
    settings = f"CUPY_USE_CUDA_PYTHON=False,CUPY_CUDA_VERSION={major}000,CUPY_HIP_VERSION=0"
    command = [sys.executable, "-m", "cython", "-3", "--cplus", "-X", DIRECTIVES, "-E", settings]
    environment = os.environ | {"PYTHONPATH": str(work / "cython")}
    call(*command, f"{MODULE}.pyx", cwd=sources, env=environment)
    return sources / f"{MODULE}.cpp"


def relink(wheel, major, toolkit, work):
    """Fills work/overlay."""
    pip("install", "--target", work / "cuda", *WHEELS[major])
    includes = list(work.glob("cuda/nvidia/*/include"))
    if major == 13:
        includes, runtime = [*toolkit.headers, *includes], toolkit.runtime
    else:
        runtime = next(work.glob("cuda/nvidia/*/lib/libcudart.so.12"))
    folder = work / "overlay"
    package = Path(wheel.locate_file("cupy_backends"))
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, folder / package.name, copy_function=os.symlink, ignore=ignore)
    binary = folder / f"{MODULE}{sysconfig.get_config_var('EXT_SUFFIX')}"
    binary.unlink()  # a link into the environment, which the compiler must not write through
    command = [os.environ.get("CXX", "c++"), "-std=c++17", "-O0", "-w", "-shared", "-fPIC"]
    command += [f"-I{path}" for path in (sysconfig.get_path("include"), *includes)]
    command += ["-DcudaEventQuery=sim_event_query", "-DcudaStreamQuery=sim_stream_query"]
    command += [translate(wheel.version, major, work), shutil.copy(runtime, binary.parent)]
    call(*command, "-Wl,-rpath,$ORIGIN", "-o", binary)


def overlay(find_toolkit, cache):
    """The folder to put first on PYTHONPATH, or None if CuPy is not installed."""
    if not (found := installed_wheel()):
        return None
    wheel, major = found
    facts = repr([str(wheel.locate_file("")), wheel.version, sys.version]).encode()
    key = hashlib.sha256(facts + Path(__file__).read_bytes()).hexdigest()[:12]
    folder = cache / f"cupy-cuda{major}x-{key}"
    if not folder.exists():
        print(f"Relinking CuPy {wheel.version} for the simulator (once)", file=sys.stderr)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            relink(wheel, major, find_toolkit(), Path(work))
            if not folder.exists():  # another process may have been faster
                Path(work, "overlay").rename(folder)
    return folder
