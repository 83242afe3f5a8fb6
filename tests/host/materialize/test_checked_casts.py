"""The cast of a table or a column is checked as that of a list is. An array's follows torch."""

import itertools
import math
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch
from support.arrays import REAL_DTYPES

import tensorconv_ext as tc

ID = 1234567890123456789


def in_chunks(table):
    return pa.Table.from_batches(table.to_batches(max(len(table) // 10, 1)))


class Foreign:
    """A table of a library that has no adapter."""

    def __init__(self, table):
        self.table = table

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__()

    def __len__(self):
        return len(self.table)


TABLES = {
    "pyarrow": pa.table,
    "batch": pa.record_batch,
    "chunks": lambda columns: in_chunks(pa.table(columns)),
    "reader": lambda columns: in_chunks(pa.table(columns)).to_reader(),
    "foreign": lambda columns: Foreign(pa.table(columns)),
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame({k: pd.array(v) for k, v in columns.items()}),
    "pandas arrow": lambda columns: pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype),
    "objects": lambda columns: pd.DataFrame(columns).astype(object),
    "categories": lambda columns: pd.DataFrame(columns).astype("category"),
    "polars": pl.DataFrame,
}
COLUMNS = {
    "pyarrow": pa.array,
    "chunks": lambda values: pa.chunked_array(np.array_split(values, 2)),
    "short chunks": lambda values: pa.chunked_array(np.array_split(values, 20)),
    "dictionary": lambda values: pa.array(values).dictionary_encode(),
    "runs": pc.run_end_encode,
    "pandas": pd.Series,
    "strided": lambda values: pd.Series(values[::-1].repeat(2), copy=False)[::-2],
    "swapped": lambda values: pd.Series(values.astype(values.dtype.newbyteorder())),
    "index": pd.Index,
    "polars": pl.Series,
}
ROUTES = {
    "as_tensor": tc.as_tensor,
    "tensor": lambda data, dtype: tc.tensor(data, dtype=dtype),
    "list": lambda data, dtype: tc.as_tensor([data], dtype)[0],
    "iterator": lambda data, dtype: tc.as_tensor(iter([data]), dtype)[0],
    "nested iterator": lambda data, dtype: tc.as_tensor([iter([data])], dtype)[0, 0],
    "stack": lambda data, dtype: tc.stack([data], 1, dtype=dtype)[:, 0],
    "pad": lambda data, dtype: tc.pad([data], dtype=dtype)[0][0],
    "pad iterator": lambda data, dtype: tc.pad(iter([data]), dtype=dtype)[0][0],
}
tables = pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)


def ending_in(value, rows, dtype=None):
    return np.array([1] * (rows - 1) + [value], dtype)


@tables
@pytest.mark.parametrize("rows", [2, 3000])
def test_an_id_that_the_common_dtype_would_round_names_its_column(make, rows):
    columns = {"x": np.full(rows, 0.5), "id": ending_in(ID, rows)}
    message = f"column 'id' .* holds {ID} in row {rows - 1},.*columns.*dtype=torch.float64"
    with pytest.raises(ValueError, match=message):
        tc.as_tensor(make(columns))
    assert tc.as_tensor(make(columns), torch.float64)[-1].tolist() == [0.5, float(ID)]
    assert tc.tree.as_tensor([make(columns)], float_dtype=torch.float64)[0][-1, 1] == float(ID)


@tables
@routes
def test_every_route_refuses_to_round_an_id_and_keeps_it_in_an_integer_dtype(make, route):
    columns = {"x": np.full(2, 2.5), "id": ending_in(ID, 2)}
    with pytest.raises(ValueError, match="column 'id'"):
        route(make(columns), None)
    assert route(make(columns), torch.int64).tolist() == [[2, 1], [2, ID]]


@tables
def test_large_integers_that_a_double_holds_are_taken(make):
    ids = [2**53, -(2**53), 2**53 + 2, 2**62, -(2**63)]
    result = tc.as_tensor(make({"id": np.array(ids), "x": np.full(5, 1.5e30)}))
    assert result.tolist() == [[id, 1.5e30] for id in ids]


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_unsigned_ids_beside_signed_ones_are_not_rounded(make):
    table = make({"a": np.int8([-1]), "b": np.uint64([2**64 - 1])})
    with pytest.raises(ValueError, match=f"column 'b' .* holds {2**64 - 1}"):
        tc.as_tensor(table)


def test_explain_tells_of_a_value_that_would_change():
    plan = tc.explain(pd.DataFrame({"id": [ID], "x": [0.5]}))
    assert plan.action == "refuse" and "column 'id'" in plan.reason


@pytest.mark.parametrize("dim", [0, 1])
def test_columns_that_are_stacked_are_not_rounded_either(dim):
    frame = pd.DataFrame({"id": [ID], "x": [0.5]})
    with pytest.raises(ValueError, match=f"holds {ID}"):
        tc.stack([frame["id"], frame["x"]], dim)


@tables
@pytest.mark.parametrize("rows", [2, 3000])
@pytest.mark.parametrize("other", [1, 0.5])
@pytest.mark.parametrize("dtype", [torch.int16, torch.float16], ids=str)
def test_a_value_out_of_range_names_its_column(make, rows, other, dtype):
    table = make({"x": np.full(rows, other), "n": ending_in(70000, rows)})
    with pytest.raises(OverflowError, match=r"column 'n' .* 70000.*wider dtype"):
        tc.as_tensor(table, dtype)


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
@routes
def test_a_column_is_checked_on_every_route(make, route):
    with pytest.raises(OverflowError, match=f"holds {2**31} in row 39"):
        route(make(ending_in(2**31, 40)), torch.int32)
    with pytest.raises(ValueError, match="nan|null"):
        route(make(ending_in(math.nan, 40)), torch.int64)
    assert route(make(ending_in(2**31 - 1, 40)), torch.int32)[-1] == 2**31 - 1


@pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)
def test_the_first_misfit_of_a_long_column_is_the_one_named(make):
    values = np.arange(300_000) % 100
    values[[170_001, 290_000]] = 300, 400
    with pytest.raises(OverflowError, match="holds 300 in row 170001,"):
        tc.as_tensor(make(values), torch.uint8)


