import datetime as dt
import random
from decimal import Decimal
from fractions import Fraction

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray
import zarr
from support.arrays import REAL_DTYPES, address, assert_values, sample, shares
from support.arrow import random_column
from support.processes import run_python

import tensorconv_ext as tc


def as_objects(table):
    return pd.DataFrame(
        {name: pd.Series(values, dtype=object) for name, values in table.to_pydict().items()}
    )


# Each takes an Arrow table.
FRAMES = {
    "pyarrow": lambda table: table,
    "chunks": lambda table: pa.Table.from_batches(table.to_batches(1), table.schema),
    "batch": lambda table: table.to_batches()[0],
    "reader": lambda table: table.to_reader(2),
    "polars": pl.from_arrow,
    "pandas on Arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas objects": as_objects,
}
frames = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
# Each takes a dict of ndarrays.
HOLDERS = {
    "pyarrow": pa.table,
    "polars": pl.DataFrame,
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "records": lambda columns: np.rec.fromarrays(list(columns.values()), names=list(columns)),
    "xarray": lambda columns: xarray.Dataset({name: ("row", a) for name, a in columns.items()}),
}
holders = pytest.mark.parametrize("make", HOLDERS.values(), ids=HOLDERS)


def lists(result):
    return {name: t.tolist() for name, t in result.items()}


@holders
def test_each_column_keeps_its_name_place_and_dtype(make):
    columns = {name: sample(name, (5,)) for name in REAL_DTYPES}
    result = tc.columns(make(columns))
    assert type(result) is dict and list(result) == list(columns)
    for name, values in columns.items():
        assert_values(result[name], values)
    assert tc.columns(make({"a": np.ones(0, "i2")}))["a"].dtype == torch.int16
    assert tc.columns(make(columns), device="meta")["int8"].is_meta


@holders
def test_names_choose_and_order_the_columns(make):
    table = make({"a": np.arange(2), "text": np.array(["x", "y"]), "bc": np.ones(2)})
    assert list(tc.columns(table, iter(["bc", "a", "bc"]))) == ["bc", "a"]
    assert list(tc.columns(table, "bc")) == ["bc"]
    assert tc.columns(table, []) == {}
    with pytest.raises(KeyError, match="no column 'b'; it has 'a', 'text', 'bc'"):
        tc.columns(table, ["a", "b"])
    with pytest.raises(TypeError, match="column 'text' of this .*leave it out of names="):
        tc.columns(table)


@pytest.mark.parametrize("library", ["pyarrow", "polars", "pandas"])
def test_an_immutable_column_is_shared_but_never_written(library):
    values = np.arange(4.0)
    result = tc.columns(HOLDERS[library]({"a": values, "b": np.arange(4)}))["a"]
    assert shares(result, values) == tc._C.copy_on_write
    assert result.add_(1).tolist() == [1, 2, 3, 4] and values.tolist() == [0, 1, 2, 3]


def test_records_and_datasets_are_shared_for_writing():
    records = np.zeros((2, 3), [("a", "f8"), ("vector", "i4", 2)])
    dataset = xarray.Dataset({"a": (("x", "y"), np.zeros((2, 3)))}, {"x": [7, 8]})
    for table in (records, dataset):
        tc.columns(table)["a"].add_(1)
        assert np.all(table["a"] == 1)
    assert tc.columns(records)["vector"].shape == (2, 3, 2)
    assert list(tc.columns(dataset)) == ["a"] and lists(tc.columns(dataset, ["x"])) == {"x": [7, 8]}


def test_a_whole_column_beside_a_chunked_one_is_shared_and_keeps_only_itself_alive():
    before = pa.total_allocated_bytes()
    whole = pa.array(np.arange(10_000))
    table = pa.table({"whole": whole, "cut": pa.chunked_array([[1.0] * 4000, [2.0] * 6000])})
    result = tc.columns(table)["whole"]
    if tc._C.copy_on_write:
        assert address(result) == whole.buffers()[1].address
    del table, whole
    assert pa.total_allocated_bytes() - before < 8000 and result.tolist() == list(range(10_000))
    del result
    assert pa.total_allocated_bytes() == before


