"""Columns become rows, whatever their number, length, dtype, layout and chunks."""

import itertools

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import torch
from support.arrays import REAL_DTYPES, assert_values

import tensorconv_ext as tc


def make(rows, width, dtypes):
    numbers = np.random.default_rng(0).integers(0, 100, (width, rows))
    return {str(i): numbers[i].astype(dtypes[i % len(dtypes)]) for i in range(width)}


@pytest.fixture(params=[True, False], ids=["vector", "scalar"])
def loops(request):
    tc._C.set_vector_loops(request.param)
    yield
    tc._C.set_vector_loops(True)


@pytest.mark.parametrize("dtype", ["bool", "uint8", "float16", "float32", "int64", "complex128"])
def test_every_size_of_table_and_of_value(loops, dtype):
    for rows, width in itertools.product([1, 3, 17, 64, 1100], [2, 3, 5, 16, 17, 31, 32, 49]):
        columns = make(rows, width, [dtype])
        frame = pd.DataFrame(columns, copy=False)  # a block for each column
        assert_values(tc.as_tensor(frame), np.column_stack(list(columns.values())))


@pytest.mark.parametrize(("rows", "width"), [(70_001, 9), (3001, 200), (300_000, 2)])
@pytest.mark.parametrize("dtypes", [["f8"], ["f4", "?", "i8", "u1"]], ids="".join)
def test_a_large_table_is_joined_in_bands(rows, width, dtypes):
    columns = make(rows, width, dtypes)
    expected = np.column_stack(list(columns.values()))
    table = pa.table(columns)
    for data in (pd.DataFrame(columns), table, pa.Table.from_batches(table.to_batches(999))):
        assert np.array_equal(tc.as_tensor(data).numpy(), expected)
        assert np.array_equal(tc.as_tensor(data, torch.float32).numpy(), expected)


def test_columns_may_be_strided_swapped_or_encoded():
    plain = np.arange(3000)
    frame = pd.DataFrame(
        {"a": plain[::-1], "b": plain.repeat(2)[::2], "c": plain.astype(">f4")}, copy=False
    )
    assert_values(tc.as_tensor(frame), np.column_stack([plain[::-1], plain, plain]).astype("f8"))
    table = pa.table(
        {
            "bits": plain % 3 == 0,
            "codes": pa.array(plain % 7).dictionary_encode(),
            "runs": pc.run_end_encode(plain // 200),
        }
    )
    expected = np.column_stack([plain % 3 == 0, plain % 7, plain // 200])
    assert_values(tc.as_tensor(table.slice(5)), expected[5:])
    assert_values(tc.stack([table, table], 2), np.stack([expected] * 2, 2))


def test_short_and_long_tables_have_the_same_common_dtype():
    """pyarrow joins a short table itself, by rules of its own. A reader is always joined here."""
    columns = {name: pa.array(np.array([-1, 1]).astype(name)) for name in REAL_DTYPES}
    columns["uint64"] = pa.array(np.uint64([2**63, 1]))
    for names in itertools.chain(*(itertools.product(REAL_DTYPES, repeat=n) for n in (2, 3))):
        table = pa.table([columns[name] for name in names], list(names))
        ours, theirs = tc.as_tensor(table.to_reader()), tc.as_tensor(table)
        assert (ours.dtype, ours.tolist()) == (theirs.dtype, theirs.tolist()), names


@pytest.mark.parametrize("dtype", ["bool", "float16", "int64"])
@pytest.mark.parametrize("chunks", [3, 50])
def test_chunks_are_joined_into_memory_of_their_own(dtype, chunks):
    values = make(5000, 1, [dtype])["0"]
    column = pa.chunked_array(np.array_split(values, chunks))
    assert_values(tc.as_tensor(column, torch.float32), values.astype("f4"))
    assert_values(tc.as_tensor([column]), values[None])
    assert tc.explain(column).action == "copy"
    tc.as_tensor(column).zero_()
    assert_values(tc.as_tensor(column), values)
    with pytest.raises(ValueError, match="has 1 null"):
        tc.as_tensor(pa.chunked_array([*column.chunks, pa.nulls(1, column.type)]))


@pytest.mark.parametrize("rows", [2, 1000])
def test_integers_beside_floats_keep_every_digit_in_an_integer_dtype(rows):
    columns = {"id": np.full(rows, 2**60 + 1), "x": np.full(rows, 2.5)}
    for make in (pa.table, pa.record_batch, pd.DataFrame, pl.DataFrame):
        assert tc.as_tensor(make(columns), torch.int64)[-1].tolist() == [2**60 + 1, 2]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [4, 5, 11, 50])
@pytest.mark.parametrize("stored", ["f8", "f8 i8 f4 i4 u8 i2"])
def test_each_column_is_rounded_once_as_numpy_rounds_it(loops, dtype, width, stored):
    rng = np.random.default_rng(0)
    kinds = itertools.cycle(stored.split())
    columns = [np.frombuffer(rng.bytes(8 * 601), next(kinds))[:601] for _ in range(width)]
    frame = pd.DataFrame(dict(enumerate(columns)), copy=False)
    with np.errstate(all="ignore"):
        expected = np.column_stack([column.astype(dtype) for column in columns])
    np.testing.assert_array_equal(tc.as_tensor(frame, getattr(torch, dtype)).numpy(), expected)


def test_a_long_column_of_short_chunks_is_cast_in_slices():
    values = (np.arange(5_000_000) % 251).astype("u1")
    column = pa.chunked_array(np.split(values, 500))
    for data in (column, pl.from_arrow(column, rechunk=False)):
        assert np.array_equal(tc.as_tensor(data, torch.int16).numpy(), values)
