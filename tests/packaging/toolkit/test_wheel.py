"""One wheel of scripts/build-wheel, beside this CUDA build of torch and beside the CPU build."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from support.installs import CONVERSION, Environment
from support.processes import ROOT

from tensorconv_ext._build import toolkit

PYTHONS = {"cpu": Path(sys.prefix).with_name("cpu") / "bin" / "python", "cuda": sys.executable}
ON_THE_DEVICE = """
import cupy, tensorconv_ext as tc
array = cupy.arange(3)
assert tc.as_tensor(array).data_ptr() == array.data.ptr
assert tc.as_tensor(array[::-1]).tolist() == [2, 1, 0]
print(tc._C.__file__)
"""


def build_wheel(folder, *arguments):
    # On some machines pip chooses a CUDA build of torch for both environments.
    variables = {"CUDA_HOME": str(toolkit.in_wheels(13).headers[0].parent)} | dict(os.environ)
    command = [ROOT / "scripts" / "build-wheel", *arguments]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    (folder / "torch-cpu").symlink_to(PYTHONS["cpu"].parents[1])
    done = build_wheel(folder, "-o", "dist", "torch-cpu", PYTHONS["cuda"])
    assert done.returncode == 0, done.stdout + done.stderr
    (wheel,) = (folder / "dist").iterdir()
    assert "-manylinux_" in wheel.name
    found = {name: Environment(folder / name, PYTHONS[name], beside_torch=True) for name in PYTHONS}
    for environment in found.values():
        environment.pip("install", "--no-deps", wheel)
    return found


def without_compiler(environment):
    return {"PATH": environment.home / "bin", "CXX": "c++", "TENSORCONV_CACHE_DIR": "/proc/nowhere"}


def test_each_torch_loads_its_binary_with_no_compiler_and_no_cache(installed):
    binaries = {name: each.convert(**without_compiler(each)) for name, each in installed.items()}
    for name, binary in binaries.items():
        assert binary.parent == installed[name].packages / "tensorconv_ext"
        assert {path.name for path in binary.parent.glob("*.so")} == {
            each.name for each in binaries.values()
        }
    assert "-torch2.13." in binaries["cpu"].name and "-torch2.14." in binaries["cuda"].name


def test_the_cuda_binary_has_the_kernel(installed):
    cuda = installed["cuda"]
    binary = cuda.run("-m", "tensorconv_ext.simulator", "-c", ON_THE_DEVICE)
    assert cuda.packages in Path(binary).parents and "operators" not in binary


def test_numpy_1_takes_the_same_binary(installed, tmp_path):
    cpu = installed["cpu"]
    cpu.pip("install", "--no-compile", "--target", tmp_path, "numpy==1.26.*")
    code = f"{CONVERSION}assert numpy.__version__ < '2'"
    binary = cpu.run("-c", code, PYTHONPATH=tmp_path, **without_compiler(cpu))
    assert Path(binary) == cpu.convert()


def test_another_torch_is_told_what_the_wheel_has(installed, tmp_path):
    cpu, code = installed["cpu"], f"import torch; torch.__version__ = '2.12.0'{CONVERSION}"
    variables = without_compiler(cpu) | {"TENSORCONV_CACHE_DIR": tmp_path}
    errors = cpu.run("-c", code, succeeds=False, **variables)
    assert "install g++" in errors and "has binaries for torch 2.13." in errors


@pytest.mark.parametrize("word", ["2.14", "torch-cpu", "torchvision", "torch-cpu/bin/python"])
def test_a_word_that_is_no_torch_is_refused(tmp_path, word):
    done = build_wheel(tmp_path, "-o", "dist", word)
    assert done.returncode == 2 and "such as torch==" in done.stderr
