"""Conversions inside torch's modes, tracers and transforms."""

import pytest
import torch
from support.arrays import assert_same
from support.programs import ARRAY, PROGRAMS, X, Y, programs
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import tensorconv_ext as tc

HAS_JIT_TRACE = hasattr(torch.jit, "trace")  # torch 2.16 has dropped it


@programs
def test_fake_tensor_mode_gives_fakes(program):
    expected = program(X)
    with FakeTensorMode() as mode:
        result = program(mode.from_tensor(X))
    assert isinstance(result, FakeTensor)
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)


@programs
def test_vmap_and_grad_see_through_a_conversion(program):
    assert_same(torch.vmap(program)(torch.stack([X, Y])), torch.stack([program(X), program(Y)]))
    leaf = X.clone().requires_grad_()
    expected = torch.autograd.grad(program(leaf).sum(), leaf)[0]
    assert_same(torch.func.grad(lambda x: program(x).sum())(X), expected)


@programs
@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning", "ignore:.*torch.jit.trace")
def test_tracers_record_the_right_values(program):
    assert_same(make_fx(program)(X)(Y), program(Y))
    if HAS_JIT_TRACE:
        assert_same(torch.jit.trace(program, X)(Y), program(Y))
    assert_same(torch.func.functionalize(program)(Y), program(Y))


if HAS_JIT_TRACE:

    @pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
    def test_a_trace_is_warned_of_constants():
        with pytest.warns(torch.jit.TracerWarning, match="constant"):
            torch.jit.trace(PROGRAMS["list"], X)


@pytest.mark.parametrize("data", [[1.0], ARRAY, ARRAY[::-1].copy(), X], ids=str)
def test_inference_mode_makes_what_torch_makes(data):
    with torch.inference_mode():
        assert tc.as_tensor(data).is_inference() == torch.as_tensor(data).is_inference()
        assert tc.tensor(data).is_inference()


@pytest.mark.parametrize("data", [[1.0], ARRAY], ids=["list", "ndarray"])
def test_fake_tensor_mode_stands_in_for_a_missing_gpu(data):
    with FakeTensorMode():
        assert tc.tensor(data, device="cuda").device == torch.tensor([1.0], device="cuda").device
