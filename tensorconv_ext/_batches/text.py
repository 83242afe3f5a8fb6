"""Arrays of text and other arrays without numbers, which a tree leaves alone as it does strings."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

TEXT = (str, bytes, os.PathLike)
_ARROW_TEXT = (
    *("string", "large_string", "string_view"),
    *("binary", "large_binary", "binary_view", "fixed_size_binary"),
)
_COLUMN_LIBRARIES = ("pandas", "polars", "pyarrow")


def _is_arrow_text(kind: Any) -> bool:
    while hasattr(kind, "value_type"):  # of a list, a dictionary or a run
        kind = kind.value_type
    return str(kind).partition("[")[0] in _ARROW_TEXT


def _is_polars_text(kind: Any) -> bool:
    polars = sys.modules["polars"]
    while hasattr(kind, "inner"):
        kind = kind.inner
    return kind in (polars.String, polars.Binary, polars.Categorical, polars.Enum)


def _is_pandas_text(column: Any) -> bool:
    if hasattr(column.dtype, "pyarrow_dtype"):
        return _is_arrow_text(column.dtype.pyarrow_dtype)
    values = getattr(column.dtype, "categories", column)
    found = sys.modules["pandas"].api.types.infer_dtype(values)
    return found in ("string", "bytes") or (found == "mixed" and are_text_rows(values))


def _is_text_feature(feature: Any) -> bool:
    while hasattr(feature, "feature"):  # of a list
        feature = feature.feature
    return getattr(feature, "dtype", None) in _ARROW_TEXT


def is_missing(item: object) -> bool:
    """Beside text, pandas and xarray write NaN for None."""
    return item is None or (isinstance(item, float) and item != item)


def are_text_rows(rows: Iterable[Any]) -> bool:
    """Whether each is a list or an array of strings or paths, or None, and some have any."""
    found = False
    for row in rows:
        if isinstance(row, np.ndarray):
            if row.size and row.dtype.kind not in "OUST":
                return False
            found = found or row.dtype.kind in "UST"
            row = row.ravel()
        if isinstance(row, list | tuple | np.ndarray):
            if not all(isinstance(item, TEXT) for item in row):
                return False
            found = found or len(row) > 0
        elif row is not None:
            if type(row).__module__.partition(".")[0] not in _COLUMN_LIBRARIES:
                return False
            if not holds_text(row) and (not hasattr(row, "__len__") or len(row)):
                return False
            found = found or holds_text(row)
    return found


def holds_text(column: Any) -> bool:
    """Whether it is one column, or one value, of text."""
    library = type(column).__module__.partition(".")[0]
    if library == "pyarrow":
        return hasattr(column, "type") and _is_arrow_text(column.type)
    if library == "datasets":
        return _is_text_feature(getattr(column, "features", None))
    dtype = getattr(column, "dtype", None)
    if library == "polars":
        return dtype is not None and _is_polars_text(dtype)
    if library == "pandas":
        return not hasattr(column, "columns") and _is_pandas_text(column)
    kind = getattr(dtype, "kind", None)
    if kind != "O":
        return kind in ("U", "S", "T")
    items = (item for item in np.asarray(column).flat if not is_missing(item))
    return isinstance(next(items, None), TEXT) and all(isinstance(item, TEXT) for item in items)


def has_no_numbers(leaf: Any) -> bool:
    """Whether it is text, an HDF5 dataset of references or without values, or JAX's random key."""
    library = type(leaf).__module__.partition(".")[0]
    if library == "h5py" and hasattr(leaf, "id"):
        is_ragged = isinstance((leaf.dtype.metadata or {}).get("vlen"), np.dtype)
        return leaf.shape is None or (leaf.dtype.kind in "OST" and not is_ragged)
    if library in ("jax", "jaxlib") and hasattr(leaf, "dtype"):
        return str(leaf.dtype).startswith("key<")
    return holds_text(leaf)
