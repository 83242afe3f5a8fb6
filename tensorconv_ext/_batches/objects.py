"""The nulls and the numbers of a column of Python objects."""

from __future__ import annotations

import contextlib
import decimal
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

_NUMPY_TIMES = (np.datetime64, np.timedelta64)


def find_nulls(items: list[Any], kinds: set[type]) -> npt.NDArray[np.bool_] | None:
    """`kinds` are the items' types. None if those rule nulls out."""
    pandas = sys.modules.get("pandas")
    nulls = set(map(type, (None, pandas.NA, pandas.NaT) if pandas else (None,)))
    if kinds.isdisjoint((*nulls, *_NUMPY_TIMES)):
        return None
    return np.array([type(x) in nulls or (type(x) in _NUMPY_TIMES and np.isnat(x)) for x in items])


def renumber(message: str, rows: npt.NDArray[np.intp]) -> str:
    """An error about the items that are not null, in terms of their `rows`."""
    return re.sub(r"(?<=[ :]data\[)\d+", lambda found: str(rows[int(found[0])]), message)


def _leaves(items: Iterable[Any], levels: int = 64) -> Iterator[Any]:
    """An array of numbers is one leaf, and so is whatever lies deeper than a tensor has axes."""
    for item in items:
        if isinstance(item, np.ndarray) and item.dtype == object:
            item = item.ravel().tolist()
        if isinstance(item, list | tuple) and levels:
            yield from _leaves(item, levels - 1)
        else:
            yield item


def as_numbers(
    items: list[Any], convert: Callable[[torch.dtype | None], torch.Tensor]
) -> torch.Tensor:
    """Floats are doubles, as in a column of any other library, unless all have one dtype."""
    first = next(_leaves(items[:1]), None)
    if isinstance(first, float | decimal.Decimal):
        with contextlib.suppress(TypeError):  # a later item may be complex
            return convert(torch.float64)
    tensor = convert(None)
    if not tensor.is_floating_point() and not tensor.is_complex():
        return tensor
    leaves = items if first is items[0] else _leaves(items)
    if hasattr(first, "dtype") and len({getattr(leaf, "dtype", None) for leaf in leaves}) == 1:
        return tensor
    return convert(torch.complex128 if tensor.is_complex() else torch.float64)
