"""What the adapters of pandas, polars and pyarrow have in common."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C
from .records import Lazy

Array = npt.NDArray[Any]
# To pass a chunk through Arrow's C interface costs as much as to copy kilobytes, so a library joins
# short ones itself. Such a copy has at most MOST_JOINED values, unless it is the result.
SHORT_CHUNK = 1 << 14  # values
MOST_JOINED = 1 << 22


@functools.cache
def may_join(dtype: torch.dtype | None) -> bool:
    """Whether integers may become floats on their way to `dtype`, as in a library's own join.

    An integer must lie in the range of a narrow float, but a float need not.
    """
    if dtype is None or not (dtype.is_floating_point or dtype.is_complex):
        return True
    return dtype in (torch.bfloat16, torch.float32, torch.float64)


def joined_lazily(column: Any, dtype: np.dtype[Any]) -> Lazy:
    """For a column of pyarrow or polars that has several chunks of numbers, and no nulls."""
    length = len(column)

    def slices() -> Iterator[tuple[tuple[int], Array]]:
        for start in range(0, length, MOST_JOINED):
            piece = column.slice(start, MOST_JOINED) if length > MOST_JOINED else column
            yield (start,), piece.to_numpy()

    return Lazy((length,), dtype, column.to_numpy, slices)


def describe(name: object) -> str:
    return f"column {name!r} of this DataFrame"


def has_nulls(what: str, count: int, method: str) -> ValueError:
    return ValueError(
        f"{what} has {count} null(s), which a tensor cannot express; fill them first with "
        f"{method}(value)"
    )


def holds_arrays(values: Array) -> bool:
    return values.ndim > 1 or (
        values.dtype == object and len(values) > 0 and np.ndim(values[0]) > 0
    )


def beside_others(name: object) -> TypeError:
    """For a column that holds arrays. A frame of that column alone stands for it."""
    return TypeError(
        f"{describe(name)} holds lists or arrays; convert it on its own, or use columns()"
    )


def converted(column: object, what: str, dtype: torch.dtype | None) -> Array:
    """In a dtype of NumPy's that holds every value of `dtype`. Of Arrow's lists, only the shape."""
    try:
        if not isinstance(column, np.ndarray):
            shape = _C.as_tensor(column, dtype, "meta").shape
            if len(shape) > 1:
                return np.broadcast_to(0, shape)
        values = _C.as_tensor(column, dtype, "cpu")
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{what}: {error}") from None
    if dtype is not None and (dtype.is_floating_point or dtype.is_complex):
        values = values.to(torch.complex128 if dtype.is_complex else torch.float64)
    return _C.to_numpy(values)


def from_objects(objects: Array, what: str, dtype: torch.dtype | None) -> Array:
    kinds = set(map(type, objects.tolist()))
    if not all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        raise TypeError(f"{what} holds objects that are no numbers; cast it, or leave it out")
    typed = int | float | complex | np.generic
    if dtype is None and not all(issubclass(kind, typed) for kind in kinds):
        raise TypeError(f"{what} holds numbers that have no dtype, such as decimals; pass a dtype")
    return converted(objects, what, dtype) if kinds else np.empty(0)