@frames
def test_nulls_are_filled_by_one_value_or_by_column(make):
    table = pa.table(
        {"n": [2**60 + 1, None, None], "x": [None, 0.1, 1], "flag": [True, None, False]}
    )
    assert lists(tc.columns(make(table), null=1)) == {
        "n": [2**60 + 1, 1, 1],
        "x": [1, 0.1, 1],
        "flag": [True, True, False],
    }
    result = tc.columns(make(table), null={"n": -1, "x": np.nan, "flag": False})
    assert [t.dtype for t in result.values()] == [torch.int64, torch.float64, torch.bool]
    assert result["n"][2] == -1 and result["x"][0].isnan()
    for null in (None, {"x": 0, "flag": 0}):
        with pytest.raises(ValueError, match="column 'n' of this .* has 2 null.*pass null="):
            tc.columns(make(table), null=null)


@pytest.mark.parametrize(
    ("dtype", "null", "error"),
    [
        ("uint8", -1, OverflowError),
        ("int64", 2**63, OverflowError),
        ("bool", 2, OverflowError),
        ("float32", 1e39, OverflowError),
        ("float64", 10**400, OverflowError),
        ("int32", 0.5, ValueError),
        ("int32", np.nan, ValueError),
        ("int32", np.inf, OverflowError),
        ("float32", 1j, TypeError),
        ("float32", "0", TypeError),
    ],
    ids=lambda value: str(value)[:8],
)
def test_a_fill_value_must_fit_only_the_columns_that_have_nulls(dtype, null, error):
    values = np.ma.array(np.ones(2, dtype), mask=[False, True])
    table = pa.table({"a": values})
    records = np.ma.array(np.ones(2, [("a", dtype)]), mask=[(False,), (True,)])
    found = "must be a number" if null == "0" else f"{dtype} cannot hold"
    for data in (table, records):
        with pytest.raises(error, match=f"column 'a'.*{found}; pass null="):
            tc.columns(data, null=null)
        assert lists(tc.columns(data[:1], null=null)) == {"a": [1]}
        assert lists(tc.columns(data, null=torch.tensor(0))) == {"a": [1, 0]}


def test_pandas_own_nulls_are_filled_in_a_copy():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None], "UInt8"),
            ("a", 1): pd.Categorical([None, 5]),
            "none": [pd.NA, None],
            "nan": [np.nan, 1],
        }
    )
    untouched = frame.copy()
    result = tc.columns(frame, null=9)
    assert result.pop("nan").tolist() == [9, 1]
    assert lists(result) == {0: [1, 9], ("a", 1): [9, 5], "none": [9, 9]}
    assert [t.dtype for t in result.values()] == [torch.uint8, torch.int64, torch.float64]
    assert frame.equals(untouched)


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        lambda data: pd.DataFrame(data).astype(pd.SparseDtype("float32")),
        lambda data: xarray.Dataset({name: ("x", values) for name, values in data.items()}),
        lambda data: xarray.Dataset({name: ("x", values) for name, values in data.items()}).chunk(),
    ],
)
def test_nan_is_a_null_of_pandas_and_xarray_where_a_value_is_given_for_it(make):
    table = make({name: np.float32([np.nan, 1]) for name in "ab"})
    result = tc.columns(table, null={"a": -1})
    assert_values(result["a"], np.float32([-1, 1]))
    assert result["b"][0].isnan() and tc.columns(table)["a"][0].isnan()


def test_nan_stays_a_value_in_a_library_that_has_nulls_of_its_own():
    table = pa.table({"a": [np.nan, None]})
    for data in (table, pl.DataFrame(table)):
        assert repr(tc.columns(data, null=0)["a"].tolist()) == "[nan, 0.0]"
    assert tc.columns(np.array([(np.nan,)], [("a", "f8")]), null=0)["a"].isnan()


def test_a_column_of_floats_without_nan_is_still_shared():
    frame = pd.DataFrame({"a": [1.0, 2]})
    assert shares(tc.columns(frame, null=0)["a"], frame["a"].to_numpy()) == tc._C.copy_on_write


