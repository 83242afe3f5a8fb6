"""Keeps collate() from rounding whole numbers, such as ids that a database gives as decimals."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import torch

_EXACT_BELOW = 2.0**53
_PLAIN = (int, float, np.generic)  # quicker to rule out than to ask Fraction's abstract bases


def may_hold_decimals(sample: object) -> bool:
    return not isinstance(sample, _PLAIN) and isinstance(sample, (list, tuple, Decimal, Fraction))


def _numbers_in(value: Any) -> Iterator[Any]:
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        value = value.tolist()
    if isinstance(value, list | tuple):
        for item in value:
            yield from _numbers_in(item)
    else:
        yield value


def _is_rounded(number: Any) -> bool:
    if isinstance(number, Decimal):
        is_whole = number.is_finite() and number == number.to_integral_value()
    else:
        is_whole = isinstance(number, numbers.Rational) and number.denominator == 1
    return is_whole and float(number) != number


def refuse_rounding(samples: Sequence[Any], result: torch.Tensor, where: str) -> None:
    """`result` is the field, in double precision. Only one with decimals or fractions can raise."""
    if result.is_meta or (result.is_cpu and not (result.detach().abs() >= _EXACT_BELOW).any()):
        return
    found = [(index, x) for index, sample in enumerate(samples) for x in _numbers_in(sample)]
    if not any(isinstance(number, Decimal | Fraction) for _, number in found):
        return
    for index, number in found:
        if _is_rounded(number):
            raise ValueError(
                f"{where} has {number!r} in sample {index}, which torch.float64 would round; "
                "convert the field with int() in every sample, or with float() to have it rounded"
            )
