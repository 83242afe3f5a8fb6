"""What the adapters of pandas, polars and pyarrow have in common."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C
from .records import Adapted, Lazy

Array = npt.NDArray[Any]
# To pass a chunk through Arrow's C interface costs as much as to copy kilobytes, so a library joins
# short ones itself. Such a copy has at most MOST_JOINED values, unless it is the result.
SHORT_CHUNK = 1 << 14  # values
MOST_JOINED = 1 << 22
_ARROW_TEXT = (
    *("string", "large_string", "string_view"),
    *("binary", "large_binary", "binary_view", "fixed_size_binary"),
)


def is_arrow_text(kind: Any) -> bool:
    """For a type of pyarrow, or for its name."""
    while hasattr(kind, "value_type"):  # of a list, a dictionary or a run
        kind = kind.value_type
    return str(kind).partition("[")[0] in _ARROW_TEXT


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


def has_null_rows(what: str, nulls: Array, method: str) -> ValueError:
    """For a column of lists. The libraries' methods that fill nulls take no list."""
    return ValueError(
        f"{what} has {np.count_nonzero(nulls)} null(s) in place of lists, the first in row "
        f"{nulls.argmax()}; leave them out with {method}(), or replace each with a list"
    )


def holds_arrays(values: Array) -> bool:
    if values.ndim > 1 or values.dtype != object or len(values) == 0:
        return values.ndim > 1
    return isinstance(values[0], list | tuple) or np.ndim(values[0]) > 0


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


def _from_scalar_arrays(objects: Array, name: object) -> torch.Tensor:
    """For a column of tensors or other arrays that have no axes."""
    try:
        values = _C.as_tensor(objects, None, "cpu")
    except TypeError:
        raise TypeError(
            f"{describe(name)} holds objects that are no numbers; cast it, or leave it out"
        ) from None
    except (ValueError, OverflowError) as error:
        raise type(error)(f"{describe(name)}: {error}") from None
    if values.ndim > 1:
        raise beside_others(name)
    return values


def with_tensors(
    protocol: str,
    tensors: dict[int, torch.Tensor],
    replace: Callable[[dict[int, Array]], object],
    dtype: torch.dtype | None,
) -> Adapted:
    """For a frame of which some columns, by their numbers, have become tensors.

    `replace` gives the frame with ndarrays for those columns, which is joined and checked as any
    other. Writing the tensors over their columns then connects the gradients.
    """
    arrays = {
        number: _C.to_numpy(t.float() if t.dtype == torch.bfloat16 else t, force=True)
        for number, t in tensors.items()
    }
    joined = _C.tensor(replace(arrays), dtype=dtype, device="cpu")
    if joined.is_floating_point() or joined.is_complex():
        for number, tensor in tensors.items():
            joined[:, number] = tensor
    return Adapted(protocol, list(joined.unbind()), True)


def from_objects(objects: Array, name: object, dtype: torch.dtype | None) -> Array | torch.Tensor:
    what, kinds = describe(name), set(map(type, objects.tolist()))
    if not all(issubclass(kind, numbers.Number | np.bool_) for kind in kinds):
        return _from_scalar_arrays(objects, name)
    typed = int | float | complex | np.generic
    if dtype is None and not all(issubclass(kind, typed) for kind in kinds):
        raise TypeError(f"{what} holds numbers that have no dtype, such as decimals; pass a dtype")
    return converted(objects, what, dtype) if kinds else np.empty(0)
