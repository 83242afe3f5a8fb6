"""What the adapters of pandas, polars and pyarrow have in common."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C
from .records import Lazy, Table

Array = npt.NDArray[Any]
# To pass a chunk through Arrow's C interface costs as much as to copy kilobytes, so a library joins
# short ones itself. Such a copy has at most MOST_JOINED values, unless it is the result.
SHORT_CHUNK = 1 << 14  # values
MOST_JOINED = 1 << 22


def table(shape: tuple[int, int], groups: Sequence[tuple[Array, npt.NDArray[np.intp]]]) -> Table:
    """NumPy's promotion keeps more than torch's: int64 and float32 make float64."""
    return Table(shape, np.result_type(*{block.dtype for block, _ in groups} or [float]), groups)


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


def _wide(dtype: torch.dtype) -> torch.dtype:
    """A dtype of NumPy's through which a value can go on its way to `dtype`."""
    if dtype.is_complex:
        return torch.complex128
    return torch.float64 if dtype.is_floating_point else dtype


def keeps_integers(dtype: torch.dtype | None) -> bool:
    """Whether large integers have to reach `dtype` without a detour through floats."""
    return dtype is not None and not dtype.is_floating_point and not dtype.is_complex


def from_objects(objects: Array, what: str, dtype: torch.dtype | None) -> Array:
    items = objects.tolist()
    if not all(issubclass(kind, numbers.Number | np.bool_) for kind in set(map(type, items))):
        raise TypeError(f"{what} holds objects that are no numbers; cast it, or leave it out")
    values = np.array(items)
    if values.dtype.kind in ("biuc" if keeps_integers(dtype) else "biufc"):
        return values
    if dtype is None:
        raise TypeError(f"{what} holds numbers that have no dtype, such as decimals; pass a dtype")
    return _C.to_numpy(_C.as_tensor(items, _wide(dtype), "cpu"))


def from_arrow(column: object, what: str, dtype: torch.dtype | None) -> Array:
    """For decimals, dictionaries and the like. Of lists it gives only the shape."""
    dtype = dtype and _wide(dtype)
    try:
        shape = _C.as_tensor(column, dtype, "meta").shape
        if len(shape) > 1:
            return np.broadcast_to(0, shape)
        return _C.to_numpy(_C.as_tensor(column, dtype, "cpu"))
    except (TypeError, ValueError, OverflowError) as error:
        raise type(error)(f"{what}: {error}") from None
