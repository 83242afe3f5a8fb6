"""pad() of rows that lie in one buffer, with their offsets beside it."""

import awkward as ak
import numpy as np
import pytest
import torch
from support.arrays import assert_same

import tensorconv_ext as tc

ROWS = [[1, 2, 3], [], [4], [5, 6]]
AWKWARD = {
    "plain": lambda: ak.Array(ROWS),
    "sliced": lambda: ak.Array(ROWS)[1:, 1:],
    "reordered": lambda: ak.Array(ROWS)[[3, 0, 0, 1]],
    "reversed": lambda: ak.Array(ROWS)[:, ::-1],
    "optional": lambda: ak.Array([*ROWS, None, [None]])[:4],
    "floats": lambda: ak.Array([[0.1], [2, 3]]),
    "bools": lambda: ak.Array([[True], [False, True]]),
    "vectors": lambda: ak.Array([[[1, 2]], [], [[3, 4], [5, 6]]]),
    "regular": lambda: ak.from_numpy(np.arange(12, dtype=np.int16).reshape(3, 4)[:, ::2]),
    "field": lambda: ak.Array([[{"x": 1}], [{"x": 2}, {"x": 3}]]).x,
}


@pytest.mark.parametrize("kind", AWKWARD)
@pytest.mark.parametrize(
    "options", [{}, {"side": "left", "multiple_of": 4, "value": 1, "dtype": torch.float32}]
)
def test_awkward_rows_are_padded_without_being_taken_one_by_one(kind, options, monkeypatch):
    array = AWKWARD[kind]()
    dtype = ak.to_numpy(ak.flatten(array, None)).dtype
    expected = tc.pad([np.array(row, dtype) for row in array.tolist()], **options)
    monkeypatch.delattr(ak.Array, "__iter__")
    monkeypatch.delattr(ak.Array, "__getitem__")
    for ours, theirs in zip(tc.pad(array, **options), expected, strict=True):
        assert_same(ours, theirs)
    assert tc.pad(array, device="meta", **options)[0].shape == expected[0].shape


def test_awkward_arrays_without_items():
    assert tc.pad(ak.Array([[], []]))[0].shape == (2, 0)
    assert tc.pad(ak.Array(ROWS)[:0])[0].shape == (0, 0)


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([[1], None], ValueError, "1 null.*fill_none"),
        ([[1], [None, None]], ValueError, "2 null.*fill_none"),
        ([[1], [2, 50256]], OverflowError, r"items\[1\] holds 50256"),
        ([[[1]], [[2, 3]]], ValueError, "ragged"),
        ([1, 2], ValueError, "a row needs an axis"),
        ([["a"], []], TypeError, r"items\[0\]"),
        ([[{"x": 1}], []], TypeError, r"items\[0\]"),
    ],
)
def test_awkward_rows_that_cannot_be_padded(rows, error, message):
    with pytest.raises(error, match=message):
        tc.pad(ak.Array(rows), dtype=torch.int16)


def test_a_jagged_tensor_is_cut_at_its_offsets_and_keeps_its_gradients():
    values = torch.arange(12.0).reshape(6, 2).requires_grad_()
    jagged = torch.nested.nested_tensor_from_jagged(values, torch.tensor([0, 1, 1, 6]))
    result, mask = tc.pad(jagged, value=-1)
    assert_same(result, tc.pad(list(jagged.unbind()), value=-1)[0])
    assert mask.sum(1).tolist() == [1, 0, 5]
    assert torch.autograd.grad(result.sum(), values)[0].tolist() == [[1, 1]] * 6

    offsets, lengths = torch.tensor([1, 3, 6]), torch.tensor([1, 2])
    holes = torch.nested.nested_tensor_from_jagged(values.detach(), offsets, lengths)
    assert tc.pad(holes)[0][..., 0].tolist() == [[2, 0], [6, 8]]
    with pytest.raises(ValueError, match="ragged"):
        tc.pad(jagged.transpose(1, 2))
