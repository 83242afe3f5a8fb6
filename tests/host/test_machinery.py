"""Conversions inside torch's compilers, modes and transforms."""

import array

import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.processes import run_python
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx

import tensorconv_ext as tc

HAS_JIT_TRACE = hasattr(torch.jit, "trace")  # torch 2.16 has dropped it
ARRAY = np.array([1.0, 2.0], np.float32)
PROGRAMS = {
    "tensor": lambda x: tc.as_tensor(x) * 2,
    "cast": lambda x: tc.as_tensor(x, torch.float64) * 2,
    "copy": lambda x: tc.asarray(x, copy=True) * x,
    "ndarray": lambda x: tc.as_tensor(ARRAY) * x,
    "from_numpy": lambda x: tc.from_numpy(ARRAY) * x,
    "ndarray copy": lambda x: tc.tensor(ARRAY, dtype=torch.int8) * x,
    "list": lambda x: tc.tensor([[1, 2.5]]) * x,
    "scalar": lambda x: tc.as_tensor(3) * x,
    "list of tensors": lambda x: tc.as_tensor([x, x * x]),
    "mixed": lambda x: tc.as_tensor([x, [x[1], 5], ARRAY]),
    "stack": lambda x: tc.stack([x, x * 3, ARRAY], 1),
    "new_tensor": lambda x: tc.new_tensor(x, [1, 2]) * x,
    "index_tensor": lambda x: x[tc.index_tensor([1, 0])],
}
programs = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
X, Y = torch.tensor([3.0, 4]), torch.tensor([5.0, 7])


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


@programs
def test_compile_needs_no_graph_break(program):
    compiled = torch.compile(program, fullgraph=True, backend="aot_eager")
    for value in (X, Y.clone().requires_grad_()):
        assert_same(compiled(value), program(value))


def test_compile_takes_arrays_and_lists_as_arguments():
    def program(data):
        return tc.to_numpy(tc.as_tensor(data) + tc.is_tensor_like(data))

    compiled = torch.compile(program, fullgraph=True, backend="eager")
    for data in (ARRAY, ARRAY * 2, [1, 2], [1, 3], [0.5, 1], [0.25, 1], [X, Y]):
        np.testing.assert_array_equal(compiled(data), program(data), strict=True)


def test_compile_leaves_other_input_and_errors_to_the_real_function():
    compiled = torch.compile(lambda data, dtype: tc.as_tensor(data, dtype) + 1, backend="eager")
    assert compiled(array.array("i", [1, 2]), None).tolist() == [2, 3]
    assert compiled(ARRAY[::-1], None).tolist() == [3, 2]
    with pytest.raises(OverflowError):
        compiled([-1], torch.uint8)
    with pytest.raises(ValueError, match="ragged"):
        compiled([[], [1, 2]], None)


@pytest.mark.parametrize("first", ["torch._dynamo", "tensorconv_ext"])
def test_compile_works_in_either_order_of_import(first):
    code = f"""
        import {first}, torch, tensorconv_ext as tc
        program = torch.compile(lambda x: tc.tensor([1]) + x, fullgraph=True, backend="eager")
        print(program(torch.ones(1)).item())
    """
    assert run_python(code, prelude="") == "2.0"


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
