"""Which binary is loaded, and when one is built. ninja runs, with make-believe compilers."""

import os
import re
import subprocess
import sys

import ninja  # noqa: F401 (the tests hide the folder of NVIDIA's wheels, which it may share)
import pytest
import torch

import tensorconv_ext as tc
from tensorconv_ext._build import _compat, cache, loader, recipe, seal, stamp, toolkit

COMPILER = """#!/bin/sh
for word; do [ "$before" = -o ] && echo "$@" > "$word"; before=$word; done; true
"""


def script(path, text=COMPILER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


def make_toolkit(home, major, parts=("runtime", "crt", "nvcc")):
    if "runtime" in parts:
        script(home / "include" / "cuda_runtime_api.h", f"#define CUDART_VERSION {major}000")
        script(home / "lib" / f"libcudart.so.{major}")
    if "crt" in parts:
        script(home / "include" / "crt" / "host_defines.h")
    if "nvcc" in parts:
        script(home / "bin" / "nvcc")
        (home / "include" / "thrust").mkdir()
    return home


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """One with a torch for CUDA 13, no toolkit, an empty cache and a package of few sources."""
    package = tmp_path / "package"
    sources = (f"../{recipe.PRECOMPILED}", "../csrc/cuda/gather_kernel.cu")
    for name in ("_build/recipe.py", "_build/compiling.py", *sources):
        script((package / name).resolve())
    script(tmp_path / "csrc" / "cpu" / "module.cpp")
    monkeypatch.setattr(stamp, "PACKAGE", package)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(toolkit, "_system_homes", lambda version: [tmp_path / "system"])
    path = [entry for entry in sys.path if not os.path.isdir(os.path.join(entry, "nvidia"))]
    monkeypatch.setattr(sys, "path", [*path, str(tmp_path / "site")])
    monkeypatch.setenv("TENSORCONV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CXX", str(script(tmp_path / "c++")))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    loader._tell_of_missing_cuda.cache_clear()


def kernel_command():
    return (cache.log_path().parent / "objects/csrc/cuda/gather_kernel.o").read_text()


def test_a_matching_system_toolkit_comes_before_the_wheels(tmp_path):
    wheels = make_toolkit(tmp_path / "site/nvidia/cu13", 13, ["runtime"])
    with pytest.raises(toolkit.NoCudaError):  # as torch alone leaves it
        toolkit.find()
    make_toolkit(wheels, 13, ["crt", "nvcc"])
    system = make_toolkit(tmp_path / "system", 12)
    assert toolkit.find().nvcc == wheels / "bin" / "nvcc"
    make_toolkit(system, 13, ["runtime"])
    assert toolkit.find().nvcc == system / "bin" / "nvcc"


def test_the_wheels_of_cuda_12_give_a_build_without_the_kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", "12.8")
    make_toolkit(tmp_path / "site/nvidia/cuda_runtime", 12, ["runtime"])
    make_toolkit(tmp_path / "site/nvidia/cuda_nvcc", 12, ["crt"])
    link = loader.find_or_build().read_bytes()
    assert b"libcudart.so.12" in link and b"gather_kernel" not in link
    make_toolkit(tmp_path / "system", 12)
    assert b"gather_kernel" in loader.build_ahead().read_bytes()
    assert loader.find_or_build() == loader.build_ahead()


def test_other_gpus_get_another_binary_but_a_wheels_own_loads(tmp_path, monkeypatch):
    make_toolkit(tmp_path / "system", 13)
    first = loader.find_or_build()
    assert "compute_80,code=sm_80" in kernel_command()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Hopper;12.0")
    second = loader.find_or_build()
    assert second != first and "sm_80" not in kernel_command()
    assert "[sm_90,compute_90]" in kernel_command() and "sm_120" in kernel_command()

    monkeypatch.setenv("CXX", "missing")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "12.0 9.0+PTX")
    assert loader.find_or_build() == second
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5")
    shipped = first.rename(stamp.PACKAGE / first.name)
    assert loader.find_or_build() == shipped


def test_an_unknown_architecture_is_named(tmp_path, monkeypatch):
    make_toolkit(tmp_path / "system", 13)
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "sm_90")
    with pytest.raises(ImportError, match="'sm_90' in TORCH_CUDA_ARCH_LIST"):
        loader.find_or_build()


