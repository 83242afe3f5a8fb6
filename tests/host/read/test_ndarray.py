import ml_dtypes
import numpy as np
import pytest
import torch
from support.arrays import (
    ML_DTYPES,
    NUMPY_DTYPES,
    assert_values,
    misaligned,
    packed_field,
    sample,
    shares,
)

import tensorconv_ext as tc

SHARED = {
    "contiguous": lambda a: a,
    "fortran": np.asfortranarray,
    "transposed": lambda a: a.transpose(2, 0, 1),
    "stepped": lambda a: a[:, ::2, 1::2],
    "reversed axis of length 1": lambda a: a[:1][::-1],
    "zero stride": lambda a: np.lib.stride_tricks.as_strided(a, (3, 4), (0, a.itemsize)),
    "no axes": lambda a: a[1, 1, 1, ...],
}
COPIED = {
    "negative": lambda a: a[:, ::-1],
    "byte order": lambda a: a.astype(a.dtype.newbyteorder()),
    "aligned": misaligned,
    "no multiple": packed_field,
}


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
@pytest.mark.parametrize("layout", SHARED)
def test_a_layout_that_torch_can_describe_is_shared(dtype, layout):
    array = SHARED[layout](sample(dtype))
    for convert in (tc.as_tensor, tc.asarray, tc.from_numpy):
        assert_values(convert(array), array)
        assert shares(convert(array), array)
    assert tc.explain(array).action == "alias"


@pytest.mark.parametrize("dtype", [name for name in NUMPY_DTYPES if np.dtype(name).itemsize > 1])
@pytest.mark.parametrize("cause", COPIED)
def test_any_other_layout_is_copied_and_the_cause_is_named(dtype, cause):
    array = COPIED[cause](sample(dtype))
    result = tc.as_tensor(array)
    assert_values(result, array)
    assert result.is_contiguous() and not shares(result, array)
    plan = tc.explain(array)
    assert (plan.action, plan.protocol) == ("copy", "numpy") and cause in plan.reason
    with pytest.raises(ValueError, match=f"copy=False, but this ndarray must be copied.*{cause}"):
        tc.as_tensor(array, copy=False)
    with pytest.raises(ValueError, match=cause):
        tc.from_numpy(array)


def test_writes_go_both_ways():
    array = np.zeros(3)
    result = tc.as_tensor(array)
    result[0], array[1] = 1, 2
    assert array.tolist() == result.tolist() == [1, 2, 0]


@pytest.mark.parametrize("copy", [lambda a: tc.as_tensor(a, copy=True), tc.tensor])
def test_a_requested_copy_is_c_contiguous_and_resizable(copy):
    array = np.asfortranarray(sample("float32"))
    result = copy(array)
    assert_values(result, array)
    assert result.is_contiguous() and not shares(result, array)
    assert result.resize_(1000).numel() == 1000


@pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0, 4)])
def test_an_empty_array_keeps_its_shape_whatever_its_layout(shape):
    array = np.zeros(shape, ">i4")[::-1]
    assert_values(tc.as_tensor(array, copy=False), array)


@pytest.mark.parametrize("dtype", [*NUMPY_DTYPES, "longlong", "ulonglong"])
def test_a_numpy_scalar_keeps_its_dtype(dtype):
    array = sample(dtype, (9,))
    assert_values(tc.as_tensor(array[8], strict=True), array[8, ...])
    assert_values(tc.as_tensor(list(array)), array)


def test_the_extremes_of_wide_integers_survive():
    for dtype in ("uint64", "int64"):
        limits = np.iinfo(dtype)
        array = np.array([limits.max, limits.min], dtype)
        for data in (array, array[::-1][::-1].copy(), list(array), array.astype(f">{dtype[0]}8")):
            assert_values(tc.as_tensor(data), array)


@pytest.mark.parametrize("name", ML_DTYPES)
def test_ml_dtypes_are_shared_both_ways_and_told_apart(name):
    array = np.array([1, 2, 0.5], getattr(ml_dtypes, name))
    result = tc.as_tensor(array)
    assert result.dtype == getattr(torch, name) and shares(result, array)
    assert result.float().tolist() == tc.as_tensor(list(array)).float().tolist() == [1, 2, 0.5]
    assert tc.as_tensor(array[::-1], torch.float64).tolist() == [0.5, 2, 1]
    back = tc.to_numpy(result)
    assert back.dtype == array.dtype and np.shares_memory(back, array)


@pytest.mark.parametrize("dtype", ["U3", "S3", "M8[s]", "m8[s]", "V4", "longdouble", "i4,f4"])
def test_a_dtype_that_torch_lacks_is_named(dtype):
    array = np.zeros(2, dtype)
    with pytest.raises(TypeError, match="torch lacks") as error:
        tc.as_tensor(array)
    assert repr(array.dtype) in str(error.value)


def test_masked_elements_are_never_read_as_data():
    masked = np.ma.array([1, -999], mask=[0, 1])
    for convert in (tc.as_tensor, tc.tensor, tc.from_numpy, tc.from_array_interface):
        with pytest.raises(ValueError, match=r"mask .* hides 1 element.*filled"):
            convert(masked)
    for data in (np.ma.masked, [masked], [1.0, np.ma.masked], [np.zeros(2, int), masked]):
        with pytest.raises(ValueError, match="mask"):
            tc.as_tensor(data)
    with pytest.raises(ValueError, match="mask"):
        tc.from_dlpack(masked)
    assert tc.as_tensor(np.ma.array([1, 2], mask=[0, 0])).tolist() == [1, 2]


def test_an_object_array_converts_as_the_list_of_its_items():
    assert tc.as_tensor(np.array([1, 2.5], object)).tolist() == [1, 2.5]
    rows = np.empty(2, object)
    rows[:] = [np.arange(2), [2, 3]]
    assert tc.as_tensor(rows).tolist() == [[0, 1], [2, 3]]
    assert tc.as_tensor(np.array(7, object)).item() == 7
    assert tc.as_tensor(np.empty((0, 3), object)).shape == (0, 3)
    loop = np.empty((), object)
    loop[()] = [loop]
    with pytest.raises(ValueError, match="nested more than"):
        tc.as_tensor(loop)


def test_dropping_imaginary_parts_warns():
    with pytest.warns(UserWarning, match="imaginary"):
        assert tc.as_tensor(np.array([1 + 2j]), torch.float32).tolist() == [1]


def test_from_numpy_takes_only_ndarrays():
    with pytest.raises(TypeError, match="takes an ndarray, not list"):
        tc.from_numpy([1])


def test_a_broadcast_too_large_to_copy_fails_at_once():
    with pytest.raises(MemoryError, match="does not fit"):
        tc.tensor(np.broadcast_to(1.0, (2**25, 2**25)))
