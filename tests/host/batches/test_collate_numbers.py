"""The dtype of a collated field, and the errors where there is none."""

import re
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import tensorconv_ext as tc

PRICES = ["1234567.89", "1234567.91"]
ID = 1234567890123456789


def field(values, pad=None):
    return tc.collate([{"p": value} for value in values], pad=pad)["p"]


@pytest.mark.parametrize("pad", [None, 0])
@pytest.mark.parametrize("kind", [Decimal, Fraction])
@pytest.mark.parametrize("other", [Decimal(2), 2, 2.0, np.float32(2), torch.tensor(2.0)])
def test_decimals_and_fractions_are_float64(kind, pad, other):
    values, expected = [other, *map(kind, PRICES)], [2, *map(float, PRICES)]
    assert field(values, pad).tolist() == expected
    assert field(values[::-1], pad).tolist() == expected[::-1]


@pytest.mark.parametrize("kind", [Decimal, Fraction])
def test_so_are_lists_of_them(kind):
    (a, b), (x, y) = map(kind, PRICES), map(float, PRICES)
    assert field([[0.1, a], [b]], 0).tolist() == [[0.1, x], [y, 0]]
    assert field([[[a, b]], []], 0).tolist() == [[[x, y]], [[0, 0]]]
    assert field([[a], [b]])[0].tolist() == [x, y]
    assert field([a, 1j]).tolist() == [x, 1j]


@pytest.mark.parametrize(
    "values",
    [
        [Decimal(ID), Decimal(1)],
        [Decimal(f"-{ID}.00"), 0.5],
        [Fraction(ID), Fraction(1, 2)],
        [ID, Decimal("0.5")],
        [np.int64(ID), Decimal("0.5")],
        [torch.tensor(ID), Decimal("0.5")],
        [Decimal("1e400"), Decimal("nan")],
        [[Decimal(1), Decimal(ID)], []],
        [np.array([ID]), [Decimal(1)]],
    ],
    ids=repr,
)
def test_a_whole_number_is_not_rounded(values):
    with pytest.raises(ValueError, match=r"sample\['p'\].* in sample 0.*would round"):
        field(values, 0)


def test_large_decimals_that_fit_or_have_a_fraction_are_taken():
    values = [Decimal(2**70), Decimal(f"{ID}.5"), Fraction(ID, 2), Decimal("inf")]
    assert field(values).tolist() == list(map(float, values))


@pytest.mark.parametrize("pad", [None, 0])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([np.uint64(1), 1], torch.int64),
        ([2**63 + 1, 1], torch.uint64),
        ([[2**63 + 1], [1]], torch.uint64),
        ([np.ones(1, np.uint64), np.ones(1, np.int8)], torch.int64),
        ([np.array([ID, 0.5], object), np.ones(2)], torch.float64),
        ([pd.Series([ID]), pd.Series([0.5])], torch.float64),
        ([pa.array([ID]), pa.array([0.5])], torch.float64),
    ],
)
def test_an_error_advises_no_argument_that_collate_lacks(values, dtype, pad):
    with pytest.raises((TypeError, ValueError, OverflowError)) as caught:
        field(values, pad)
    assert "as_tensor(x, dtype)" in str(caught.value)
    assert not re.search("pass (a wider )?dtype", str(caught.value))
    assert field([tc.as_tensor(x, dtype) for x in values], pad).dtype == dtype
