"""Streams whose producer refills its buffers, is interrupted, or repeats a large dictionary."""

import decimal
import random
import signal

import numpy as np
import pyarrow as pa
import pytest
import torch
from support.arrow import Altered, random_column
from support.memory import peak_bytes

import tensorconv_ext as tc

ROUTES = {
    "as_tensor": tc.as_tensor,
    "stack": lambda data: tc.stack([data])[0],
    "pad": lambda data: tc.pad(data)[0],
    "columns": lambda data: tc.columns(data)["a"],
    "tree": lambda data: tc.tree.as_tensor({"x": data})["x"],
}
routes = pytest.mark.parametrize("route", ROUTES.values(), ids=ROUTES)
PAIRS = pa.schema({"a": pa.list_(pa.int64())})


def refilling(batches=3):
    values, offsets = np.zeros(4, np.int64), np.int32([0, 2, 4])

    def generate():
        for number in range(batches):
            values[:] = np.arange(4) + 4 * number
            yield pa.record_batch({"a": pa.ListArray.from_arrays(offsets, values)})
        values[:] = offsets[:] = -1

    return pa.RecordBatchReader.from_batches(PAIRS, generate())


class Container:
    def __init__(self, stream):
        self.stream = stream

    def __arrow_c_stream__(self, requested_schema=None):
        return self.stream().__arrow_c_stream__()

    def __len__(self):
        return 6


@routes
@pytest.mark.parametrize("batches", [1, 3])
def test_each_batch_of_a_refilling_reader_is_taken_as_it_was(route, batches):
    assert route(refilling(batches)).tolist() == np.arange(4 * batches).reshape(-1, 2).tolist()


@routes
def test_a_container_that_refills_is_read_again_or_refused(route):
    assert route(Container(refilling)).tolist() == np.arange(12).reshape(-1, 2).tolist()
    once = refilling()
    with pytest.raises(ValueError, match="reuse one buffer.*from_stream"):
        route(Container(lambda: once))


def scribbling(table, rows):
    """Each batch has buffers of its own, which are overwritten once the next is asked for."""

    def generate():
        for batch in table.to_batches(rows):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, table.schema) as writer:
                writer.write_batch(batch)
            memory = bytearray(sink.getvalue())
            yield pa.ipc.open_stream(pa.py_buffer(memory)).read_next_batch()
            memory[:] = b"\x55" * len(memory)

    return pa.RecordBatchReader.from_batches(table.schema, generate())


@pytest.mark.parametrize("seed", range(5))
def test_every_encoding_is_copied_with_its_nulls(seed):
    rng = random.Random(seed)
    for _ in range(60):
        column, _ = random_column(rng, rng.randint(1, 40), rng.choice([0, 0.2]))
        table = pa.table({"text": ["x"] * len(column), "a": column})
        expected = tc.columns(table, ["a"], null=1)["a"]
        rows = rng.randint(1, 12)
        readers = [table.to_reader(rows)]
        if "dictionary" not in str(column.type):  # IPC cannot write every nesting of those
            readers.append(scribbling(table, rows))
        for reader in readers:
            found = tc.columns(reader, ["a"], null=1)["a"]
            assert found.dtype == expected.dtype and (found == 1).all() == (expected == 1).all()
            assert (expected == 1).all() or found.tolist() == expected.tolist(), column.type


def test_a_first_batch_of_nulls_gets_the_length_of_later_lists():
    table = pa.table({"a": pa.DictionaryArray.from_arrays([None, 0], [[1, 2]])})
    assert tc.columns(table.to_reader(1), null=0)["a"].tolist() == [[0, 0], [1, 2]]


@pytest.mark.parametrize(
    ("array", "buffer"),
    [
        (pa.array([[1], [2]]), np.int32([0, 1, 9])),
        (pa.array([[1], [2]]), np.int32([0, -1, 2])),
        (pa.ListViewArray.from_arrays([0, 1], [1, 1], [1, 2]), np.int32([0, 2**31 - 1])),
        (pa.array([1, 2]).dictionary_encode(), np.int32([0, 2])),
        (pa.array([1, 2]).dictionary_encode(), np.int32([0, -1])),
    ],
)
def test_a_malformed_batch_is_refused_before_it_is_copied(array, buffer):
    batch = pa.record_batch(Altered(pa.record_batch({"a": array}), 0, buffer=(1, buffer)))
    with pytest.raises(ValueError, match="malformed"):
        tc.as_tensor(pa.RecordBatchReader.from_batches(batch.schema, [batch]))