def test_a_build_without_cuda_warns_once_and_outlives_a_failed_upgrade(
    tmp_path, monkeypatch, capsys
):
    host = loader.find_or_build()
    assert loader.build_ahead() == host
    assert (
        capsys.readouterr().err.count('pip install "cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.*"') == 1
    )
    make_toolkit(tmp_path / "system", 13)
    monkeypatch.setenv("CXX", "missing")
    with pytest.warns(RuntimeWarning, match="The build without CUDA is used"):
        assert loader.find_or_build() == host


DAMAGE = {
    "truncated": lambda content: content[: len(content) // 2],
    "one byte short": lambda content: content[:-1],
    "empty": lambda content: b"",
    "zeroed": lambda content: content[:9] + bytes(len(content) - 9),
    "one changed byte": lambda content: b"?" + content[1:],
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("shipped", [False, True])
def test_a_damaged_binary_is_built_again(damage, shipped):
    binary = loader.find_or_build()
    content = binary.read_bytes()
    damaged = binary.rename(stamp.PACKAGE / binary.name) if shipped else binary
    damaged.write_bytes(DAMAGE[damage](content))
    assert loader.find_or_build() == binary and binary.read_bytes() == content


def test_a_wheels_binary_may_be_stripped_but_not_cut_short(tmp_path):
    stripped = tmp_path / "stripped.so"
    subprocess.run(["strip", "-o", stripped, tc._C.__file__], check=True)
    assert seal.is_intact(stripped, repackaged=True) and not seal.is_intact(stripped)
    stripped.write_bytes(stripped.read_bytes()[:-1])
    assert not seal.is_intact(stripped, repackaged=True)


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("", "CXX is set, but empty"), (" ", "CXX is set, but empty"), ("nowhere++", "install g")],
)
def test_a_compiler_that_is_not_there_is_named(monkeypatch, compiler, message):
    monkeypatch.setenv("CXX", compiler)
    with pytest.raises(ImportError, match=message):
        loader.find_or_build()


@pytest.mark.parametrize("writer", ["the compiler", "this process"])
def test_a_full_disk_is_named_and_the_next_build_starts_clean(tmp_path, writer):
    if writer == "the compiler":
        script(tmp_path / "c++", "#!/bin/sh\nexec head -c 1 /dev/zero > /dev/full\n")
    else:
        cache.log_path().parent.mkdir(parents=True)
        cache.log_path().symlink_to("/dev/full")
    with pytest.raises(ImportError, match="the disk is full.*TENSORCONV_CACHE_DIR"):
        loader.find_or_build()
    leftover = script(cache.log_path().parent / "objects" / "half.o")
    script(tmp_path / "c++")
    assert seal.is_intact(loader.find_or_build()) and not leftover.exists()


def test_the_variables_that_setuptools_and_torch_read_still_hold(tmp_path, monkeypatch):
    make_toolkit(tmp_path / "system", 13)
    monkeypatch.setenv("CXXFLAGS", "-DFROM_CXXFLAGS -std=c++14")
    monkeypatch.setenv("LDFLAGS", "-Lfrom-ldflags")
    monkeypatch.setenv("CC", "chosen-gcc")
    monkeypatch.setenv("PYTORCH_NVCC", f"{tmp_path / 'c++'} wrapped")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "Ampere+Tegra")
    assert b"-Lfrom-ldflags" in loader.find_or_build().read_bytes()
    host = (cache.log_path().parent / "objects/csrc/cpu/module.o").read_text()
    assert "-DFROM_CXXFLAGS -std=c++14 -std=c++20" in host
    assert kernel_command().startswith("wrapped -ccbin chosen-gcc") and "sm_87" in kernel_command()


@pytest.mark.parametrize("chosen", ["", "native"])
def test_the_default_gpus_are_those_that_torch_runs_on(tmp_path, monkeypatch, chosen):
    make_toolkit(tmp_path / "system", 13)
    monkeypatch.setattr(_compat, "cuda_arch_flags", lambda: "sm_75 sm_80 sm_86 sm_90a compute_90")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", chosen)
    assert loader.find_or_build().name.endswith("-cuda.so")
    assert re.findall(r",code=(\S+)", kernel_command()) == ["[sm_75,compute_75]", "sm_80", "sm_90"]
