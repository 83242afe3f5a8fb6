"""One table gives one answer: by every function, in every order and chunking, from every library.

Each seed makes a table of Python numbers, and says from those alone what must come of it. An answer
is a dtype with the values, or REFUSED.
"""

import io
import math
import random
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
import torch
import xarray
from support.arrays import REAL_DTYPES

import tensorconv_ext as tc

REFUSED = "refused"
TARGETS = [torch.bool, torch.uint8, torch.int16, torch.int32, torch.int64, torch.uint64]
TARGETS += [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64]
EDGES = [-1, 127, 255, 50256, 70000, 2**24 + 1, 2**31, 2**53 + 1, 2**62, 1234567890123456789]
EDGES += [2**64 - 1, -(2**63)]
FLOATS = [0.1, -0.5, 255.5, 1700000031.5, 1e19, math.inf]


class Column(NamedTuple):
    dtype: str
    values: list  # None is a null

    def filled(self, value=0):
        return np.array([value if v is None else v for v in self.values], self.dtype)

    def nulls(self):
        return np.array([v is None for v in self.values], bool)

    def arrow(self):
        return pa.array(self.filled(), mask=self.nulls())


def random_values(rng, dtype, count, edges):
    if dtype == "bool":
        return [rng.random() < 0.5 for _ in range(count)]
    values = [rng.randrange(100) for _ in range(count)]
    kind = np.dtype(dtype).kind
    pool = FLOATS if kind == "f" else [n for n in EDGES if fits(n, np.iinfo(dtype))]
    for _ in range(edges if count else 0):
        values[rng.randrange(count)] = rng.choice(pool)
    with np.errstate(over="ignore"):
        return np.array(values, dtype).tolist()


def fits(number, limits):
    return limits.min <= number <= limits.max


def random_table(rng, dtypes=REAL_DTYPES, nulls=0.15, least_rows=0):
    rows, table = rng.choice([least_rows, 1, 2, 7, 30, 30, 500]), {}
    for number in range(rng.randint(1, 4)):
        dtype = rng.choice(dtypes)
        values = random_values(rng, dtype, rows, rng.choice([0, 0, 1, 2]))
        if rows > 1 and rng.random() < nulls:
            values[rng.randrange(rows)] = None
        table[f"c{number}"] = Column(dtype, values)
    return table


def shuffled(rng, table):
    """The table with its columns and rows in another order."""
    rows = len(next(iter(table.values())).values)
    order = rng.sample(range(rows), rows)
    return {
        name: table[name]._replace(values=[table[name].values[row] for row in order])
        for name in rng.sample(list(table), len(table))
    }


def cut(rng, array):
    cuts = sorted(rng.randint(0, len(array)) for _ in range(rng.choice([0, 2, 12])))
    ends = zip([0, *cuts], [*cuts, len(array)], strict=True)
    return pa.chunked_array([array[start:end] for start, end in ends], array.type)


def in_chunks(rng, table):
    return pa.table({name: cut(rng, column.arrow()) for name, column in table.items()})


def nullable(column):
    arrays = {"b": pd.arrays.BooleanArray, "f": pd.arrays.FloatingArray}
    make = arrays.get(np.dtype(column.dtype).kind, pd.arrays.IntegerArray)
    return make(column.filled(), column.nulls())


def by_column(frame, make):
    return lambda rng, table: frame({name: make(column) for name, column in table.items()})


def records(rng, table):
    plain = np.rec.fromarrays([c.filled() for c in table.values()], names=list(table))
    mask = np.rec.fromarrays([c.nulls() for c in table.values()], names=list(table))
    with np.errstate(over="ignore"):  # of the default fill value, for float16
        return np.ma.array(plain, mask=mask) if has_nulls(table) else plain


def has_nulls(table):
    return any(None in column.values for column in table.values())


WITH_NULLS = {
    "pyarrow": by_column(pa.table, Column.arrow),
    "batch": by_column(pa.record_batch, Column.arrow),
    "chunks": in_chunks,
    "reader": lambda rng, table: in_chunks(rng, table).to_reader(),
    "polars": lambda rng, table: pl.from_arrow(in_chunks(rng, table), rechunk=False),
    "pandas arrow": lambda rng, table: in_chunks(rng, table).to_pandas(types_mapper=pd.ArrowDtype),
}
WITHOUT_HALVES = {
    "dictionaries": by_column(pa.table, lambda column: column.arrow().dictionary_encode()),
    "runs": by_column(pa.table, lambda column: pc.run_end_encode(column.arrow())),
    "pandas nullable": by_column(pd.DataFrame, nullable),
    "pandas categories": by_column(pd.DataFrame, lambda column: pd.Categorical(nullable(column))),
}
WITHOUT_NULLS = {
    "pandas": by_column(pd.DataFrame, Column.filled),
    "pandas sparse": by_column(pd.DataFrame, lambda c: pd.arrays.SparseArray(c.filled())),
}
ONLY_COLUMNS = {"records": records}


