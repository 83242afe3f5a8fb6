import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.processes import run_python
from support.registering import Box

import tensorconv_ext as tc


def kind(value):
    return type(value).__name__


ARRAY = np.ones(2)


def test_options_reach_the_items_of_nested_data(register):
    seen = []

    def convert(box, dtype=None, device=None, stride=None):
        seen.append((dtype, device, stride))
        return box.value

    register(Box, convert)
    tc.as_tensor([[Box(torch.ones(2))]], torch.int8, "cpu", stride=(1, 1, 1))
    assert seen == [(torch.int8, torch.device("cpu"), None)]


@pytest.mark.parametrize("data", [[1.0, 2.0], ARRAY, torch.ones(2), [ARRAY, ARRAY], 3], ids=kind)
def test_host_data_follows_the_default_device(data):
    with torch.device("meta"):
        for convert in (tc.as_tensor, tc.asarray, tc.tensor):
            assert convert(data).is_meta and convert(data, device="cpu").is_cpu
    assert tc.as_tensor(data).is_cpu


def test_the_from_functions_ignore_the_default_device():
    torch.set_default_device("meta")
    try:
        assert tc.as_tensor(ARRAY).is_meta
        assert tc.from_numpy(ARRAY).is_cpu and tc.from_dlpack(ARRAY).is_cpu
        assert tc.from_array_interface(ARRAY).is_cpu and tc.frombuffer(ARRAY, dtype=float).is_cpu
    finally:
        torch.set_default_device(None)


def test_meta_reads_no_data():
    unreadable = {"shape": (2**20, 2**20), "typestr": "<f4", "data": (64, False), "version": 3}
    assert tc.as_tensor(unreadable, device="meta").shape == (2**20, 2**20)
    for dtype in (None, torch.int8):
        result = tc.tensor([[0] * 10**5] * 10**6, dtype=dtype, device="meta")
        assert result.shape == (10**6, 10**5) and result.dtype == (dtype or torch.int64)
        assert tc.tensor(range(10**12), dtype=dtype and float, device="meta").shape == (10**12,)
        with pytest.raises(ValueError, match="ragged"):
            tc.tensor([[1], [1, 2]], dtype=dtype, device="meta")


def test_new_tensor_takes_the_dtype_and_device_of_its_model():
    like = torch.ones(1, dtype=torch.float16, requires_grad=True)
    assert_same(tc.new_tensor(like, [[1, 2]]), like.new_tensor([[1, 2]]))
    assert_same(tc.new_tensor(like, ARRAY, dtype=int), like.new_tensor(ARRAY, dtype=int))
    assert tc.new_tensor(like, 1, requires_grad=True).requires_grad
    assert tc.new_tensor(like.to("meta"), [1]).is_meta
    assert tc.new_tensor(like, like).data_ptr() != like.data_ptr()


@pytest.mark.parametrize(
    ("data", "dtype", "values"),
    [
        ([True, False], torch.bool, [True, False]),
        (np.array([1, 0], np.uint8), torch.uint8, [1, 0]),
        (torch.tensor([True]), torch.bool, [True]),
        ([True, 2], torch.int64, [1, 2]),
        ([], torch.int64, []),
        ([2**53 + 1, 2.0], torch.int64, [2**53 + 1, 2]),
        (np.array([3], np.int8), torch.int64, [3]),
        (torch.tensor([3.0]), torch.int64, [3]),
    ],
)
def test_index_tensor_keeps_masks_and_makes_the_rest_int64(data, dtype, values):
    assert (tc.index_tensor(data).dtype, tc.index_tensor(data).tolist()) == (dtype, values)


def test_names_work_where_torch_has_them():
    if hasattr(torch.Tensor, "rename_"):
        with pytest.warns(UserWarning, match="Named tensors"):
            assert tc.tensor([[1]], names=("a", None)).names == ("a", None)
    else:
        with pytest.raises(TypeError, match="named tensors"):
            tc.tensor([[1]], names=("a", None))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tc.as_tensor(), "missing its argument 'data'"),
        (lambda: tc.as_tensor(1, None, None, True), "at most 3"),
        (lambda: tc.as_tensor(1, data=1), "'data' twice"),
        (lambda: tc.as_tensor(1, dtpye=None), "unexpected keyword argument 'dtpye'"),
        (lambda: tc.as_tensor(1, "float32"), "must be a torch.dtype"),
        (lambda: tc.as_tensor(1, device=1.5), "must be a torch.device"),
        (lambda: tc.as_tensor(1, copy="never"), "must be True or False"),
        (lambda: tc.as_tensor([1], torch.qint8), "cannot be cast to torch.qint8"),
        (lambda: tc.tensor([1], requires_grad=True), "int64 has no gradients"),
        (lambda: tc.frombuffer(b""), "missing its argument 'dtype'"),
        (lambda: tc.new_tensor([1], [1]), "like must be a tensor"),
    ],
)
def test_a_bad_argument_is_a_type_error(call, message):
    with pytest.raises(TypeError, match=message):
        call()


def test_the_import_and_host_data_start_neither_cuda_nor_other_libraries():
    code = """
        import sys
        tc.as_tensor(np.ones(1).__array_interface__), tc.as_tensor([1])
        heavy = {"torch._dynamo", "cupy", "numba", "jax", "scipy", "setuptools", "tvm", "pandas"}
        print(torch.cuda.is_initialized(), heavy & set(sys.modules))
    """
    assert run_python(code) == "False set()"


@pytest.mark.parametrize(
    ("values", "error"),
    [
        (np.array([0, np.nan]), ValueError),
        (np.array([0, -np.inf], np.float16), ValueError),
        (np.array([0, 1e19], ">f4"), OverflowError),
        (np.array([0, 2**63], np.uint64), OverflowError),
        (np.array([0, 1j]), TypeError),
    ],
)
def test_index_tensor_makes_no_index_of_what_is_none(values, error):
    for data in (values, values[::-1], tc.tensor(values), [values[[0, 0]]] * 2 + [values]):
        with pytest.raises(error, match="ind(ex|ices)"):
            tc.index_tensor(data)
