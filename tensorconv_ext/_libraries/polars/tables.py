"""polars' series and frames. Arrow carries all their values but Python objects."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import polars as pl
import torch

from ... import _C
from .. import frames
from ..records import Adapted, Library, Table
from . import _compat

PROTOCOL = "polars"
_NUMBERS = {
    f"{dtype.kind}{8 * dtype.itemsize}": dtype
    for dtype in map(np.dtype, "i1 i2 i4 i8 u1 u2 u4 u8 f4 f8".split())
}
_DTYPES = {dtype.name: dtype for dtype in _NUMBERS.values()}
_MANY_CHUNKS = 4
# polars joins short columns faster than it exports them. For a large frame it would use its
# threads, which hang in a forked process such as a DataLoader's worker. Only from version 2 on is
# it known not to use them for a small one.
_SHORT_COLUMN = 160
_MOST_JOINED = 1 << 19 if int(pl.__version__.partition(".")[0]) >= 2 else 0


def holds_objects(data: Any) -> bool:
    if isinstance(data, pl.Series):
        return type(data.dtype) is pl.Object
    return "object" in _compat.dtype_names(data)


def objects_as_array(data: Any) -> Any:
    """For pad(). Anything but one column of objects comes back as it is."""
    if not holds_objects(data) or (isinstance(data, pl.DataFrame) and data.width != 1):
        return data
    series = data if isinstance(data, pl.Series) else data.to_series()
    return _objects(series, f"this {type(data).__name__}")


def _objects(series: Any, what: str) -> frames.Array:
    objects: frames.Array = series.to_numpy()
    if count := series.null_count():
        nulls = np.array([item is None for item in objects])
        if frames.holds_arrays(objects[~nulls]):
            raise frames.has_null_rows(what, nulls, "drop_nulls")
        raise frames.has_nulls(what, count, "fill_null")
    return objects


@functools.lru_cache(16)
def _row_type(names: str) -> tuple[np.dtype[Any], int, bool] | None:
    """For plain numbers: their common dtype, a row's bytes, and whether integers become floats."""
    if not all(name in _NUMBERS for name in names.split(",")):
        return None
    dtypes = [_NUMBERS[name] for name in names.split(",")]
    common = np.result_type(*set(dtypes))
    rounds = common.kind == "f" and any(dtype.kind != "f" for dtype in dtypes)
    return common, sum(dtype.itemsize for dtype in dtypes), rounds


def _join_short(frame: Any, rows: int, names: list[str], dtype: torch.dtype | None) -> Any:
    """None unless polars' own join gives what ours would."""
    if (row := _row_type(",".join(names))) is None:
        return None
    common, row_bytes, rounds = row
    # The size counts the bitmaps of nulls, which the join would turn into NaN.
    if frame.estimated_size() != rows * row_bytes or (rounds and not frames.may_join(dtype)):
        return None
    joined = frame.to_numpy(order="c", writable=True)
    return None if joined.dtype != common or (rounds and _C.may_have_rounded(joined)) else joined


def _replaced(frame: Any, columns: dict[int, frames.Array]) -> Any:
    return pl.DataFrame(
        [pl.Series(s.name, columns[i]) if i in columns else s for i, s in enumerate(frame)]
    )


def _with_objects(frame: Any, dtype: torch.dtype | None) -> Adapted:
    """Column by column, since polars' own join would turn nulls into NaN."""
    groups, tensors = [], {}
    for number, series in enumerate(frame):
        what = frames.describe(series.name)
        if holds_objects(series):
            values = _objects(series, what)
        else:
            values = frames.converted(series, what, dtype)
        if frames.holds_arrays(values):
            if frame.width == 1:
                return Adapted(PROTOCOL, series)
            raise frames.beside_others(series.name)
        column = (
            frames.from_objects(values, series.name, dtype) if values.dtype == object else values
        )
        if isinstance(column, torch.Tensor):
            tensors[number] = column
        else:
            groups.append((column[None], np.array([number])))
    if tensors:
        return frames.with_tensors(PROTOCOL, tensors, functools.partial(_replaced, frame), dtype)
    return Adapted(PROTOCOL, table=Table(frame.shape, groups))


def _from_series(series: Any) -> Adapted | None:
    kind, chunks = type(series.dtype), series.n_chunks()
    if kind is pl.Object:
        return Adapted(PROTOCOL, _objects(series, "this Series"), True)
    if chunks < _MANY_CHUNKS or len(series) > chunks * frames.SHORT_CHUNK or series.null_count():
        return None
    if (dtype := _DTYPES.get(kind.__name__.lower())) is None:
        return None
    return Adapted(PROTOCOL, None, False, None, frames.joined_lazily(series, dtype))


def adapt(data: Any, dtype: torch.dtype | None) -> Adapted | None:
    try:
        if not isinstance(data, pl.DataFrame):
            return _from_series(data)
        names, rows = _compat.dtype_names(data), data.height
        short = rows <= _SHORT_COLUMN and 0 < rows * len(names) <= _MOST_JOINED
        if short and (joined := _join_short(data, rows, names, dtype)) is not None:
            return Adapted(PROTOCOL, joined, True)
        return _with_objects(data, dtype) if "object" in names else None
    except (TypeError, ValueError, OverflowError) as error:
        return Adapted(PROTOCOL, refusal=error)


def _holds_text(data: Any) -> bool:
    kind: Any = getattr(data, "dtype", None)  # a frame has none
    while hasattr(kind, "inner"):
        kind = kind.inner
    return kind in (pl.String, pl.Binary, pl.Categorical, pl.Enum)


# A missing attribute takes polars microseconds to report.
LIBRARY = Library(
    adapt,
    tabular=True,
    has_no_numbers=_holds_text,
    rows=objects_as_array,
    skipped_protocols=("__cuda_array_interface__", "__array_interface__", "__arrow_c_array__"),
)
