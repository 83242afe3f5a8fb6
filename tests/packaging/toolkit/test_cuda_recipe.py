"""What nvcc is asked to do, beside a CUDA build of torch."""

import re

import pytest
from support.recipes import Recipe

from tensorconv_ext._build import _compat, toolkit


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    # torch drops the GPUs from a command if it finds "arch" among our flags.
    (tmp_path / "research").mkdir()
    return Recipe(tmp_path / "research", monkeypatch)


def codes(commands):
    return re.findall(r",code=(\S+)", commands["gather_kernel"])


def test_the_kernel_goes_through_cpp_extension_with_its_variables(recipe):
    recipe.spy()
    recipe.set(CC="chosen-gcc", PYTORCH_NVCC=f"{recipe.compiler} wrapped")
    recipe.set(TORCH_CUDA_ARCH_LIST="Hopper  Ampere+Tegra;12.0;")
    commands = recipe.build()
    kernel = commands["gather_kernel"]
    assert kernel.startswith("wrapped") and "-ccbin chosen-gcc" in kernel
    assert "-DBY_CUDAExtension" in kernel and "-DBY_CUDAExtension" in commands["cuda"]
    assert {"-DBY_BuildExtension", "-lcudart", "-lc10_cuda"} < set(commands["_C"].split())
    assert set(codes(commands)) == {"sm_87", "sm_90", "compute_90", "sm_120"}


def test_the_default_gpus_are_torchs_and_others_recompile_only_the_kernel(recipe, monkeypatch):
    monkeypatch.setattr(_compat, "cuda_arch_flags", lambda: "sm_75 sm_80 sm_86 sm_90a compute_90")
    recipe.set(TORCH_CUDA_ARCH_LIST="native")
    assert codes(recipe.build()) == ["compute_75", "sm_75", "sm_80", "sm_90"]
    recipe.set(TORCH_CUDA_ARCH_LIST="8.6")
    commands = recipe.build()
    assert set(commands) == {"gather_kernel", "_C"} and codes(commands) == ["sm_86"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [("sm_90", "'sm_90' in TORCH_CUDA_ARCH_LIST"), ("9.9", r"Unknown CUDA arch \(9.9\)")],
)
def test_an_unknown_gpu_is_named(recipe, entry, message):
    recipe.set(TORCH_CUDA_ARCH_LIST=entry)
    assert toolkit.find().nvcc
    with pytest.raises(ImportError, match=message):
        recipe.build()
