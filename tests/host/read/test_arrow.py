import ctypes
import datetime
import decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.arrays import NUMPY_DTYPES, address, assert_values, sample
from support.arrow import ArrowProducer
from support.processes import run_python

import tensorconv_ext as tc

REAL = [name for name in NUMPY_DTYPES if "complex" not in name]


@pytest.mark.parametrize("dtype", REAL)
def test_primitives_slices_and_chunks(dtype):
    values = sample(dtype, (21,))
    array = pa.array(values)
    assert_values(tc.as_tensor(array), values)
    assert_values(tc.as_tensor(array[3:14]), values[3:14])
    assert_values(tc.as_tensor(pa.chunked_array([array[:5], array[:0], array[5:]])), values)
    assert_values(tc.as_tensor(pa.chunked_array([], array.type)), values[:0])
    assert_values(tc.as_tensor(pl.Series(values)[2:]), values[2:])
    halves = tc.as_tensor(pa.chunked_array([array, array]), torch.float64)
    assert halves.tolist() == values.tolist() * 2


@pytest.mark.parametrize("wrap", [lambda a: a, lambda a: pa.chunked_array([a]), pl.Series])
def test_one_chunk_is_shared_but_never_written_and_released_at_the_end(wrap):
    before = pa.total_allocated_bytes()
    array = pa.array([1, 2, 3])
    result = tc.as_tensor(wrap(array))
    assert (address(result) == array.buffers()[1].address) == tc._C.copy_on_write
    assert result.add_(1).tolist() == [2, 3, 4] and array.to_pylist() == [1, 2, 3]
    del array, result
    assert pa.total_allocated_bytes() == before


@pytest.mark.parametrize(
    ("data", "count"),
    [
        (pa.array([2**53 + 1, None]), 1),
        (pa.chunked_array([[None, 1], [None, None]], pa.int8()), 3),
        (pa.array([True, None]), 1),
        (pa.array([None, None]), 2),
        (pa.array([[1, None], [3, 4]], pa.list_(pa.int8(), 2)), 1),
        (pa.array([[1, 2], None], pa.list_(pa.int8(), 2)), 1),
        (pa.array([[1, 2], None]), 1),
        (pa.array([1, None]).dictionary_encode(), 1),
        (pa.table({"a": [1, 2], "b": [1.0, None]}), 1),
        (pl.Series([1, None]), 1),
        (pl.DataFrame({"a": [None, 1]}), 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_nulls_are_counted_and_refused(data, count):
    with pytest.raises(ValueError, match=f"has {count} null.*fill_null"):
        tc.as_tensor(data)


def test_a_slice_past_the_nulls_converts():
    assert tc.as_tensor(pa.array([None, 2**53 + 1])[1:]).tolist() == [2**53 + 1]


@pytest.mark.parametrize("kind", [lambda t: pa.list_(t, 2), pa.list_, pa.large_list])
def test_lists_of_one_length_become_axes_and_honour_the_offset(kind):
    values = sample("int32", (5, 2, 2))
    array = pa.array(values.tolist(), kind(kind(pa.int32())))
    assert_values(tc.as_tensor(array[1:]), values[1:])
    assert_values(tc.as_tensor(pa.chunked_array([array[:2], array[2:]])), values)
    assert (
        tc.as_tensor(pa.array([[True, False]] * 9, kind(pa.bool_()))[7:]).tolist() == [[1, 0]] * 2
    )


def test_ragged_lists_are_refused():
    for data in (pa.array([[1], [1, 2]]), pa.chunked_array([[[1]], [[1, 2]]])):
        with pytest.raises(ValueError, match="ragged"):
            tc.as_tensor(data)


@pytest.mark.parametrize("permutation", [None, [2, 0, 1], [1, 0, 2]])
def test_a_fixed_shape_tensor_follows_its_permutation(permutation):
    flat = np.arange(72).reshape(3, 24)
    kind = pa.fixed_shape_tensor(pa.int64(), (2, 3, 4), permutation=permutation)
    array = pa.ExtensionArray.from_storage(kind, pa.array(flat.tolist(), kind.storage_type))
    expected = np.stack([row.reshape(2, 3, 4).transpose(permutation or [0, 1, 2]) for row in flat])
    assert_values(tc.as_tensor(array[1:]), expected[1:])
    assert_values(tc.as_tensor(pa.chunked_array([array[:1], array[1:]])), expected)


def test_dictionaries_are_decoded_and_bool8_is_normalised():
    assert tc.as_tensor(pa.array([5.0, 7, 5, 9]).dictionary_encode()[1:]).tolist() == [7, 5, 9]
    loose = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, -3], pa.int8()))
    assert tc.as_tensor(loose).view(torch.uint8).tolist() == [0, 1]


