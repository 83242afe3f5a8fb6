"""Dtypes, layouts and checks on arrays."""

import numpy as np
import torch

NUMPY_DTYPES = """bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64
    complex64 complex128""".split()
REAL_DTYPES = [name for name in NUMPY_DTYPES if "complex" not in name]
ML_DTYPES = """bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz
    float8_e8m0fnu""".split()


class Tagged(torch.Tensor):
    pass


def address(tensor):
    """data_ptr() would count as a write."""
    return tensor.const_data_ptr() if hasattr(tensor, "const_data_ptr") else tensor.data_ptr()


def shares(tensor, array):
    return address(tensor) == array.__array_interface__["data"][0]


def sample(dtype, shape=(2, 3, 4)):
    """Small whole numbers, which every dtype holds, in an order that shows a wrong stride."""
    values = (np.arange(int(np.prod(shape))) * 7 % 101).reshape(shape)
    if np.dtype(dtype).kind == "b":
        return np.asarray(values % 3 == 0)
    return np.asarray(values + 1j * (values % 5) if np.dtype(dtype).kind == "c" else values, dtype)


def misaligned(array):
    result = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), offset=1)
    result[...] = array
    return result


def packed_field(array):
    records = np.zeros(array.shape, [("value", array.dtype), ("pad", "u1")])
    records["value"] = array
    return records["value"]


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


def assert_values(tensor, array):
    assert str(tensor.dtype) == f"torch.{array.dtype.name}"
    assert tuple(tensor.shape) == array.shape
    assert tensor.tolist() == array.tolist()


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0, equal_nan=True)
    assert ours.requires_grad == theirs.requires_grad
