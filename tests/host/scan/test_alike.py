"""The short cuts for items that are like the first: they must notice one that is not."""

import collections
import decimal
import fractions
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import assert_same, sample
from support.layouts import strided_arrays

import tensorconv_ext as tc

Point = collections.namedtuple("Point", "x y")


def other_values(array, number):
    """An array with the same strides, in memory of its own."""
    low, high = np.lib.array_utils.byte_bounds(array)
    memory = bytearray(high - low)
    twin = np.ndarray(array.shape, array.dtype, memory, array.ctypes.data - low, array.strides)
    twin[...] = array if number % 2 else array * array.dtype.type(0) + array.dtype.type(number)
    return twin


@settings(max_examples=400)
@given(strided_arrays(), st.sampled_from([1, 3, 70]), st.integers(0, 4), st.booleans())
def test_arrays_of_any_one_layout_stack_as_in_numpy(array, count, dim, casts):
    items = [other_values(array, n) for n in range(count if array.size < 3000 else 2)]
    dim %= array.ndim + 1
    expected = np.stack(items, dim).astype(np.complex64 if casts else array.dtype.name)
    result = tc.stack(items, dim, dtype=torch.complex64 if casts else None)
    assert result.is_contiguous()
    np.testing.assert_array_equal(result.numpy(), expected, strict=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shape", [(3001, 5), (3, 333, 401), (700_001,)])
def test_large_stacks_are_right_on_any_number_of_threads(threads, shape):
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for flip in (np.asarray, np.transpose):
            items = [flip(sample("int16", shape) + np.int16(n)) for n in range(5)]
            for dim in range(len(shape) + 1):
                assert np.array_equal(tc.stack(items, dim).numpy(), np.stack(items, dim))
    finally:
        torch.set_num_threads(before)


BLOCK = sample("float32", (2, 2))
ODD_ONES = {
    "other strides": BLOCK.T,
    "other byte order": BLOCK.astype(">f4"),
    "other dtype of that size": BLOCK.astype("int32"),
    "wider dtype": BLOCK / np.float64(3),
    "unpickled": pickle.loads(pickle.dumps(BLOCK)),
    "tensor with other strides": torch.from_numpy(BLOCK).T,
    "negated tensor": torch.from_numpy(BLOCK + 1j * BLOCK).conj().imag,
    "list": [[5, 6], [7, 8]],
}


@pytest.mark.parametrize("odd", ODD_ONES)
@pytest.mark.parametrize(
    "usual", [BLOCK, BLOCK.T, torch.from_numpy(BLOCK)], ids=["C", "F", "tensor"]
)
@pytest.mark.parametrize("count", [3, 100])
def test_one_item_that_differs_is_read_as_itself(odd, usual, count):
    items = [usual] * count + [ODD_ONES[odd], usual]
    for dim in (0, 2):
        expected = torch.stack([tc.as_tensor(item).double() for item in items], dim)
        assert_same(tc.stack(items, dim).double(), expected)


@pytest.mark.parametrize("count", [3, 100])
def test_a_late_item_is_refused_as_an_early_one_is(count):
    shrunk = torch.ones(2, 4)[:, ::2]
    shrunk.untyped_storage().resize_(20)
    for usual, late, message in [
        (BLOCK, BLOCK.reshape(4), "ragged"),
        (BLOCK, np.ma.array(BLOCK, mask=True), "mask"),
        (torch.ones(2, 4)[:, ::2], shrunk, "reaches past"),
    ]:
        with pytest.raises(ValueError, match=message):
            tc.stack([usual] * count + [late])


@pytest.mark.parametrize("count", [3, 100])
@pytest.mark.parametrize("place", [0, -1])
def test_gradients_reach_the_one_item_that_wants_them(count, place):
    items = [torch.ones(2) for _ in range(count)]
    items[place] = torch.nn.Parameter(torch.ones(2))
    tc.stack(items, 1, dtype=torch.float64).mul(3).sum().backward()
    assert items[place].grad.tolist() == [3, 3]
    assert not tc.tensor(items).requires_grad


def test_rows_of_a_subclass_are_read_as_it_iterates():
    class Backwards(list):
        __slots__ = ()

        def __iter__(self):
            return reversed(self)

    rows = [Point(0, 1), Point(2, 3), Backwards([4, 5]), Backwards([6, 7]), Point(8, 9.5)]
    assert tc.tensor(rows).tolist() == [[0, 1], [2, 3], [5, 4], [7, 6], [8, 9.5]]
    with pytest.raises(ValueError, match=r"data\[2\]\[1\] has length 1"):
        tc.tensor([[(1, 2), (3, 4)]] * 2 + [[(1, 2), (3,)]])


@pytest.mark.parametrize("kind", [np.float16, np.float64, np.int8, np.uint32, np.int64, np.bool_])
@pytest.mark.parametrize("dtype", [torch.float32, torch.int16, torch.bool, torch.complex64])
def test_numpy_scalars_of_another_dtype_convert_as_their_values(kind, dtype):
    items = [kind(value) for value in (1, 0, 100.75, 3, 0.5)]
    assert_same(tc.tensor(items, dtype=dtype), torch.tensor([x.item() for x in items], dtype=dtype))


@pytest.mark.parametrize("late", [np.int64(300), np.float64(300), np.float64("nan")])
def test_a_late_numpy_scalar_that_does_not_fit_is_refused(late):
    with pytest.raises((OverflowError, ValueError), match=r"data\[2\]"):
        tc.tensor([type(late)(1), type(late)(2), late], dtype=torch.uint8)


def test_ints_of_every_length_keep_their_value():
    values = [
        sign * ((1 << bits) + step) for bits in range(63) for step in (-1, 0, 5) for sign in (1, -1)
    ]
    assert tc.tensor(values).tolist() == values


def test_other_numbers_convert_one_by_one():
    items = [fractions.Fraction(1, 2), fractions.Fraction(3, 2), decimal.Decimal("2.5")] * 2
    for container in (list, collections.deque, lambda x: np.array(x, object)[::-1][::-1]):
        assert tc.tensor(container(items)).tolist() == [0.5, 1.5, 2.5] * 2


@pytest.mark.parametrize(
    "items",
    [
        [True, False],
        [True, 2],
        [1j, 2, 0.5, True],
        [1, True],
        [0.5, 1j],
        [1, 2, 0.5],
        [np.int8(1), np.int8(2)],
        [np.int8(1), 300],
        [np.float32(1), np.float64(2)],
    ],
)
def test_short_lists_of_mixed_numbers_are_promoted_as_in_torch(items):
    for data in (items, [items, items], [[item] for item in items], [([item],) for item in items]):
        assert_same(tc.tensor(data), torch.tensor(data))


@pytest.mark.parametrize(
    "rows", [[[1, 2], [3]], [[1], [2, 3]], [[1, 2], 3], [[1], [[2]]], [[[1]], [2]], [[1], []]]
)
def test_short_rows_that_differ_are_refused(rows):
    with pytest.raises(ValueError, match=r"ragged input: data\[1\]"):
        tc.tensor(rows)