def libraries(table):
    halves = any(column.dtype == "float16" for column in table.values())
    found = WITH_NULLS if halves else WITH_NULLS | WITHOUT_HALVES
    return found if has_nulls(table) else found | WITHOUT_NULLS


def answer(convert, *arguments):
    try:
        tensor = convert(*arguments)
    except (ValueError, OverflowError):
        return REFUSED
    return tensor.dtype, tensor.tolist()


def cast(values, dtype):
    """The rule for a list, in Python's exact arithmetic. None if a value does not fit."""
    if None in values:
        return None
    if dtype == torch.bool:
        return [bool(v) for v in values]
    if dtype.is_floating_point or dtype.is_complex:
        if not all(isinstance(v, float) or fits(v, torch.finfo(dtype)) for v in values):
            return None
        return torch.tensor([float(v) for v in values], dtype=torch.float64).to(dtype).tolist()
    if not all(math.isfinite(v) and fits(int(v), torch.iinfo(dtype)) for v in values):
        return None
    return [int(v) for v in values]


def expected_of(table, dtype=None):
    common = np.result_type(*(column.dtype for column in table.values()))
    result = dtype or getattr(torch, common.name)
    columns = [cast(column.values, result) for column in table.values()]
    if None in columns or (not dtype and columns != [c.values for c in table.values()]):
        return REFUSED
    return result, [list(row) for row in zip(*columns, strict=True)]


WITH_DTYPE = {
    "as_tensor": tc.as_tensor,
    "tensor": lambda data, dtype: tc.tensor(data, dtype=dtype),
    "stack": lambda data, dtype: tc.stack([data], dtype=dtype)[0],
    "stack along the last axis": lambda data, dtype: tc.stack([data], -1, dtype=dtype)[..., 0],
    "stack of an iterator": lambda data, dtype: tc.stack(iter([data]), dtype=dtype)[0],
    "pad": lambda data, dtype: tc.pad([data], dtype=dtype)[0][0],
}
WITHOUT_DTYPE = {
    "collate": lambda data, _: tc.collate([{"x": data}])["x"][0],
    "collate with pad": lambda data, _: tc.collate([{"x": data}], pad=0)["x"][0],
    "tree": lambda data, _: tc.tree.as_tensor({"x": data})["x"],
}


def routes(dtype):
    return WITH_DTYPE if dtype else WITH_DTYPE | WITHOUT_DTYPE


@pytest.mark.parametrize("seed", range(25))
def test_a_table_as_one_tensor(seed):
    rng = random.Random(seed)
    for _ in range(10):
        table = random_table(rng)
        for dtype in (None, rng.choice(TARGETS)):
            for library, make in libraries(table).items():
                table = shuffled(rng, table)
                expected = expected_of(table, dtype)
                for name, route in routes(dtype).items():
                    found = answer(route, make(rng, table), dtype)
                    assert found == expected, (library, name, dtype, table)


def one_of_columns(data, name, null):
    return tc.columns(data, [name], null=null)[name]


@pytest.mark.parametrize("seed", range(25))
def test_a_column_alone_and_among_the_columns(seed):
    rng = random.Random(seed)
    for _ in range(10):
        table, null = random_table(rng, nulls=0.3), rng.choice([None, 0, 1])
        for library, make in (libraries(table) | ONLY_COLUMNS).items():
            table = shuffled(rng, table)
            name, column = next(iter(table.items()))
            values = [null if v is None else v for v in column.values]
            expected = REFUSED if None in values else (getattr(torch, column.dtype), values)
            found = answer(one_of_columns, make(rng, table), name, null)
            assert found == expected, (library, null, table)
            if library in ("reader", "records"):
                continue
            dtype, data = rng.choice([None, rng.choice(TARGETS)]), make(rng, table)[name]
            expected = expected_of({name: column}, dtype)
            if expected != REFUSED:
                expected = expected[0], [row[0] for row in expected[1]]
            for route_name, route in routes(dtype).items():
                assert answer(route, data, dtype) == expected, (library, route_name, dtype, column)


