from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from support.arrays import assert_values, shares

import tensorconv_ext as tc
from tensorconv_ext._libraries.pandas import _compat

DTYPES = [
    "int64",
    "Int64",
    "float32",
    "Float32",
    "boolean",
    "category",
    "int8[pyarrow]",
    "Sparse[int]",
    object,
]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_values_come_by_position_and_the_source_is_never_written(dtype):
    series = pd.Series([1, 0, 1], index=[5, 6, 0], dtype=dtype)
    for data in (series, series.array, pd.Index(series), series.to_frame()):
        result = tc.as_tensor(data)
        assert result.reshape(-1).tolist() == [1, 0, 1]
        result.zero_()
        assert series.tolist() == [1, 0, 1]


def test_a_numpy_backed_series_and_a_frame_of_one_block_are_shared():
    frame = pd.DataFrame(np.arange(6.0).reshape(3, 2), index=[9, 8, 7])
    for data in (frame, frame[0]):
        assert_values(tc.as_tensor(data), data.to_numpy())
        assert shares(tc.as_tensor(data), data.to_numpy()) == tc._C.copy_on_write
        assert not shares(tc.tensor(data), data.to_numpy())


def test_frames_take_their_columns_common_dtype():
    wide = pd.DataFrame({"a": [2**53 + 1], "b": [2]}, dtype="Int64")
    assert_values(tc.as_tensor(wide), np.array([[2**53 + 1, 2]]))
    mixed = pd.DataFrame({"a": [1, 2], "b": np.float32([0.5, np.inf]), "c": [True, False]})
    assert_values(tc.as_tensor(mixed), np.array([[1, 0.5, 1], [2, np.inf, 0]]))
    assert tc.as_tensor(mixed, torch.float16).dtype == torch.float16
    assert tc.as_tensor(mixed[:0]).shape == (0, 3) and tc.as_tensor(mixed[[]]).shape == (2, 0)
    assert tc.explain(mixed).action == "copy"


@pytest.mark.parametrize(
    "dtype", ["Int64", "Float64", "category", "int64[pyarrow]", object], ids=str
)
def test_nulls_are_counted_and_refused(dtype):
    series = pd.Series([1, None, None], dtype=dtype)
    with pytest.raises(ValueError, match="has 2 null.*fill"):
        tc.as_tensor(series)
    with pytest.raises(ValueError, match="column 'b'.* has 2 null"):
        tc.as_tensor(pd.DataFrame({"a": 1, "b": series}))


def test_nan_is_a_value_and_rows_of_objects_are_stacked():
    assert tc.as_tensor(pd.Series([np.nan])).isnan().all()
    assert tc.as_tensor(pd.Series([np.ones(2), [3, 4]])).tolist() == [[1, 1], [3, 4]]


@pytest.mark.parametrize(
    "series",
    [
        pd.Series(["a"]),
        pd.Series(["a"], dtype=object),
        pd.Series(["a"], dtype="category"),
        pd.Series(pd.to_datetime(["2020-01-01"])),
        pd.Series(pd.to_datetime(["2020-01-01"], utc=True)),
    ],
    ids=lambda series: str(series.dtype),
)
def test_text_and_dates_name_the_dtype_and_the_column(series):
    with pytest.raises(TypeError, match="has the dtype"):
        tc.as_tensor(series)
    with pytest.raises(TypeError, match="column 'when'"):
        tc.as_tensor(pd.DataFrame({"n": [1], "when": series}))


def test_columns_come_in_the_frames_order_however_its_blocks_lie():
    values = np.arange(24.0).reshape(4, 6)
    frame = pd.DataFrame(values).astype({1: "int8", 4: "int8"})
    for order in ([5, 4, 3, 2, 1, 0], [3, 0, 2], [5, 3, 2, 0], [0, 0, 1]):
        assert_values(tc.as_tensor(frame[order]), values[:, order])
        assert_values(tc.as_tensor(pd.DataFrame(values)[order]), values[:, order])
    assert_values(tc.as_tensor(pd.DataFrame(values).iloc[::-2, ::-1]), values[::-2, ::-1])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.uint8], ids=str)
def test_a_large_frame_of_one_block_is_shared_unless_it_is_cast(dtype):
    frame = pd.DataFrame({i: np.arange(1000.0) % (i + 1) for i in range(20)})
    result = tc.as_tensor(frame, dtype)
    assert result.dtype == dtype and result.tolist() == frame.to_numpy().tolist()
    assert shares(result, frame.to_numpy()) == (dtype == torch.float64 and tc._C.copy_on_write)


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.decimal128(30, 1))], ids=str)
def test_decimals_need_a_dtype_and_keep_every_digit(dtype):
    frame = pd.DataFrame({"n": [1], "d": pd.Series([Decimal(2**60 + 1)], dtype=dtype)})
    assert tc.as_tensor(frame, torch.int64).tolist() == [[1, 2**60 + 1]]
    with pytest.raises(TypeError, match="column 'd'.*decimals.*pass a dtype"):
        tc.as_tensor(frame)


@pytest.mark.parametrize("dtype", [object, pd.ArrowDtype(pa.list_(pa.int64()))], ids=str)
def test_a_column_of_lists_converts_alone_but_not_beside_another(dtype):
    frame = pd.DataFrame({"rows": pd.Series([[1, 2], [3, 4]], dtype=dtype)})
    assert tc.as_tensor(frame).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(TypeError, match="column 'rows'.*lists"):
        tc.as_tensor(frame.assign(n=1))


def test_the_private_blocks_of_a_frame_are_its_columns():
    values = np.arange(6.0).reshape(2, 3)
    frame = pd.DataFrame(values, copy=False)
    assert np.shares_memory(_compat.only_block(frame), values)
    assert np.array_equal(_compat.only_block(frame), values.T)
    mixed = frame.astype({1: "Int8"})
    assert _compat.only_block(mixed) is None
    found = {}
    for block, places in _compat.blocks(mixed):
        assert places.dtype == np.int64
        found |= zip(places.tolist(), block if block.ndim == 2 else [block], strict=True)
    for number in range(3):
        for array in (
            found[number],
            _compat.column_array(mixed, number),
            _compat.array_of(mixed[number]),
        ):
            assert (array.dtype, list(array)) == (mixed[number].dtype, mixed[number].tolist())


def test_the_private_mask_of_a_nullable_array_is_true_for_a_null():
    values, nulls = _compat.values_and_nulls(pd.array([7, None], "UInt8"))
    assert (values.dtype, values[0], nulls.tolist()) == (np.uint8, 7, [False, True])


@pytest.mark.parametrize("stored", ["bool", "int8", "uint8", "uint64", "float32", "complex64"])
@pytest.mark.parametrize("kind", ["integer", "block"])
def test_a_sparse_column_keeps_its_dtype(stored, kind):
    values = np.array([0, 2**53 + 1, 0, 1]).astype(stored)
    for fill in (values[0].item(), values[3].item(), None):
        frame = pd.DataFrame({"a": pd.arrays.SparseArray(values, fill_value=fill, kind=kind)})
        assert_values(tc.as_tensor(frame["a"]), values)
        assert_values(tc.as_tensor(frame), values[:, None])
        assert_values(tc.columns(frame)["a"], values)


def test_the_gaps_of_sparse_integers_are_nulls_if_they_are_nan():
    column = pd.arrays.SparseArray([0, 2**53 + 1])
    column.fill_value = np.nan
    assert tc.columns(pd.DataFrame({"a": column}), null=-1)["a"].tolist() == [-1, 2**53 + 1]
    with pytest.raises(ValueError, match="has 1 null"):
        tc.as_tensor(column)
