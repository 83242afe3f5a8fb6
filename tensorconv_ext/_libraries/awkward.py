"""Awkward's arrays of lists. pad() takes their rows packed, since indexing is slow."""

from __future__ import annotations

from typing import Any

import awkward as ak
import numpy as np

from .records import Library, PackedRows


def _holds_text(array: Any) -> bool:
    """Whether the values, under any lists and options, are strings or bytes."""
    kind = array.type.content
    while kind.parameter("__array__") not in ("string", "bytestring"):
        if not hasattr(kind, "content"):
            return False
        kind = kind.content
    return True


def _rows(array: Any) -> object:
    """PackedRows for a host array of lists of numbers. Any other array comes back as it is."""
    if array.ndim < 2 or ak.backend(array) != "cpu" or array.fields:
        return array
    lengths, items = ak.num(array, axis=1), ak.flatten(array, axis=1)
    try:
        values = ak.to_numpy(items)
    except (TypeError, ValueError):  # they are ragged themselves, and the rows' errors say where
        return array
    lengths = ak.to_numpy(lengths)
    nulls = sum(np.count_nonzero(getattr(each, "mask", False)) for each in (lengths, values))
    if nulls:
        raise ValueError(
            f"this Awkward array has {nulls} null(s), which a tensor cannot express; replace them "
            "with ak.fill_none(), or leave them out with ak.drop_none()"
        )
    if values.dtype.kind not in "biufc":
        return array
    return PackedRows(np.asarray(values), np.asarray(lengths, np.int64))


LIBRARY = Library(tabular=True, rows=_rows, has_no_numbers=_holds_text)
