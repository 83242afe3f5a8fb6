import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import tensorconv_ext as tc


def records(items):
    table = np.empty(len(items), [("a", object)])
    table["a"] = np.fromiter(items, object)
    return table


TABLES = {
    "pandas": lambda items: pd.DataFrame({"a": pd.Series(items, dtype=object)}),
    "polars": lambda items: pl.DataFrame({"a": pl.Series(items, dtype=pl.Object)}),
    "records": records,
}


@pytest.fixture(params=TABLES)
def column(request):
    return lambda items, **options: tc.columns(TABLES[request.param](items), **options)["a"]


WEST = dt.timezone(dt.timedelta(hours=-5))


@pytest.mark.parametrize(
    ("items", "days"),
    [
        ([dt.date.max, pd.Timestamp("2020-01-01 00:00:00.000000001")], [2932896, 18262]),
        ([dt.date.max, np.datetime64("2020-01-01", "ns")], [2932896, 18262]),
        ([dt.date.min, np.datetime64("2020-02"), np.datetime64(-1, "as")], [-719162, 18293, -1]),
        ([dt.datetime.max.replace(tzinfo=WEST), dt.date(2020, 1, 1)], [2932897, 18262]),
        ([dt.timedelta(days=200000), pd.Timedelta(-1), dt.time(3)], [200000, -1, 0]),
        ([dt.timedelta.max, np.timedelta64(3, "2W")], [999999999, 42]),
    ],
)
def test_each_time_is_counted_in_its_own_resolution(column, items, days):
    assert column(items, time_unit="D").tolist() == days


def test_times_that_cannot_be_counted_name_the_column(column):
    with pytest.raises(OverflowError, match=r"column 'a'.*coarser"):
        column([dt.timedelta.max], time_unit="us")
    with pytest.raises(TypeError, match=r"column 'a'.*pass time_unit="):
        column([dt.timedelta(1)])
    with pytest.raises(TypeError, match=r"column 'a'.*no fixed length"):
        column([dt.timedelta(1), np.timedelta64(1, "M")], time_unit="s")
    with pytest.raises(TypeError, match=r"column 'a'.*data\[2\] is 0.5.*None"):
        column([None, dt.date(2020, 1, 1), 0.5], time_unit="D", null=-1)


@pytest.mark.parametrize("null", [None, pd.NA, pd.NaT, np.datetime64("NaT", "s")], ids=repr)
def test_every_kind_of_null_is_filled(column, null):
    assert column([dt.date(2020, 1, 1), null], time_unit="D", null=-1).tolist() == [18262, -1]
    assert column([1.5, null], null=-1).tolist() == [1.5, -1]


@pytest.mark.parametrize(
    ("items", "dtype"),
    [
        ([np.float32(1), 0.1], torch.float64),
        ([np.float32(1), 2**24 + 1], torch.float64),
        ([np.float32(1), np.int64(2**24 + 1)], torch.float64),
        ([[np.float32(1), 0.1], [2, 3]], torch.float64),
        ([0.1, 1j], torch.complex128),
        ([Decimal(1), 0.1j], torch.complex128),
        ([np.float32(1), np.float32(2)], torch.float32),
    ],
)
def test_the_order_of_numbers_does_not_decide_their_precision(column, items, dtype):
    for ordered in (items, items[::-1]):
        result = column(ordered)
        assert result.dtype == dtype and result.tolist() == ordered


def test_an_error_counts_the_null_rows_too(column):
    with pytest.raises(OverflowError, match=r"data\[3\].*cast the column"):
        column([None, None, 1, 2**70], null=0)
    with pytest.raises(ValueError, match=r"data\[3\] has length 2, but data\[2\]"):
        column([None, None, [1], [2, 3]], null=0)


def test_a_list_that_holds_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="column 'a'"):
        tc.columns(records([endless]))