def test_tables_become_rows_by_columns_in_numpys_common_dtype():
    columns = {"a": np.array([2**40 + 1, 2, 3]), "b": np.float32([0.5, 1, 2]), "c": [True] * 3}
    expected = np.column_stack(list(columns.values()))
    table = pa.table(columns)
    for data in (table, table.to_batches()[0], pl.DataFrame(columns), table.to_reader(1)):
        assert_values(tc.as_tensor(data), expected)
    assert_values(tc.as_tensor(table.slice(1)), expected[1:])
    assert_values(tc.as_tensor(table.slice(0, 0)), expected[:0])
    assert tc.tensor(table, dtype=torch.int64).tolist() == expected.astype(int).tolist()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (pa.array(["a"]), "text"),
        (pl.Series(["a"]), "text"),
        (pa.array([datetime.date(2020, 1, 1)]), "dates"),
        (pa.array([decimal.Decimal(1)]), "decimals"),
        (pa.array([{"x": 1}]), "records"),
        (pl.Series([{"x": 1}]), "records"),
        (pa.array([bytes(16)], pa.uuid()), "arrow.uuid"),
        (pa.table({"n": [1], "label": ["a"]}), "column 'label'.*text"),
        (pl.DataFrame({"n": [1], "rows": [[1]]}), "column 'rows'.*lists"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_is_no_number_is_named(data, message):
    with pytest.raises(TypeError, match=message):
        tc.as_tensor(data)


def test_a_one_shot_stream_is_not_consumed_by_explain_or_a_refusal_and_may_fail():
    reader = pa.table({"a": [1, 2]}).to_reader()
    assert tc.explain(reader).action == "copy"
    with pytest.raises(ValueError, match="copy=False"):
        tc.as_tensor(reader, copy=False)
    assert tc.as_tensor(reader).tolist() == [[1], [2]]
    failing = pa.RecordBatchReader.from_batches(reader.schema, (1 / 0 for _ in "x"))
    with pytest.raises(ValueError, match="stream.*failed.*division by zero"):
        tc.as_tensor(failing)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"length": -1}, "length"),
        ({"offset": -1}, "offset"),
        ({"offset": 2**62}, "offset"),
        ({"n_buffers": 3}, "n_buffers"),
        ({"n_children": 1}, "n_children"),
        ({"null_count": 1}, "no validity bitmap"),
        ({"buffers": (ctypes.c_void_p * 2)()}, "data buffer"),
        ({"format": None}, "format"),
        ({"format": b"+w:2"}, "one child"),
    ],
)
def test_a_malformed_array_is_refused_and_released_once(changes, message):
    producer = ArrowProducer(np.arange(4), **changes)
    with pytest.raises(ValueError, match=f"malformed.*{message}"):
        tc.as_tensor(producer)
    assert producer.released == ["array", "schema"]


def test_polars_and_pandas_need_no_pyarrow():
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import pandas, polars
        for library in (pandas, polars):
            print(tc.as_tensor(library.DataFrame({"a": [1], "b": [2.5]})).tolist(), end="")
    """
    assert run_python(code) == "[[1.0, 2.5]]" * 2
