"""Arrays of text and other arrays without numbers, which a tree leaves alone as it does strings."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _C
from .._libraries import awkward
from .containers import open_for_tensors

TEXT = (str, bytes, os.PathLike)
_ARROW_TEXT = (
    *("string", "large_string", "string_view"),
    *("binary", "large_binary", "binary_view", "fixed_size_binary"),
)
_COLUMN_LIBRARIES = ("pandas", "polars", "pyarrow", "awkward")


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


def _find_text(
    items: Iterable[Any], seen: dict[int, Any], repeats: list[Any], depth: int
) -> bool | None:
    """True for text, None for no values at all, and False as soon as anything else turns up.

    `seen` has the lists that are done, and `repeats` gets the inner ones that are met again.
    """
    found = None
    for item in items:
        inner: bool | None
        if isinstance(item, TEXT):
            inner = depth > 0  # a string is no row
        elif is_missing(item):
            continue
        elif id(item) in seen:
            if depth > 1:
                repeats.append(item)
            continue
        elif isinstance(item, np.ndarray) and item.dtype.kind != "O":
            inner = item.dtype.kind in "UST" or (False if item.size else None)
        elif isinstance(item, list | tuple | np.ndarray):
            inside = item.flat if isinstance(item, np.ndarray) else item
            inner = depth < _C.max_depth and _find_text(inside, seen, repeats, depth + 1)
            seen[id(item)] = item
        elif type(item).__module__.partition(".")[0] in _COLUMN_LIBRARIES:
            is_empty = hasattr(item, "__len__") and len(item) == 0
            inner = holds_text(item) or (None if is_empty else False)
        else:
            return False
        if inner is False:
            return False
        found = found or inner
    return found


def are_text_rows(rows: Iterable[Any]) -> bool:
    """Whether they are lists or arrays, to any depth, with text and otherwise only gaps."""
    repeats: list[Any] = []
    found = _find_text(rows, {}, repeats, 0)
    if found and repeats:  # whoever walks the batch next visits a list as often as it is held
        _C.check_tree_fits(repeats, open_for_tensors, True)
    return bool(found)


def holds_text(column: Any) -> bool:
    """Whether it is one column, or one value, of text."""
    library = type(column).__module__.partition(".")[0]
    if library == "pyarrow":
        return hasattr(column, "type") and _is_arrow_text(column.type)
    if awkward.is_array(column):
        return awkward.holds_text(column)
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
    return are_text_rows([np.asarray(column)])


def has_no_numbers(leaf: Any) -> bool:
    """Whether it is text, an HDF5 dataset of references or without values, or JAX's random key."""
    library = type(leaf).__module__.partition(".")[0]
    if library == "h5py" and hasattr(leaf, "id"):
        is_ragged = isinstance((leaf.dtype.metadata or {}).get("vlen"), np.dtype)
        return leaf.shape is None or (leaf.dtype.kind in "OST" and not is_ragged)
    if library in ("jax", "jaxlib") and hasattr(leaf, "dtype"):
        return str(leaf.dtype).startswith("key<")
    return holds_text(leaf)