def test_nan_among_objects_is_filled_in_their_dtype():
    frame = pd.DataFrame({"flag": [True, np.nan], "rows": [np.nan, [2**60 + 1]]})
    result = tc.columns(frame, null=0)
    assert_values(result["flag"], np.array([True, False]))
    assert_values(result["rows"], np.array([[0], [2**60 + 1]]))


def test_the_nulls_inside_lists_are_filled_after_pandas_has_made_them_nan():
    table = pa.table({"a": [[0.5, None], None]})
    for data in (table, table.to_pandas()):
        assert tc.columns(data, null=-1)["a"].tolist() == [[0.5, -1], [-1, -1]]


def test_records_in_a_zarr_array():
    records = zarr.array(np.array([(2**60 + 1, 0.5)], [("id", "i8"), ("x", "f4")]), zarr_format=2)
    assert lists(tc.columns(records)) == {"id": [2**60 + 1], "x": [0.5]}


def test_a_dataset_may_hold_pandas_own_arrays():
    dataset = xarray.Dataset({"a": ("x", pd.array([1, None], "Int8"))})
    assert_values(tc.columns(dataset, null=7)["a"], np.array([1, 7], "i1"))


def test_one_name_need_not_be_text():
    assert lists(tc.columns(pd.DataFrame([[5, 6]]), 1)) == {1: [6]}


def test_the_advice_for_a_hugging_face_dataset_works():
    dataset = datasets.Dataset.from_dict({"a": [1, 2, 3]}).select([2, 0])
    with pytest.raises(TypeError, match=r"with_format\('arrow'\)\[:\]"):
        tc.columns(dataset)
    assert lists(tc.columns(dataset.with_format("arrow")[:])) == {"a": [3, 1]}


def filled(value, shape):
    if not shape:
        return 1 if value is None else value
    return [filled(item, shape[1:]) for item in value or [None] * shape[0]]


@pytest.mark.parametrize("seed", range(3))
def test_nulls_are_filled_at_any_level_of_any_encoding(seed):
    rng, compared = random.Random(seed), 0
    for _ in range(150):
        array, shape = random_column(rng, rng.randrange(20, 40), 0.1)
        column = pa.chunked_array([array[:1], array[1:3], array[3:]])
        result = tc.columns(pa.table({"a": column}), null=1)["a"]
        # With nothing but nulls at some level, no list there has a length.
        if result.numel():
            assert result.tolist() == filled(column.to_pylist(), (len(column), *shape)), array.type
            compared += 1
    assert compared > 100


@frames
def test_embeddings_get_an_axis_and_decimals_become_doubles(make):
    table = pa.table(
        {"vector": [None, [0.1, 2], [3, 4]], "price": [Decimal("0.10"), None, Decimal("-7.25")]}
    )
    result = tc.columns(make(table), null=0)
    assert lists(result) == {"vector": [[0, 0], [0.1, 2], [3, 4]], "price": [0.1, 0, -7.25]}
    assert {t.dtype for t in result.values()} == {torch.float64}
    with pytest.raises(ValueError, match=r"column 'tokens'.*pad\(\)"):
        tc.columns(make(pa.table({"tokens": [[1, 2], [3]]})))


def test_pandas_embeddings_keep_the_dtype_of_their_arrays():
    values = sample("float32", (3, 4))
    assert_values(tc.columns(pd.DataFrame({"v": list(values)}))["v"], values)


def test_null_records_are_null_in_every_column():
    records = pa.StructArray.from_arrays(
        [[1, 2, 3], [[4], [5], [6]]], "ab", mask=pa.array([False, True, False])
    )
    assert lists(tc.columns(records[1:], null=0)) == {"a": [0, 3], "b": [[0], [6]]}
    with pytest.raises(ValueError, match="column 'a'.* has 1 null"):
        tc.columns(records)


def test_polars_objects_and_wide_integers():
    frame = pl.DataFrame(
        {
            "o": pl.Series([0.1, None], dtype=pl.Object),
            "w": pl.Series([2**62, None], dtype=pl.Int128),
        }
    )
    assert lists(tc.columns(frame, null=3)) == {"o": [0.1, 3], "w": [2**62, 3]}
    with pytest.raises(OverflowError, match="column 'w'.*cast it to floats"):
        tc.columns(frame.select(pl.col("w") * 4), null=3)


