"""pandas series, frames, indexes and arrays, by position. pyarrow is not needed."""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import torch

from .. import _C
from . import Adapted

PROTOCOL = "pandas"


def _read_only(array: npt.NDArray[Any]) -> npt.NDArray[Any]:
    """pandas shares one array between objects until one of them is written to."""
    view = array.view()
    view.flags.writeable = False
    return view


def _refuse_missing(count: int, what: str) -> None:
    if count:
        raise ValueError(
            f"{what} has {count} null(s), which a tensor cannot express; fill them first with "
            "fillna(value)"
        )


def _values(column: Any, what: str) -> tuple[npt.NDArray[Any], bool]:
    """The column's values, and whether they had to be copied. NaN is a value, not a null."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) or isinstance(column, pd.arrays.NumpyExtensionArray):
        values, copied = np.asarray(column), False
        if values.dtype == object:
            _refuse_missing(sum(item is None or item is pd.NA for item in values), what)
    elif isinstance(dtype, pd.SparseDtype):
        values, copied = np.asarray(column), True
    elif dtype.kind in "biufc" or isinstance(dtype, pd.CategoricalDtype):
        _refuse_missing(int(column.isna().sum()), what)
        values = np.asarray(column.to_numpy(getattr(dtype, "numpy_dtype", None)))
        copied = values.flags.owndata and isinstance(dtype, pd.CategoricalDtype)
    else:
        values, copied = np.empty(0, "V1"), False
    if values.dtype.kind not in "biufcO" or any(isinstance(item, str) for item in values[:1]):
        raise TypeError(f"{what} has the dtype {dtype}; cast it to numbers, or leave it out")
    return values, copied


def _from_frame(frame: Any, dtype: torch.dtype | None) -> Adapted:
    columns = []
    for name, column in frame.items():
        what = f"column {name!r} of this DataFrame"
        values = _values(column, what)[0]
        if values.dtype == object:
            values = np.array(values.tolist()) if np.isscalar(next(iter(values), 0)) else values
        if values.dtype.kind not in "biufc":
            raise TypeError(f"{what} holds objects that are no numbers; cast it, or leave it out")
        columns.append(values)
    if len(set(frame.dtypes)) == 1 and frame.dtypes.iloc[0] == columns[0].dtype:
        # One block of one dtype comes out as a view.
        whole = frame.to_numpy()
        return Adapted(PROTOCOL, _read_only(whole), not np.may_share_memory(whole, columns[0]))
    if not columns:
        return Adapted(PROTOCOL, np.empty(frame.shape))
    # NumPy's promotion keeps more than torch's: int64 and float32 make float64.
    common = dtype or getattr(torch, np.result_type(*{column.dtype for column in columns}).name)
    return Adapted(PROTOCOL, _C.stack(columns, 1, dtype=common, device="cpu"), copied=True)


def adapt(data: Any, dtype: torch.dtype | None, skip_values: bool) -> Adapted:
    try:
        if isinstance(data, pd.DataFrame):
            return _from_frame(data, dtype)
        if isinstance(data.dtype, pd.ArrowDtype):
            return Adapted(PROTOCOL, getattr(data, "array", data).__arrow_array__())
        values, copied = _values(data, f"this {type(data).__name__}")
    except (TypeError, ValueError) as error:
        return Adapted(PROTOCOL, refusal=error)
    return Adapted(PROTOCOL, _read_only(values), copied)
