"""Arrays of text and other arrays without numbers, which a tree leaves alone as it does strings."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from .. import _C
from .containers import open_for_tensors

TEXT = (str, bytes, os.PathLike)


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
        elif (library := _C.library_of(item)).tabular and library.has_no_numbers:
            is_empty = hasattr(item, "__len__") and len(item) == 0
            inner = library.has_no_numbers(item) or (None if is_empty else False)
        else:
            return False
        if inner is False:
            return False
        found = found or inner
    return found


def are_text_rows(rows: Iterable[Any]) -> bool:
    """Whether the rows are lists or arrays, to any depth, with text and otherwise only gaps."""
    repeats: list[Any] = []
    found = _find_text(rows, {}, repeats, 0)
    if found and repeats:  # whoever walks the batch next visits a list as often as it is held
        _C.check_tree_fits(repeats, open_for_tensors, True)
    return bool(found)


def has_no_numbers(leaf: Any) -> bool:
    """Whether the leaf is a column or a value of text, or has no numbers by its library's word."""
    if ask_library := _C.library_of(leaf).has_no_numbers:
        return ask_library(leaf)
    kind = getattr(getattr(leaf, "dtype", None), "kind", None)
    return are_text_rows([np.asarray(leaf)]) if kind == "O" else kind in ("U", "S", "T")
