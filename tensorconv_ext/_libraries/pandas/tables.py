"""pandas series, frames, indexes and arrays, by position. pyarrow is not needed."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import pandas as pd
import torch

from ... import _C
from ..._batches.text import are_text_rows
from .. import frames
from ..records import Adapted, Library, Table
from . import _compat

PROTOCOL = "pandas"
column_array = _compat.column_array
_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
# NumpyExtensionArray, which had another name before pandas 2.1.
_WRAPPED = type(pd.Series([0]).array)
_LABELLED = (pd.Series, pd.Index)
_SMALL_BLOCK, _SHORTEST_COLUMN = 1 << 13, 16
_NULL_TYPES = frozenset(map(type, (None, pd.NA, pd.NaT)))


class Column(NamedTuple):
    values: npt.NDArray[Any]  # of any dtype. What lies under a null means nothing.
    nulls: npt.NDArray[np.bool_] | None = None
    fresh: bool = False  # the values were made for this call


def read_only(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """pandas shares one array between objects until one of them is written to."""
    view = array.view()
    view.setflags(write=False)
    return view


def unpack(array: Any) -> Column | None:
    """An ndarray or extension array in NumPy's terms, if it has any. NaN is a value here."""
    if isinstance(array, _NULLABLE):
        return Column(*_compat.values_and_nulls(array))
    dtype = array.dtype
    if isinstance(dtype, pd.StringDtype | pd.IntervalDtype | pd.PeriodDtype):
        return None
    if isinstance(array, np.ndarray | _WRAPPED):
        values = np.asarray(array)
        if values.dtype != object or _NULL_TYPES.isdisjoint(map(type, values)):
            return Column(values)
        return Column(values, np.array([type(item) in _NULL_TYPES for item in values]))
    if isinstance(dtype, pd.CategoricalDtype):
        return _unpack_categories(array)
    if isinstance(dtype, pd.SparseDtype):
        return _unpack_sparse(array)
    if isinstance(array, pd.arrays.DatetimeArray | pd.arrays.TimedeltaArray):
        unit = getattr(array, "unit", "ns")  # the only one before pandas 2
        return Column(np.asarray(array, f"{dtype.kind}8[{unit}]"))
    if dtype.kind in "biufc":
        nulls = np.asarray(array.isna())
        plain = array.fillna(dtype.type(0)) if nulls.any() else array
        return Column(np.asarray(plain.to_numpy(getattr(dtype, "numpy_dtype", None))), nulls)
    # The tensor columns of Ray and Hugging Face have an array in each row.
    values = np.asarray(array)
    if values.ndim > 1:
        return Column(values)
    return unpack(values) if any(isinstance(item, np.ndarray) for item in values) else None


def nan_is_null(array: Any) -> bool:
    """Whether it writes a missing value as NaN, as read_csv does for an empty cell."""
    return not isinstance(array, _NULLABLE)


def _unpack_sparse(array: Any) -> Column | None:
    """pandas' own way takes a dtype that holds the type of the fill value too."""
    stored, fill = array.sp_values, array.fill_value
    if stored.dtype.kind not in "biufc":
        return unpack(np.asarray(array))
    places = array.sp_index.to_int_index().indices
    if len(places) == len(array):
        return Column(stored.copy(), fresh=True)
    is_null = pd.isna(fill) and (stored.dtype.kind in "biu" or type(fill) in _NULL_TYPES)
    if not is_null and stored.dtype.kind in "biu" and np.array(fill).astype(stored.dtype) != fill:
        return Column(np.asarray(array), fresh=True)  # before pandas 3, the fill need not fit
    values = np.full(len(array), 0 if is_null else fill, stored.dtype)
    values[places] = stored
    if not is_null:
        return Column(values, fresh=True)
    nulls = np.ones(len(array), bool)
    nulls[places] = False
    return Column(values, nulls, True)


def _unpack_categories(array: Any) -> Column | None:
    codes, categories = array.codes, unpack(_compat.array_of(array.categories))
    if len(array.categories) == 0:
        dtype = categories.values.dtype if categories else np.dtype(object)
        return Column(np.zeros(len(codes), float if dtype.kind == "O" else dtype), codes < 0, True)
    return categories and Column(categories.values.take(codes), codes < 0, True)


def _refuse_null_rows(values: frames.Array, what: str) -> None:
    """Among lists or arrays, NaN too stands for a missing row."""
    if len(values) == 0 or (isinstance(values[0], int | float) and values[0] == values[0]):
        return
    nulls = pd.isna(values)
    if nulls.any() and frames.holds_arrays(values[~nulls]):
        raise frames.has_null_rows(what, nulls, "dropna")


