import numpy as np
import pandas as pd
import pytest
import torch
from support.arrays import assert_values, shares

import tensorconv_ext as tc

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
