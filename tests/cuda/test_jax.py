"""JAX's arrays on CUDA. Only hardware runs XLA, so the simulator has a stand-in with its habits."""

import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support import gpu
from support.gpu import NEW, OLD

import tensorconv_ext as tc
from tensorconv_ext._libraries import jax as jax_library


class Xla:
    """It waits on one stream and computes on another, and lets go of memory under its kernels."""

    def __init__(self):
        self.announced, self.compute = torch.cuda.Stream(), torch.cuda.Stream()

    def from_dlpack(self, producer):
        lent = torch.from_dlpack(producer.__dlpack__(stream=self.announced.cuda_stream))
        if lent.data_ptr() % 16:
            raise ValueError("the buffer is not aligned to 16 bytes")
        self.compute.wait_stream(self.announced)
        return lent

    def array(self, lent, copy):
        with torch.cuda.stream(self.compute):
            own = lent.clone()
        return types.SimpleNamespace(block_until_ready=lambda: self.compute.synchronize() or own)


@pytest.mark.simulator
@pytest.mark.parametrize("start", [0, 1])
def test_xla_gets_aligned_values_that_no_later_tensor_overwrites(start, monkeypatch, side):
    xla = Xla()
    monkeypatch.setattr(jax.dlpack, "from_dlpack", xla.from_dlpack)
    monkeypatch.setattr(jnp, "array", xla.array)
    result = tc.to_jax(tc.tensor(NEW, device="cuda")[start:])
    reusers = [tc.tensor(OLD, device="cuda") for _ in range(9)]
    assert reusers[-1].cpu().tolist() == OLD
    assert gpu.Torch().read(result, xla.compute) == NEW[start:]


def test_jaxs_copy_is_memory_of_its_own_also_while_it_traces():
    original, copies = torch.arange(64.0), []
    jax.jit(lambda: copies.append(jax_library._copy_on_device(original)))()
    assert copies[0].unsafe_buffer_pointer() != original.data_ptr()
    assert copies[0].tolist() == original.tolist()


@jax.jit
def slowly_doubled(values):
    matrix = jax.lax.fori_loop(
        0, 100, lambda _, m: jnp.sin(m @ m), jnp.zeros((2048, 2048)) + values[0]
    )
    return values * 2 + jnp.where(matrix[0, 0] > 5, 1, 0)


@pytest.mark.real_gpu
@pytest.mark.parametrize("view", [np.s_[:], np.s_[1:], np.s_[::3], np.s_[:0], 5], ids=str)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.uint8, torch.int64])
def test_any_cuda_tensor_goes_to_jax_after_torchs_work(view, dtype, side):
    original = torch.zeros(64, dtype=dtype, device="cuda")
    gpu.stall(side)
    result = tc.to_jax(original.add_(3)[view])
    assert result.device.platform == "gpu" and result.tolist() == original[view].tolist()


@pytest.mark.real_gpu
def test_torch_does_not_reuse_a_temporary_under_jaxs_kernel():
    ones = torch.ones(1 << 20, device="cuda")
    for _ in range(3):
        result = slowly_doubled(tc.to_jax(ones * 2))
        reusers = [ones * -9 for _ in range(4)]
        assert np.unique(result).tolist() == [4] and reusers


@pytest.mark.real_gpu
@pytest.mark.parametrize("convert", [tc.as_tensor, tc.from_dlpack, tc.tensor])
@pytest.mark.parametrize("on_side", [False, True])
def test_a_jax_array_is_waited_for_held_and_never_written(convert, on_side):
    ones = jnp.ones(1 << 20)
    with torch.cuda.stream(torch.cuda.Stream() if on_side else None):
        result = convert(array := slowly_doubled(ones))
        assert result.is_cuda and result.unique().tolist() == [2]
        result.zero_().cpu()
        assert np.unique(array).tolist() == [2]

        gpu.stall(torch.cuda.current_stream())
        result = convert(ones * 5)
        jax.block_until_ready([ones * -9 for _ in range(4)])
        assert result.unique().tolist() == [5]