@pytest.mark.resident_memory
@pytest.mark.parametrize("kind", ["slices", "dictionary", "views"])
def test_a_batch_takes_the_memory_of_its_own_rows(kind):
    values = np.random.default_rng(0).permutation(200_000)
    column = {
        "slices": lambda: pa.array(values),
        "dictionary": lambda: pa.DictionaryArray.from_arrays(values, np.arange(len(values))),
        "views": lambda: pa.LargeListViewArray.from_arrays(
            values, np.ones_like(values), np.arange(len(values))
        ),
    }[kind]()
    reader, results = pa.table({"a": column}).to_reader(1000), []
    assert peak_bytes(lambda: results.append(tc.as_tensor(reader))) < 20 * values.nbytes
    assert np.array_equal(results[0].numpy().ravel(), values)


def test_list_views_that_lie_all_over_their_child_are_read_in_many_chunks():
    order = np.random.default_rng(0).permutation(100)
    items = pa.array([None if n == 7 else decimal.Decimal(n) for n in range(100)])
    views = pa.LargeListViewArray.from_arrays(order, np.ones_like(order), items)
    table = pa.Table.from_batches(pa.table({"a": views, "n": order}).to_batches(3))
    result = tc.columns(table, null=7)
    assert result["a"][:, 0].tolist() == result["n"].tolist() == order.tolist()


def failing(action, closed):
    def generate():
        try:
            yield pa.record_batch({"a": [[1]]})
            action()
            yield pa.record_batch({"a": [[2]]})
        finally:
            closed.append(True)

    return pa.RecordBatchReader.from_batches(PAIRS, generate())


def raising(error):
    def action():
        raise error

    return action


@routes
def test_ctrl_c_inside_a_reader_is_a_keyboard_interrupt(route):
    closed, allocated = [], pa.total_allocated_bytes()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            route(failing(lambda: signal.raise_signal(signal.SIGINT), closed))
    finally:
        signal.signal(signal.SIGINT, previous)
    assert closed and pa.total_allocated_bytes() <= allocated


@pytest.mark.parametrize("code", [None, 3, "stopped"])
def test_an_exit_inside_a_reader_keeps_its_code(code):
    with pytest.raises(SystemExit) as caught:
        tc.as_tensor(failing(raising(SystemExit() if code is None else SystemExit(code)), []))
    assert caught.value.code == code


def test_a_lack_of_memory_is_a_memory_error_and_any_other_failure_a_value_error():
    with pytest.raises(MemoryError, match="stream"):
        tc.as_tensor(failing(raising(MemoryError()), []))
    with pytest.raises(ValueError, match="stream.*failed"):
        tc.as_tensor(failing(raising(RuntimeError("no\nKeyboardInterrupt")), []))


def test_chunks_that_share_a_dictionary_or_have_their_own_get_their_own_values():
    numbers = [decimal.Decimal(n) for n in range(50)]
    whole = pa.array([None, *numbers], pa.decimal128(9, 0))
    entries = [whole, whole[1:], whole, whole[2:], whole[1:], whole[1:30]]
    column = pa.chunked_array([pa.DictionaryArray.from_arrays([3, 1], each) for each in entries])
    assert tc.as_tensor(column, torch.int8).tolist() == column.to_pylist()
    nulls = pa.chunked_array([pa.DictionaryArray.from_arrays([0, 1], whole)] * 3)
    assert tc.columns(pa.table({"a": nulls}), null=-1)["a"].tolist() == [-1, 0] * 3
    with pytest.raises(ValueError, match="has 3 null"):
        tc.as_tensor(nulls, torch.int8)


def test_chunks_of_list_views_ignore_a_fault_in_items_that_no_list_uses():
    items = pa.array([*map(decimal.Decimal, range(100)), decimal.Decimal(1000)])
    order = np.random.default_rng(0).permutation(100)
    views = pa.LargeListViewArray.from_arrays(order, np.ones_like(order), items)
    chunks = pa.chunked_array([views[start : start + 10] for start in range(0, 100, 10)])
    assert tc.as_tensor(chunks, torch.int8)[:, 0].tolist() == order.tolist()
