"""Which binary is loaded, and when one is built. A stand-in takes the recipe's place."""

import os
import shutil
import subprocess
import sys

import numpy
import pytest
import torch
from support.recipes import script

import tensorconv_ext as tc
from tensorconv_ext._build import (
    architectures,
    cache,
    choice,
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
    choice._tell_of_missing_cuda.cache_clear()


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
    link = choice.find_or_build().read_bytes()
    assert b"libcudart.so.12" in link and b"bin/nvcc" not in link
    make_toolkit(tmp_path / "system", 12)
    assert b"bin/nvcc" in choice.build_ahead().read_bytes()
    assert choice.find_or_build() == choice.build_ahead()


def test_other_gpus_get_another_binary_but_a_wheels_own_loads(tmp_path, monkeypatch):
    make_toolkit(tmp_path / "system", 13)
    first = choice.find_or_build()
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "9.0+PTX;12.0")
    second = choice.find_or_build()
    assert second != first

    monkeypatch.setenv("CXX", "missing")
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "12.0 9.0+PTX")
    assert choice.find_or_build() == second
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", "7.5")
    shipped = first.rename(sources.PACKAGE / first.name)
    assert choice.find_or_build() == shipped


def test_a_build_without_cuda_warns_once_and_outlives_a_failed_upgrade(
    tmp_path, monkeypatch, capsys
):
    host = choice.find_or_build()
    assert choice.build_ahead() == host
    assert (
        capsys.readouterr().err.count('pip install "cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.*"') == 1
    )
    make_toolkit(tmp_path / "system", 13)
    monkeypatch.setenv("CXX", "missing")
    with pytest.warns(RuntimeWarning, match="The build without CUDA is used"):
        assert choice.find_or_build() == host


def ship():
    """Builds a binary for the machine as it is now, and moves it into the package."""
    binary = choice.build_to_ship()
    return binary.rename(sources.PACKAGE / binary.name)


def become(monkeypatch, version, cuda="13.0", numpy_version="2.4.0", **of_torch):
    monkeypatch.setattr(torch, "__version__", version)
    monkeypatch.setattr(numpy, "__version__", numpy_version)
    for name, value in {"cuda": cuda, **of_torch}.items():
        monkeypatch.setattr(torch.version, name, value)


def test_each_torch_picks_its_own_of_a_wheels_binaries(tmp_path, monkeypatch):
    torches = [("2.13.0", None), ("2.13.0", "12.8"), ("2.13.0", "13.0"), ("2.14.1", "13.0")]
    shipped = []
    for version, cuda in torches:
        make_toolkit(tmp_path / "system", int(float(cuda or 13)))
        become(monkeypatch, version, cuda)
        shipped.append(ship())
        shutil.rmtree(tmp_path / "system")
    monkeypatch.setenv("CXX", "missing")
    for (version, cuda), binary in zip(torches, shipped, strict=True):
        become(monkeypatch, version, cuda)
        assert choice.find_or_build() == binary
    become(monkeypatch, "2.13.0", "14.0")  # and no toolkit, so nothing better could be built
    assert choice.find_or_build() == shipped[0]

    become(monkeypatch, "2.14.1+cpu", None)
    with pytest.raises(ImportError, match=r"(?s)install g.*for torch 2.13.0 .*this torch 2.14.1"):
        choice.find_or_build()
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    assert choice.find_or_build().parent == cache.directory()


@pytest.mark.parametrize("where", ["package", "cache"])
@pytest.mark.parametrize(
    ("built", "version", "facts", "works"),
    [
        ("2.14.1", "2.14.1+cu132", {"cuda": "13.2", "git_version": "other"}, True),
        ("2.14.1+cu130", "2.14.1", {"numpy_version": "1.26.4"}, True),
        ("2.15.0a0+gitabc", "2.15.0a0+ours", {}, True),
        ("2.14.1", "2.14.0", {}, False),
        ("2.14.1", "2.14.1", {"cuda": "12.8"}, False),
        ("2.14.1", "2.14.1", {"cuda": None}, False),
        ("2.14.1", "2.14.1", {"numpy_version": "3.0.0"}, False),
        ("2.14.1", "2.14.1", {"debug": True}, False),
        ("2.15.0a0", "2.15.0a0", {"git_version": "other"}, False),
    ],
)
def test_only_the_abi_refuses_a_binary(tmp_path, monkeypatch, where, built, version, facts, works):
    make_toolkit(tmp_path / "system", 13)
    become(monkeypatch, built)
    binary = ship() if where == "package" else choice.find_or_build()
    become(monkeypatch, version, **facts)
    assert (choice.find_or_build() == binary) == works


