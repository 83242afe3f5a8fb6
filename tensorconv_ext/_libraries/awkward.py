"""Awkward's arrays of lists. Indexing one costs far more than copying its row."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import numpy.typing as npt

from .records import Library


def is_array(value: object) -> bool:
    library = sys.modules.get("awkward")
    return library is not None and isinstance(value, getattr(library, "Array", ()))


def holds_text(array: Any) -> bool:
    """Whether its values, under any lists and options, are strings or bytes."""
    kind = array.type.content
    while kind.parameter("__array__") not in ("string", "bytestring"):
        if not hasattr(kind, "content"):
            return False
        kind = kind.content
    return True


def values_and_lengths(array: Any) -> tuple[npt.NDArray[Any], npt.NDArray[np.int64]] | None:
    """The items of all rows along one axis. None unless it is a host array of lists of numbers."""
    ak = sys.modules["awkward"]
    if array.ndim < 2 or ak.backend(array) != "cpu" or array.fields:
        return None
    lengths, items = ak.num(array, axis=1), ak.flatten(array, axis=1)
    try:
        values = ak.to_numpy(items)
    except (TypeError, ValueError):  # they are ragged themselves, and the rows' errors say where
        return None
    lengths = ak.to_numpy(lengths)
    nulls = sum(np.count_nonzero(getattr(each, "mask", False)) for each in (lengths, values))
    if nulls:
        raise ValueError(
            f"this Awkward array has {nulls} null(s), which a tensor cannot express; replace them "
            "with ak.fill_none(), or leave them out with ak.drop_none()"
        )
    if values.dtype.kind not in "biufc":
        return None
    return np.asarray(values), np.asarray(lengths, np.int64)


LIBRARY = Library(tabular=True)