@holders
@pytest.mark.parametrize("stored", ["M8[ms]", "M8[ns]", "m8[us]"])
def test_times_become_counts_rounded_down(make, stored):
    times = np.array([-1, 0, 86_400_001, 10**12], f"{stored[:2]}[ms]").astype(stored)
    table = make({"t": times})
    for unit in ("W", "D", "h", "m", "s", "ms", "us", "ns"):
        expected = times.astype(f"{stored[:2]}[{unit}]").view(np.int64)
        assert_values(tc.columns(table, time_unit=unit)["t"], expected)
    with pytest.raises(TypeError, match="column 't'.*pass time_unit="):
        tc.columns(table)
    times[0] = "NaT"
    assert tc.columns(make({"t": times}), time_unit="s", null=-5)["t"][:2].tolist() == [-5, 0]
    with pytest.raises(ValueError, match="column 't'.* has 1 null"):
        tc.columns(make({"t": times}), time_unit="s")


@pytest.mark.parametrize("make", [*FRAMES.values(), pa.Table.to_pandas], ids=[*FRAMES, "pandas"])
def test_dates_zones_times_of_day_and_durations(make):
    noon = dt.datetime(1970, 1, 2, 12, tzinfo=dt.timezone(dt.timedelta(hours=2)))
    table = pa.table(
        {
            "date": [dt.date(1969, 12, 31), None],
            "zoned": [noon, None],
            "time": [dt.time(3), None],
            "span": [dt.timedelta(days=2), None],
        }
    )
    expected = {"date": [-24, 0], "zoned": [34, 0], "time": [3, 0], "span": [48, 0]}
    assert lists(tc.columns(make(table), time_unit="h", null=0)) == expected


def test_date_objects_of_any_year_count_as_in_arrow():
    east = dt.timezone(dt.timedelta(hours=5, minutes=30))
    moments = [dt.datetime.min, dt.datetime(1969, 12, 31, 23, 59, 59, 999999), dt.datetime.max]
    data = {
        "date": [moment.date() for moment in moments],
        "naive": moments,
        "zoned": [moment.replace(tzinfo=east) for moment in moments],
    }
    frame = pd.DataFrame({name: pd.Series(items, dtype=object) for name, items in data.items()})
    expected = lists(tc.columns(pa.table(data), time_unit="us"))
    assert lists(tc.columns(frame, time_unit="us")) == expected


@pytest.mark.parametrize("library", ["pyarrow", "pandas", "records"])
def test_a_time_that_overflows_is_refused_and_one_in_its_own_unit_is_shared(library):
    times = np.array(["3000-01-01"], "M8[s]")
    table = HOLDERS[library]({"t": times})
    with pytest.raises(OverflowError, match="column 't'.*coarser time_unit"):
        tc.columns(table, time_unit="ns")
    if library != "records":
        assert (
            shares(tc.columns(table, time_unit="s")["t"], times.view("i8")) == tc._C.copy_on_write
        )


def test_numpys_other_units():
    records = np.array([("1971-02", 3, 2500)], [("a", ">M8[M]"), ("b", "m8[25s]"), ("c", "m8[ps]")])
    assert lists(tc.columns(records, ["a", "b"], time_unit="m")) == {"a": [396 * 1440], "b": [1]}
    assert lists(tc.columns(records, ["c"], time_unit="ns")) == {"c": [2]}
    with pytest.raises(TypeError, match="column 'a'.*no fixed length"):
        tc.columns(np.zeros(1, [("a", "m8[M]")]), time_unit="s")
    with pytest.raises(ValueError, match="time_unit is 'sec'.*one of W, D"):
        tc.columns(records, time_unit="sec")


def test_columns_of_one_name_are_refused_unless_they_are_left_out():
    table = pa.table([[1], [2], [3]], ["a", "b", "a"])
    for data in (table, table.to_pandas()):
        assert lists(tc.columns(data, ["b"])) == {"b": [2]}
        with pytest.raises(ValueError, match="several columns named 'a'"):
            tc.columns(data)


