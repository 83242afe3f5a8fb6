"""A table as a dict of tensors: which columns, from which library."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from .. import _C
from .._libraries import lazy
from .column_values import ColumnReader


def columns(
    table: Any,
    names: Iterable[Hashable] | None = None,
    *,
    null: complex | Mapping[Any, complex] | None = None,
    time_unit: str | None = None,
    device: torch.device | str | int | None = None,
) -> dict[Any, torch.Tensor]:
    """Convert a table to a dict of tensors, each column in its own dtype.

    A column is shared where `as_tensor` would share it. Decimals become float64. A column whose
    rows are lists or arrays of one shape, such as embeddings, gets more axes.

    Args:
        table: An Arrow table, record batch or stream of them, a pandas or polars frame, a NumPy
            array of records, or an xarray dataset.
        names: The columns to take, in this order. By default all, or a dataset's data variables.
        null: The value that nulls become, or a dict of such values by column. It must fit the
            dtype of each column that has nulls. It also replaces NaN where that stands for a
            missing value, in pandas and xarray.
        time_unit: "W", "D", "h", "m", "s", "ms", "us" or "ns". Dates, times and durations become
            int64 counts of it, rounded down. Dates count from 1970 in UTC.
        device: Where the tensors go. By default that is torch's default device.

    Raises:
        TypeError: `table` is no table, or a column holds text, records, or times without
            `time_unit`.
        ValueError: A column has nulls and no value for them, or ragged rows, or shares its name
            with another.
        KeyError: One of `names` is no column.
        OverflowError: A fill value does not fit its column's dtype, or a time does not fit int64.

    Example:
        >>> import pyarrow as pa
        >>> table = pa.table({"age": [31, None], "vector": [[0.5, 1], [2, 3]], "id": ["a", "b"]})
        >>> batch = tc.columns(table, ["age", "vector"], null=-1)
        >>> batch["age"], batch["vector"].shape
        (tensor([31, -1]), torch.Size([2, 2]))
    """
    reader = ColumnReader(table, null, time_unit, device)
    single = isinstance(names, str) or not isinstance(names, Iterable)
    wanted = None if names is None else [names] if single else list(names)
    if _is_instance(table, "pandas", "DataFrame"):
        return _from_pandas(table, wanted, reader)
    if _is_instance(table, "xarray", "Dataset"):
        return _from_xarray(table, wanted, reader)
    table = _narrowed(table, wanted) if wanted else table
    if _is_instance(table, "polars", "DataFrame") and lazy.polars_tables.holds_objects(table):
        return _from_polars_objects(table, wanted, reader)
    if hasattr(table, "__arrow_c_stream__") or hasattr(table, "__arrow_c_array__"):
        return _from_arrow(table, wanted, reader)
    if fields := getattr(getattr(table, "dtype", None), "names", None):
        return _from_records(table, list(fields), wanted, reader)
    _C.library_of(table)  # raises for a release that is too old to have Arrow's C interface
    raise TypeError(
        "columns() takes an Arrow table, a pandas or polars DataFrame, NumPy records or an xarray "
        f"Dataset, not {type(table).__name__}; {_way_out(table)}"
    )


def _way_out(data: object) -> str:
    if isinstance(data, Mapping):
        return "tc.tree.as_tensor() converts a dict of arrays"
    if _is_instance(data, "polars", "LazyFrame"):
        return "collect() it first"
    if _is_instance(data, "datasets", "Dataset"):
        return "with_format('arrow')[:] gives the table of a Hugging Face dataset"
    return "as_tensor() converts a single array"


def _is_instance(data: object, module: str, name: str) -> bool:
    """A library that has not been imported has no instances."""
    return isinstance(data, getattr(sys.modules.get(module), name, ()))


def _choose(table: object, every: list[Any], wanted: list[Any] | None) -> list[int]:
    """The numbers of the wanted columns, each once."""
    numbers = {name: number for number, name in enumerate(every)}
    chosen = numbers if wanted is None else dict.fromkeys(wanted)
    for name in chosen.keys() - numbers.keys():
        some = ", ".join(map(repr, every[:20])) + (", ..." if len(every) > 20 else "")
        raise KeyError(
            f"this {type(table).__name__} has no column {name!r}; it has {some or 'none'}"
        )
    if len(numbers) < len(every):
        for number, name in enumerate(every):
            if numbers[name] != number and name in chosen:
                raise ValueError(
                    f"this {type(table).__name__} has several columns named {name!r}; rename them, "
                    "or leave them out of names="
                )
    return [numbers[name] for name in chosen]


def _narrowed(table: Any, wanted: list[Any]) -> Any:
    """An export costs time for each column, and polars also merges the chunks of each."""
    if _is_instance(table, "polars", "DataFrame") and len(wanted) < table.width:
        return type(table)([table.to_series(i) for i in _choose(table, table.columns, wanted)])
    is_arrow = any(_is_instance(table, "pyarrow", name) for name in ("Table", "RecordBatch"))
    if is_arrow and len(wanted) < table.num_columns:
        numbers = [table.schema.get_field_index(n) if isinstance(n, str) else -1 for n in wanted]
        # A name that is missing or repeated gets its error from the whole table.
        return table if -1 in numbers else table.select(sorted(set(numbers)))
    return table


def _from_arrow(table: Any, wanted: list[Any] | None, reader: ColumnReader) -> dict[Any, Any]:
    def choose(every: list[str]) -> list[int]:
        return _choose(table, every, wanted)

    return _C.arrow_columns(table, reader.table, choose, reader.fill, reader.unit, reader.device)


def _arrow_column(table: Any, name: Hashable, reader: ColumnReader) -> torch.Tensor:
    """From an Arrow table of that one column. Arrow has only text for its name."""

    def fill(_: str, dtype: np.dtype[Any], count: int) -> Any:
        return reader.fill(name, dtype, count)

    found = _C.arrow_columns(table, reader.table, lambda _: [0], fill, reader.unit, reader.device)
    return found.popitem()[1]


def _pandas_column(array: Any, name: Hashable, reader: ColumnReader) -> torch.Tensor:
    """From an ndarray or an extension array."""
    pandas = lazy.pandas_tables
    fills = reader.null_for(name) is not None
    if type(array) is np.ndarray and array.dtype.kind in ("biu" if fills else "biufc"):
        return _C.as_tensor(pandas.read_only(array), None, reader.device)
    if pandas.is_arrow(array):
        table = lazy.pyarrow.table_of(array.__arrow_array__(), str(name))
        return _arrow_column(table, name, reader)
    if not (column := pandas.unpack(array)):
        raise reader.no_numbers(name, f"has the dtype {array.dtype}")
    values = column.values if column.fresh else pandas.read_only(column.values)
    return reader.convert(name, values, column.nulls, pandas.nan_is_null(array))


def _from_pandas(frame: Any, wanted: list[Any] | None, reader: ColumnReader) -> dict[Any, Any]:
    every = frame.columns.tolist()
    return {
        every[i]: _pandas_column(lazy.pandas_tables.column_array(frame, i), every[i], reader)
        for i in _choose(frame, every, wanted)
    }


def _from_xarray(dataset: Any, wanted: list[Any] | None, reader: ColumnReader) -> dict[Any, Any]:
    every, result = list(dataset.data_vars if wanted is None else dataset.variables), {}
    for number in _choose(dataset, every, wanted):
        name = every[number]
        array = dataset.variables[name].data
        if _is_instance(array, "pandas.api.extensions", "ExtensionArray"):
            result[name] = _pandas_column(array, name, reader)
        else:
            result[name] = reader.convert(name, array, None, nan_is_null=True)
    return result


def _from_records(
    table: Any, every: list[str], wanted: list[Any] | None, reader: ColumnReader
) -> dict[Any, Any]:
    if hasattr(type(table), "__cuda_array_interface__"):
        to_host = "copy_to_host" if hasattr(table, "copy_to_host") else "get"
        raise TypeError(
            f"columns() takes records on the host, but this {type(table).__name__} is on a device; "
            f"pass its {to_host}(), with device= for the tensors"
        )
    numbers = _choose(table, every, wanted)
    if _is_instance(table, "zarr", "Array"):  # zarr 3 cannot read one field
        table = table[...]
    return {every[i]: reader.convert(every[i], np.asanyarray(table[every[i]])) for i in numbers}


def _from_polars_objects(
    frame: Any, wanted: list[Any] | None, reader: ColumnReader
) -> dict[Any, Any]:
    result = {}
    for number in _choose(frame, frame.columns, wanted):
        series = frame.to_series(number)
        if lazy.polars_tables.holds_objects(series):
            result[series.name] = reader.convert(series.name, series.to_numpy())
        else:
            result[series.name] = _arrow_column(series.to_frame(), series.name, reader)
    return result