def list_columns(rng, rows, dtype):
    """The last ones hold Python's numbers, and so only its dtypes."""
    item = pa.from_numpy_dtype(np.dtype(dtype))
    lists = pa.array([np.array(row, dtype) for row in rows], pa.list_(item))
    yield lists
    yield cut(rng, lists.cast(pa.large_list(item)))
    yield pa.table({"a": cut(rng, lists)}).to_reader()
    yield pl.from_arrow(cut(rng, lists), rechunk=False)
    yield pd.Series(pd.arrays.ArrowExtensionArray(cut(rng, lists)))
    yield lists.to_pandas()
    yield lists.to_pandas().to_frame("a")
    if dtype in ("bool", "int64", "float64"):
        yield pd.Series(rows)
        yield pd.DataFrame({"a": rows})
        yield pl.Series(rows, dtype=pl.Object)
        yield pl.Series("a", rows, dtype=pl.Object).to_frame()


@pytest.mark.parametrize("seed", range(25))
def test_a_column_of_lists(seed):
    rng = random.Random(seed)
    for _ in range(15):
        stored = rng.choice([*REAL_DTYPES, "int64", "float64"])
        lengths = [rng.randint(1, 3)] * 3
        lengths += [rng.randint(0, 4) for _ in range(rng.choice([0, 5]))]
        rows = [random_values(rng, stored, n, rng.random() < 0.2) for n in lengths]
        rng.shuffle(rows)
        padded = [row + [0] * (max(lengths) - len(row)) for row in rows]
        for dtype in (None, rng.choice(TARGETS)):
            result = dtype or getattr(torch, stored)
            values = [cast(row, result) for row in padded]
            expected = REFUSED if None in values else (result, values)
            for data in list_columns(rng, rows, stored):
                found = answer(lambda d, t: tc.pad(d, dtype=t)[0], data, dtype)
                assert found == expected, (data, dtype)
            for name, route in routes(dtype).items() if len(set(lengths)) == 1 else ():
                for data in list_columns(rng, rows, stored):
                    assert answer(route, data, dtype) == expected, (name, data, dtype)


def as_csv(table):
    cells = ([name, *("" if v is None else repr(v) for v in c.values)] for name, c in table.items())
    lines = (",".join([str(number), *row]) for number, row in enumerate(zip(*cells, strict=True)))
    return io.BytesIO("\n".join(lines).encode())


CSV_READERS = {
    "pandas": pd.read_csv,
    "xarray": lambda file: xarray.Dataset(pd.read_csv(file)),
    "pandas nullable": lambda file: pd.read_csv(file, dtype_backend="numpy_nullable"),
    "pandas arrow": lambda file: pd.read_csv(file, dtype_backend="pyarrow", engine="pyarrow"),
    "pyarrow": pyarrow.csv.read_csv,
    "pyarrow reader": pyarrow.csv.open_csv,
    "polars": pl.read_csv,
}


@pytest.mark.parametrize("seed", range(25))
def test_a_csv_file_with_empty_cells(seed):
    """pandas itself reads the integers of a column with an empty cell as float64."""
    rng = random.Random(seed)
    for _ in range(4):
        table = random_table(rng, ["bool", "int32", "float64"], nulls=0.6, least_rows=1)
        null = rng.choice([0, 1])
        for library, read in CSV_READERS.items():
            table = shuffled(rng, table)
            found = tc.columns(read(as_csv(table)), table, null=null)
            for name, column in table.items():
                dtype = column.dtype.replace("int32", "int64")
                if library in ("pandas", "xarray") and None in column.values and dtype != "bool":
                    dtype = "float64"
                expected = getattr(torch, dtype), column.filled(null).tolist()
                assert (found[name].dtype, found[name].tolist()) == expected, (library, column)
            if library in ("xarray", "pyarrow reader"):
                continue
            frame = read(as_csv(table))
            data = frame.drop("0") if library == "polars" else frame.drop(columns=["0"])
            for name, route in WITH_DTYPE.items():
                dtype = rng.choice([torch.int64, torch.int32, torch.bool])
                found = answer(route, data, dtype)
                assert found == expected_of(table, dtype), (library, name, dtype, table)
