"""Which binary is loaded, and when one is built. A stand-in takes the recipe's place."""

import os
import subprocess
import sys

import pytest
import torch
from support.recipes import script

import tensorconv_ext as tc
from tensorconv_ext._build import (
    cache,
    compiling,
    extension,
    loader,
    running,
    seal,
    sources,
    toolkit,
)


def make_believe(work, cuda):
    compiling.cxx()
    (work / "_C.so").write_text(f"compiled with {cuda and cuda.runtime} and {cuda and cuda.nvcc}")
    return running.Outcome(0, "a line for the log")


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
    script(tmp_path / "csrc" / "cpu" / "module.cpp")
    (tmp_path / "package").mkdir()
    monkeypatch.setattr(sources, "PACKAGE", tmp_path / "package")
    monkeypatch.setattr(extension, "run_recipe", make_believe)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    monkeypatch.setattr(toolkit, "_system_homes", lambda version: [tmp_path / "system"])
    path = [entry for entry in sys.path if not os.path.isdir(os.path.join(entry, "nvidia"))]
    monkeypatch.setattr(sys, "path", [*path, str(tmp_path / "site")])
    monkeypatch.setenv("TENSORCONV_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CXX", str(script(tmp_path / "c++")))
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "8.0")
    loader._tell_of_missing_cuda.cache_clear()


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
    assert b"libcudart.so.12" in link and b"bin/nvcc" not in link
    make_toolkit(tmp_path / "system", 12)
    assert b"bin/nvcc" in loader.build_ahead().read_bytes()
    assert loader.find_or_build() == loader.build_ahead()


def test_other_gpus_get_another_binary_but_a_wheels_own_loads(tmp_path, monkeypatch):
    make_toolkit(tmp_path / "system", 13)
    first = loader.find_or_build()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0+PTX;12.0")
    second = loader.find_or_build()
    assert second != first

    monkeypatch.setenv("CXX", "missing")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "12.0 9.0+PTX")
    assert loader.find_or_build() == second
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5")
    shipped = first.rename(sources.PACKAGE / first.name)
    assert loader.find_or_build() == shipped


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
    damaged = binary.rename(sources.PACKAGE / binary.name) if shipped else binary
    damaged.write_bytes(DAMAGE[damage](content))
    assert loader.find_or_build() == binary and binary.read_bytes() == content


def test_a_wheels_binary_may_be_stripped_but_not_cut_short(tmp_path):
    stripped = tmp_path / "stripped.so"
    subprocess.run(["strip", "-o", stripped, tc._C.__file__], check=True)
    assert seal.is_intact(stripped, repackaged=True) and not seal.is_intact(stripped)
    stripped.write_bytes(stripped.read_bytes()[:-1])
    assert not seal.is_intact(stripped, repackaged=True)


def test_a_full_disk_is_named_and_the_next_build_starts_clean():
    log = extension.home() / cache.LOG
    log.parent.mkdir(parents=True)
    log.symlink_to("/dev/full")
    with pytest.raises(ImportError, match="the disk is full.*TENSORCONV_CACHE_DIR"):
        loader.find_or_build()
    log.unlink()
    leftover = script(next(log.parent.iterdir()) / "half.o")
    assert seal.is_intact(loader.find_or_build()) and not leftover.exists()
