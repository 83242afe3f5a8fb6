"""An error about a column gives the true cause, and a way out that works."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import tensorconv_ext as tc


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.pad, tc.stack])
@pytest.mark.parametrize("dtype", [None, torch.int64, torch.bool])
@pytest.mark.parametrize(
    "data",
    [
        pd.Series([b"12", b"34"]).values,
        pd.DataFrame({"a": [b"12"], "b": [b"34"]}).values,
        pd.Series([[b"12"], [b"34"]]),
        pd.Series([[1, 2], b"34"]),
        pl.Series([b"12", b"34"], dtype=pl.Object),
    ],
)
def test_bytes_among_objects_are_text(convert, dtype, data):
    with pytest.raises(TypeError, match="bytes"):
        convert(data, dtype=dtype)


def test_bytes_in_an_object_array_without_axes_are_text():
    with pytest.raises(TypeError, match="bytes"):
        tc.as_tensor(np.array(b"12", object))


@pytest.mark.parametrize(
    "data",
    [
        *(pd.Series([[1, 2], null, [3]]) for null in (None, np.nan, pd.NA)),
        pd.DataFrame({"a": [[1, 2], None, [3]]}),
        pd.Series([[1, 2], None, [3]], dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        pl.Series([[1, 2], None, [3]], dtype=pl.Object),
    ],
)
def test_pad_reports_a_null_row(data):
    method = "drop_nulls" if isinstance(data, pl.Series) else "dropna"
    with pytest.raises(
        ValueError, match=rf"this {type(data).__name__} has 1 null.*row 1.*{method}"
    ):
        tc.pad(data)
    assert tc.pad(getattr(data, method)())[0].tolist() == [[1, 2], [3, 0]]


@pytest.mark.parametrize("null", [None, np.nan])
def test_as_tensor_reports_a_null_row(null):
    with pytest.raises(ValueError, match="this Series has 1 null.*row 0.*dropna"):
        tc.as_tensor(pd.Series([null, [1, 2]]))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_pad_names_the_series_that_it_was_given(dtype):
    with pytest.raises(TypeError, match="this Series has the dtype"):
        tc.pad(pd.Series(["a"], dtype=dtype))


def test_hashes_are_to_be_cast_to_uint64():
    hashes = [2**64 - 1, 1]
    frame = pd.DataFrame({"h": pd.Series(hashes, dtype=object)})
    for table in (
        frame,
        frame.map(Decimal),
        pa.table({"h": pa.array(hashes, pa.decimal128(20))}),
        pl.DataFrame({"h": pl.Series(hashes, dtype=pl.Int128)}),
    ):
        with pytest.raises((OverflowError, ValueError), match="cast .* uint64"):
            tc.columns(table)
    assert tc.columns(frame.astype("uint64"))["h"].tolist() == hashes
    with pytest.raises(OverflowError, match="cast the column to UInt64"):
        tc.columns(pd.DataFrame({"h": pd.Series([*hashes, None], dtype=object)}), null=0)
    with pytest.raises(OverflowError, match="cast the column to floats"):
        tc.columns(frame * 2)


@pytest.mark.parametrize("make", [pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("join", [tc.stack, tc.pad, tc.as_tensor])
def test_columns_is_not_advised_without_a_table(make, join):
    with pytest.raises(ValueError, match="would round; keep the integers apart.*pass dtype"):
        join([make([2**60 + 1]), make([0.5])])
    with pytest.raises(TypeError, match="put it in a table"):
        join([make(np.array([1], "M8[ms]"))])


def encoded(indices, entries):
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int8()), entries)


@pytest.mark.parametrize("kind", [pa.list_, pa.large_list, pa.list_view])
@pytest.mark.parametrize("unused", [[[3]], [None, [3]], [[None]], [[], [None, 4, 5]]])
def test_entries_of_a_dictionary_that_no_row_uses_do_no_harm(kind, unused):
    entries = pa.array([*unused, [1, 2], *unused, [5, 6], *unused], kind(pa.int64()))
    first, second = len(unused), 2 * len(unused) + 1
    column, rows = encoded([second, first, second], entries), [[5, 6], [1, 2], [5, 6]]
    for data in (column, pa.chunked_array([column[:1], column[1:1], column[1:]])):
        assert tc.as_tensor(data).tolist() == tc.pad(data)[0].tolist() == rows
        assert tc.as_tensor(data, torch.int8).tolist() == rows
        assert tc.columns(pa.table({"a": data}))["a"].tolist() == rows
    gaps = pa.chunked_array([encoded([None], entries), encoded([first, None], entries)])
    assert tc.columns(pa.table({"a": gaps}), null=0)["a"].tolist() == [[0, 0], [1, 2], [0, 0]]


def test_nulls_of_a_ragged_dictionary_count_where_rows_use_them():
    column = encoded([0, 2, 3, 0], pa.array([[1, None], [7], None, [3, 4]]))
    with pytest.raises(ValueError, match="has 3 null"):
        tc.as_tensor(column)
    filled = tc.columns(pa.table({"a": column}), null=0)["a"]
    assert filled.tolist() == [[1, 0], [0, 0], [3, 4], [1, 0]]


@pytest.mark.parametrize(
    "column",
    [
        encoded([2, 2, 1], pa.array([None, [3], [1, 2]])),
        pa.RunEndEncodedArray.from_arrays([1, 3, 4], pa.array([None, [1, 2], [3]]))[1:],
    ],
)
def test_pad_takes_encoded_lists_that_are_ragged(column):
    with pytest.raises(ValueError, match="ragged input.*pad"):
        tc.as_tensor(column)
    for data in (column, pa.chunked_array([column[:1], column[1:]]), pa.table({"a": column})):
        assert tc.pad(data)[0].tolist() == [[1, 2], [1, 2], [3, 0]]


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.pad])
@pytest.mark.parametrize(("values", "method"), [([1, None], "fillna"), ([[1], None], "dropna")])
def test_pandas_on_arrow_is_advised_a_method_of_pandas(convert, values, method):
    series = pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values)))
    for data in (series, series.to_frame()):
        with pytest.raises(ValueError, match=f"this {type(data).__name__} has 1 null.*{method}"):
            convert(data)


def test_columns_advises_no_dtype_argument():
    frame = pd.DataFrame({"a": pd.Series([np.uint64(1), np.int8(1)], dtype=object)})
    with pytest.raises(TypeError, match="column 'a'.*; cast its items to one dtype$"):
        tc.columns(frame)


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.columns])
def test_an_error_of_the_users_code_keeps_its_class_and_its_words(convert):
    class UnreadableError(ValueError):
        def __init__(self, path, line):
            super().__init__(f"{path}:{line}")

    class Cell:
        def __array__(self, *args, **kwargs):
            raise UnreadableError("cells.txt", 3)

    cells = np.empty(2, object)
    cells[0], cells[1] = 1, Cell()
    with pytest.raises(UnreadableError, match="^cells.txt:3"):
        convert(pd.DataFrame({"a": cells, "b": 1}))
