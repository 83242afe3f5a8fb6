"""The lazy columns of Hugging Face's datasets, for which each access is a query."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import datasets
import numpy as np
import pyarrow as pa
import torch

from .. import _C
from . import frames, sequences
from .records import Adapted, Library

_FEW_ROWS = 64  # more are read block by block


def _gives_doubles(column: Any) -> bool:
    """Whether the column may give Python floats that have more digits than float32 holds."""
    dataset = column.source
    while isinstance(dataset, datasets.Column):
        dataset = dataset.source
    kind = datasets.Features({"column": column.features}).type[0].type
    while inner := getattr(kind, "storage_type", None) or getattr(kind, "value_type", None):
        kind = inner
    if pa.types.is_floating(kind):
        return bool(kind == pa.float64())
    # A transform may make floats of any feature.
    return bool(pa.types.is_decimal(kind) or dataset.format["type"] == "custom")


def _as_objects(rows: Any) -> Any:
    """The floats of an object array are doubles, where those of a list have the default dtype."""
    return np.fromiter(rows, object, len(rows)) if type(rows) is list and rows else rows


def _rows(column: Any) -> Any:
    return _as_objects(column[:]) if _gives_doubles(column) else column[:]


def adapt(column: Any, dtype: torch.dtype | None) -> Adapted | None:
    rows = column[:] if len(column) <= _FEW_ROWS else None
    if type(rows) is not list:
        return None
    return Adapted("sequence", _as_objects(rows) if _gives_doubles(column) else rows)


def _blocks(column: Any) -> Iterable[object] | None:
    if not _gives_doubles(column):
        return sequences.blocks(column)
    step = max(sequences.BLOCK_ELEMENTS // max(_C.shape_of(column[0]).numel(), 1), 1)
    return (_as_objects(column[start : start + step]) for start in range(0, len(column), step))


def _holds_text(column: Any) -> bool:
    feature = column.features
    while hasattr(feature, "feature"):  # of a list
        feature = feature.feature
    return frames.is_arrow_text(getattr(feature, "dtype", None))


LIBRARY = Library(
    adapt, blocks=_blocks, rows=_rows, has_no_numbers=_holds_text, runs_user_code=True
)
DATASET = Library(
    table_advice="with_format('arrow')[:] gives the table of a Hugging Face dataset",
    runs_user_code=True,
)