def _values(array: Any, what: str) -> tuple[npt.NDArray[Any], bool]:
    """Numbers or objects, and whether they were made for this call."""
    column = unpack(array)
    if column and column.values.dtype == object and column.values.ndim == 1:
        _refuse_null_rows(column.values, what)
    if column and column.nulls is not None and column.nulls.any():
        raise frames.has_nulls(what, int(np.count_nonzero(column.nulls)), "fillna")
    if not column or column.values.dtype.kind not in "biufcO" or _is_text(column.values):
        table = "use" if what.endswith("DataFrame") else "put it in a table for"
        times = f", {table} columns() with time_unit=" if array.dtype.kind in "mM" else ""
        raise TypeError(
            f"{what} has the dtype {array.dtype}; cast it to numbers{times}, or leave it out"
        )
    return column.values, column.fresh


def _is_text(values: npt.NDArray[Any]) -> bool:
    return values.dtype == object and values.size > 0 and isinstance(values.flat[0], str | bytes)


def is_arrow(array: Any) -> bool:
    return isinstance(array.dtype, pd.ArrowDtype)


def column_of(data: Any) -> Any:
    """For pad(): the array of a Series or of a frame's only column, and Arrow's if it has one."""
    what = f"this {type(data).__name__}"
    if isinstance(data, pd.DataFrame) and data.shape[1] == 1 and data.dtypes.iloc[0].kind == "O":
        data = data.iloc[:, 0]
    if not isinstance(data, pd.Series | pd.arrays.ArrowExtensionArray):
        return data
    array = getattr(data, "array", data)
    if not is_arrow(array):
        values = _values(array, what)[0]
        return values if values.dtype == object else array
    column = array.__arrow_array__()
    if column.null_count and array.dtype.type is list:
        raise frames.has_null_rows(what, array.isna(), "dropna")
    return column


def _frame_column(
    array: Any, name: object, dtype: torch.dtype | None
) -> frames.Array | torch.Tensor:
    """A column as an ndarray of numbers, or as a tensor. One of arrays has more axes."""
    what = frames.describe(name)
    if is_arrow(array) and array.dtype.kind not in "biuf":
        return frames.converted(array.__arrow_array__(), what, dtype)
    values = _values(array, what)[0]
    if values.dtype == object and not frames.holds_arrays(values):
        return frames.from_objects(values, name, dtype)
    return values


def _replaced(frame: Any, columns: dict[int, frames.Array]) -> Any:
    frame = frame.copy(deep=False)
    for number, values in columns.items():
        frame.isetitem(number, values)
    return frame


def _from_frame(frame: Any, dtype: torch.dtype | None) -> Adapted:
    groups, tensors = [], {}
    for block, places in _compat.blocks(frame):
        if type(block) is np.ndarray and block.dtype.kind in "biufc":
            groups.append((block, places))
            continue
        for i, place in enumerate(places.tolist()):
            array, name = _compat.column_array(frame, place), frame.columns[place]
            values = _frame_column(array, name, dtype)
            if isinstance(values, torch.Tensor):
                tensors[place] = values
                continue
            if frames.holds_arrays(values):
                if frame.shape[1] == 1:
                    return _from_array(array, frame)
                raise frames.beside_others(name)
            groups.append((values[None], places[i : i + 1]))
    if tensors:
        return frames.with_tensors(PROTOCOL, tensors, functools.partial(_replaced, frame), dtype)
    return Adapted(PROTOCOL, None, False, Table(frame.shape, groups))


def _from_array(array: Any, owner: Any) -> Adapted:
    if is_arrow(array):
        return Adapted(PROTOCOL, array.__arrow_array__())
    values, fresh = _values(array, f"this {type(owner).__name__}")
    return Adapted(PROTOCOL, values if fresh else read_only(values), fresh)


def _casts_long_columns(block: npt.NDArray[Any], dtype: torch.dtype) -> bool:
    """The join of a table's columns is tuned for that, but takes a few microseconds to set up."""
    return (
        block.size > _SMALL_BLOCK
        and block.shape[1] >= _SHORTEST_COLUMN
        and block.strides[1] == block.itemsize
        and _C.as_tensor(block[:0], None, "cpu").dtype != dtype
    )


def adapt(data: Any, dtype: torch.dtype | None) -> Adapted:
    is_frame = isinstance(data, pd.DataFrame)
    if is_frame:
        array = _compat.only_block(data)
    else:
        array = _compat.array_of(data) if isinstance(data, _LABELLED) else data
    if type(array) is np.ndarray and array.dtype.kind in "biufc":
        view = array.T  # a new view, also of one axis
        view.setflags(write=False)
        if dtype is None or not is_frame or not _casts_long_columns(array, dtype):
            return Adapted(PROTOCOL, view)
    try:
        return _from_frame(data, dtype) if is_frame else _from_array(array, data)
    except (TypeError, ValueError, OverflowError) as error:
        return Adapted(PROTOCOL, refusal=error)


def _holds_text(data: Any) -> bool:
    if isinstance(data, pd.DataFrame):
        return False
    if is_arrow(data):
        return frames.is_arrow_text(data.dtype.pyarrow_dtype)
    values = getattr(data.dtype, "categories", data)
    found = pd.api.types.infer_dtype(values)
    return found in ("string", "bytes") or (found == "mixed" and are_text_rows(values))


LIBRARY = Library(adapt, tabular=True, rows=column_of, has_no_numbers=_holds_text)