def test_a_wheels_flags_hold_but_those_of_a_cached_build_do_not(monkeypatch):
    monkeypatch.setenv("TENSORCONV_CXXFLAGS", "-O1")
    cached = choice.find_or_build()
    monkeypatch.delenv("TENSORCONV_CXXFLAGS")
    plain = choice.find_or_build()
    assert plain != cached
    plain.unlink()
    shipped = cached.rename(sources.PACKAGE / cached.name)
    assert choice.find_or_build() == shipped

    monkeypatch.setenv("TENSORCONV_CXXFLAGS", "-O2")
    assert choice.find_or_build().parent == cache.directory()
    monkeypatch.setenv("TENSORCONV_CXXFLAGS", "-O0")
    monkeypatch.setenv("CXX", "missing")
    with pytest.warns(RuntimeWarning, match="The build without TENSORCONV_CXXFLAGS is used"):
        assert choice.find_or_build() == shipped


@pytest.mark.parametrize("variable", ["CXXFLAGS", "LDFLAGS", "CC"])
def test_a_wheel_never_takes_a_binary_with_other_compiler_settings(monkeypatch, variable):
    monkeypatch.setenv(variable, "-march=native")
    tuned = choice.find_or_build()
    assert choice.build_to_ship() == tuned
    monkeypatch.delenv(variable)
    assert choice.find_or_build() == tuned != choice.build_to_ship()


def test_a_failed_upgrade_is_tried_again_only_on_request(tmp_path, monkeypatch):
    host, tries = choice.find_or_build(), []
    make_toolkit(tmp_path / "system", 13)
    refusal = running.Outcome(1, "error: no such host compiler")
    monkeypatch.setattr(extension, "run_recipe", lambda work, cuda: tries.append(work) or refusal)
    for _ in range(2):
        with pytest.warns(RuntimeWarning, match="no such host compiler"):
            assert choice.find_or_build() == host
    assert len(tries) == 1
    monkeypatch.setattr(extension, "run_recipe", make_believe)
    assert choice.build_ahead() == choice.find_or_build() != host


@pytest.mark.parametrize("package", ["ninja", "setuptools"])
def test_a_missing_build_package_is_named(monkeypatch, capsys, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=f"run pip install {package}$"):
        choice.find_or_build()
    assert "compiling" not in capsys.readouterr().err


def test_a_binary_that_does_not_load_gives_way_to_a_new_one(monkeypatch):
    """What the stand-in makes is intact, but no library."""
    monkeypatch.setattr(choice, "unloadable", {})
    shipped = ship()
    with monkeypatch.context() as without_compiler:
        without_compiler.setenv("CXX", "missing")
        with pytest.raises(ImportError, match=rf"(?s)install g\+\+.*does not load: {shipped}"):
            loader._open()
    with pytest.raises(ImportError, match=f"^{cache.directory()}/_C-"):
        loader._open()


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
    binary = choice.find_or_build()
    content = binary.read_bytes()
    damaged = binary.rename(sources.PACKAGE / binary.name) if shipped else binary
    damaged.write_bytes(DAMAGE[damage](content))
    assert choice.find_or_build() == binary and binary.read_bytes() == content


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
        choice.find_or_build()
    log.unlink()
    leftover = script(next(log.parent.iterdir()) / "half.o")
    assert seal.is_intact(choice.find_or_build()) and not leftover.exists()


def test_a_torch_that_no_longer_tells_its_gpus_gets_a_kernel_for_all_recent_ones(monkeypatch):
    monkeypatch.delenv("TORCH_CUDA_ARCH_LIST", raising=False)
    monkeypatch.delattr(torch._C, "_cuda_getArchFlags", raising=False)
    assert architectures.wanted() == ["8.0+PTX"]