def test_a_stream_is_left_unread_if_its_schema_is_refused():
    reader = pa.table({"a": [1, 2], "text": ["x", "y"]}).to_reader(1)
    for names, error in ((None, TypeError), (["b"], KeyError)):
        with pytest.raises(error):
            tc.columns(reader, names)
    assert lists(tc.columns(reader, ["a"])) == {"a": [1, 2]}


@pytest.mark.parametrize(
    ("data", "way_out"),
    [
        ({"a": [1]}, "tree.as_tensor"),
        (np.ones((2, 2)), "as_tensor"),
        (pa.array([1]), "as_tensor"),
        (pd.Series([1]), "as_tensor"),
        (pl.LazyFrame({"a": [1]}), "collect"),
        (pa.table({"r": [{"x": 1}]}), "column 'r'.*records"),
        (np.zeros(1, [("r", "i4,f4")]), "column 'r'.*records"),
        (pd.DataFrame({"r": [{"x": 1}]}), "column 'r'.*dict"),
        (pd.DataFrame({"c": pd.Categorical(["a"])}), "column 'c'.*encode it"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_table_of_numbers_is_told_the_way_out(data, way_out):
    with pytest.raises(TypeError, match=way_out):
        tc.columns(data)


def test_no_other_library_is_imported():
    code = """
        import sys, polars
        tc.columns(np.zeros(1, "i4,f4")), tc.columns(polars.DataFrame({"a": [1, None]}), null=0)
        print(sorted({"pandas", "pyarrow", "xarray"} & set(sys.modules)))
    """
    assert run_python(code) == "[]"


@pytest.mark.parametrize("stored", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("unit", ["W", "D", "h", "m", "s", "ms", "us", "ns"])
def test_arrow_and_numpy_round_every_count_down_exactly(stored, unit):
    own, wanted = (int(np.timedelta64(1, u) // np.timedelta64(1, "ns")) for u in (stored, unit))
    step, most = max(wanted // own, 1), (2**63 - 1) // max(own // wanted, 1)
    near = [end + off for end in (0, step, most // step * step) for off in (-1, 0, 1)] + [most]
    counts = [sign * count for count in near if count <= most for sign in (1, -1)]
    for library in ("pyarrow", "records"):
        table = HOLDERS[library]({"t": np.array(counts).view(f"m8[{stored}]")})
        assert tc.columns(table, time_unit=unit)["t"].tolist() == [
            n * own // wanted for n in counts
        ]


def test_a_time_under_a_mask_need_not_fit():
    records = np.ma.array(np.array([(2**62,), (1,)], [("t", "m8[s]")]), mask=[(True,), (False,)])
    assert lists(tc.columns(records, time_unit="ms", null=-1)) == {"t": [-1, 1000]}


FILLS = {
    "Arrow": lambda dtype, v: tc.columns(pa.table({"a": pa.array([None], dtype)}), null=v)["a"],
    "records": lambda dtype, v: tc.columns(np.ma.masked_all(1, [("a", dtype)]), null=v)["a"],
    "pad": lambda dtype, v: tc.pad([np.ones(0, dtype), np.ones(1, dtype)], value=v)[0][0],
}


@pytest.mark.parametrize("fill", FILLS.values(), ids=FILLS)
def test_null_and_pads_value_follow_one_rule(fill):
    for value in (Decimal(2**60 + 1), Fraction(2**60 + 1), np.array(2**60 + 1), 3 + 0j):
        assert fill("int64", value).tolist() == [value]
    assert fill("uint64", 2**64 - 1).tolist() == [2**64 - 1]
    for value in (Decimal(2**60) + Decimal("0.5"), Fraction(1, 2), np.nan):
        with pytest.raises(ValueError, match="int64 cannot hold"):
            fill("int64", value)
    with pytest.raises(OverflowError, match="int64 cannot hold"):
        fill("int64", np.inf)


def test_a_fill_value_must_fit_the_dtype_of_a_column_of_tensors():
    cells = pd.Series([torch.tensor(1, dtype=torch.bfloat16), None], dtype=object)
    with pytest.raises(OverflowError, match="column 'a'.*bfloat16 cannot hold"):
        tc.columns(pd.DataFrame({"a": cells}), null=3.4e38)
