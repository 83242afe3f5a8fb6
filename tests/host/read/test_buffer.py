import array
import ctypes
import mmap

import numpy as np
import pytest
import torch
from support.arrays import NUMPY_DTYPES, assert_values, sample, shares
from support.producers import raw_memoryview

import tensorconv_ext as tc


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_the_format_gives_the_dtype_and_the_byte_order(dtype):
    values = sample(dtype)
    assert shares(tc.as_tensor(memoryview(values[:, ::2])), values)
    for variant in (values, values[::-1], values.astype(values.dtype.newbyteorder())):
        assert_values(tc.as_tensor(memoryview(variant)), variant)


@pytest.mark.parametrize("code", "bBhHiIlLqQfd")
def test_a_typed_buffer_is_never_reinterpreted(code):
    values = array.array(code, [1, 2])
    assert_values(tc.asarray(values), np.array([1, 2], code))
    assert tc.asarray(values, dtype=torch.float16).tolist() == [1, 2]
    assert tc.asarray(memoryview(values), dtype=torch.float16).tolist() == [1, 2]


def test_ctypes_arrays_and_scalars():
    assert tc.as_tensor((ctypes.c_long * 2 * 2)((1, 2), (3, 4))).tolist() == [[1, 2], [3, 4]]
    assert tc.as_tensor((ctypes.c_int32.__ctype_be__ * 2)(1, 258)).tolist() == [1, 258]
    assert tc.as_tensor(ctypes.c_double(2.5)).item() == 2.5


@pytest.mark.parametrize(
    ("format", "dtype"),
    [(b"@l", "l"), (b"=l", "i4"), (b"<l", "<i4"), (b">L", ">u4"), (b"!h", ">i2")],
)
def test_a_prefix_changes_the_order_and_the_size_of_long(format, dtype):
    values = np.array([1, 258], dtype)
    assert_values(tc.as_tensor(raw_memoryview(values, format, values.itemsize, (2,))), values)


@pytest.mark.parametrize(
    ("format", "itemsize", "length", "error", "message"),
    [
        (b"f", 8, 16, ValueError, "itemsize of 8"),
        (b"@l", 4, 16, ValueError, "itemsize of 4"),
        (b"d", 8, 8, ValueError, "exceeds its length"),
        (b"O", 8, 16, TypeError, "format 'O'"),
        (b"2f", 8, 16, TypeError, "format '2f'"),
        (b"T{f:x:f:y:}", 8, 16, TypeError, "no torch dtype"),
        (b"", 8, 16, TypeError, "no torch dtype"),
        (b"\xff", 8, 16, TypeError, "no torch dtype"),
    ],
)
def test_a_malformed_buffer_is_refused(format, itemsize, length, error, message):
    with pytest.raises(error, match=message):
        tc.as_tensor(raw_memoryview(np.zeros(2), format, itemsize, (2,), length))


def test_only_asarray_reinterprets_untyped_bytes():
    raw = np.array([1.5, 2.5], np.float32).tobytes()
    mapped = mmap.mmap(-1, 8)
    mapped.write(raw)
    for data in (raw, bytearray(raw), mapped, memoryview(raw)):
        assert tc.asarray(data, dtype=torch.float32).tolist() == [1.5, 2.5]
        assert tc.asarray(data).tolist() == tc.as_tensor(data, torch.float32).tolist() == list(raw)
    with pytest.raises(ValueError, match="no whole number"):
        tc.asarray(b"123", dtype=torch.float32)


@pytest.mark.parametrize("convert", [tc.as_tensor, lambda b: tc.frombuffer(b, dtype=torch.uint8)])
def test_the_buffer_cannot_move_while_any_view_lives(convert):
    data = bytearray(8)
    view = convert(data)[2:]
    with pytest.raises(BufferError):
        data.clear()
    view[0] = 7
    assert data[2] == 7
    del view
    data.clear()


@pytest.mark.parametrize("options", [{}, {"count": 2}, {"offset": 8}, {"count": 1, "offset": 4}])
def test_frombuffer_matches_torch(options):
    data = array.array("f", [1, 2, 3, 4])
    ours, theirs = (
        module.frombuffer(data, dtype=torch.float32, requires_grad=True, **options)
        for module in (tc, torch)
    )
    assert torch.equal(ours, theirs) and ours.data_ptr() == theirs.data_ptr() and ours.requires_grad


def test_frombuffer_of_nothing_is_empty():
    assert tc.frombuffer(bytearray(), dtype=torch.int32).shape == (0,)
    assert tc.frombuffer(bytearray(4), dtype=torch.int32, offset=4).shape == (0,)
    assert tc.frombuffer(bytearray(4), dtype=torch.int32, count=0).shape == (0,)


@pytest.mark.parametrize(
    ("data", "options", "error", "message"),
    [
        (bytearray(16), {"count": 2**62}, ValueError, "count is"),
        (bytearray(16), {"count": 2**70}, ValueError, "count is"),
        (bytearray(16), {"count": 5}, ValueError, "holds 4"),
        (bytearray(16), {"offset": -4}, ValueError, "offset -4"),
        (bytearray(16), {"offset": 20}, ValueError, "offset 20"),
        (bytearray(16), {"offset": 1, "count": 1}, ValueError, "not aligned"),
        (bytearray(15), {}, ValueError, "no whole number"),
        (memoryview(bytearray(16))[::2], {}, ValueError, "not contiguous"),
        (bytearray(16), {"requires_grad": True}, TypeError, "has no gradients"),
        (bytearray(16), {"dtype": torch.qint32}, TypeError, "needs a scale"),
        (bytearray(16), {"dtype": None}, TypeError, "must be a torch.dtype"),
        (np.array([1, 2], object), {}, TypeError, "Python objects"),
        ([1], {}, TypeError, "list has no buffer"),
    ],
)
def test_frombuffer_refuses(data, options, error, message):
    with pytest.raises(error, match=message):
        tc.frombuffer(data, **{"dtype": torch.int32} | options)


def test_frombuffer_at_a_misaligned_offset_copies_what_no_write_could_reach():
    data, options = b"\0" + np.float32([1.5, 2]).tobytes(), {"dtype": torch.float32, "offset": 1}
    assert tc.frombuffer(data, **options).tolist() == [1.5, 2]
    with pytest.raises(ValueError, match="not aligned.*copy=True"):
        tc.frombuffer(bytearray(data), **options)
    assert tc.frombuffer(bytearray(data), **options, copy=True).tolist() == [1.5, 2]
    with pytest.raises(ValueError, match="copy=False"):
        tc.frombuffer(data, **options, copy=False)