def outcome(data, dtype):
    try:
        return repr(tc.as_tensor(data, dtype).tolist())
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)


def edges(dtype):
    powers = [sign * 2**bits for sign in (1, -1) for bits in (0, 7, 8, 15, 16, 31, 32, 63, 64)]
    near = [power + step for power in [*powers, 448, 65504] for step in (-1, 0, 1)]
    if np.dtype(dtype).kind in "iu":
        return np.array([n for n in near if np.iinfo(dtype).min <= n <= np.iinfo(dtype).max], dtype)
    with np.errstate(over="ignore"):
        floats = np.array([*map(float, near), math.nan, math.inf, -math.inf]).astype(dtype)
        return np.concatenate([floats, np.nextafter(floats, np.zeros_like(floats))])


@pytest.mark.parametrize("vectors", [True, False], ids=["vector", "scalar"])
@pytest.mark.parametrize("stored", [name for name in REAL_DTYPES if name != "bool"])
def test_a_column_fits_exactly_where_the_list_of_its_values_does(stored, vectors):
    targets = [getattr(torch, name) for name in (*REAL_DTYPES, "bfloat16", "float8_e4m3fn")]
    tc._C.set_vector_loops(vectors)
    try:
        for value, dtype in itertools.product(edges(stored), targets):
            values = np.full(33, value)
            expected = outcome(values.tolist(), dtype)
            if dtype == torch.bool and np.isnan(value):
                expected = ValueError
            assert outcome(pa.array(values), dtype) == expected, dtype
    finally:
        tc._C.set_vector_loops(True)


@pytest.mark.parametrize("cells", [[1, math.nan], [True, math.nan], [*np.array([[1], [np.nan]])]])
def test_an_empty_cell_of_pandas_is_not_true(cells):
    column = pd.Series(cells)
    for data in (column, column.to_frame()):
        with pytest.raises(ValueError, match="nan.*torch.bool"):
            tc.as_tensor(data, torch.bool)


def test_an_integer_of_128_bits_must_lie_in_the_range_of_a_float():
    with pytest.raises(OverflowError, match="70000"):
        tc.as_tensor(pl.Series([70000], dtype=pl.Int128), torch.float16)


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame, pl.DataFrame])
def test_ids_that_are_decimals_are_not_rounded(make):
    with pytest.raises(ValueError, match="column 'id'.*would round.*cast"):
        tc.columns(make({"id": [Decimal(1), Decimal(-ID)]}))
    ids = [0, -(2**53), 2**100]
    assert tc.columns(make({"id": list(map(Decimal, ids))}))["id"].tolist() == ids


def test_a_complex_column_becomes_no_real_one():
    with pytest.raises(TypeError, match="column 'z'.*complex dtype"):
        tc.as_tensor(pd.DataFrame({"x": [1.0], "z": [1j]}), torch.float32)


def test_a_value_that_no_row_uses_does_no_harm():
    unused = pa.DictionaryArray.from_arrays([1, 1], [2**40, 7])
    assert tc.as_tensor(unused, torch.int8).tolist() == [7, 7]
    views = pa.ListViewArray.from_arrays([0, 2], [1, 1], [1, 2**40, 2])
    assert tc.as_tensor(views, torch.int8).tolist() == [[1], [2]]
    assert tc.pad(views, dtype=torch.int8)[0].tolist() == [[1], [2]]


@pytest.mark.parametrize(
    "make",
    [
        pa.array,
        lambda rows: pa.chunked_array([rows[:1], rows[1:]]),
        lambda rows: pa.table({"ids": rows}).to_reader(),
        lambda rows: pd.Series(rows, dtype=pd.ArrowDtype(pa.list_(pa.int64()))),
        pd.Series,
        pl.Series,
    ],
)
def test_pad_checks_the_lists_of_a_column(make):
    rows = [[1], [2, 50256]]
    with pytest.raises(OverflowError, match=r"items\[1\].* 50256.*torch.int16"):
        tc.pad(make(rows), dtype=torch.int16)
    assert tc.pad(make(rows), dtype=torch.uint16)[0].tolist() == [[1, 0], [2, 50256]]


def test_a_plain_array_is_cast_as_torch_casts_it():
    assert tc.as_tensor(np.array([50256]), torch.int16).tolist() == [-15280]


@pytest.mark.parametrize("library", [name for name in TABLES if name != "objects"])
def test_the_order_of_the_columns_does_not_decide_the_dtype(library):
    for names in itertools.permutations(["int16", "uint16", "float32"]):
        columns = {name: np.array([1.5]).astype(name) for name in names}
        assert tc.as_tensor(TABLES[library](columns)).dtype == torch.float32, names
