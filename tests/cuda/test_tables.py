"""Tables on their way to a device, and device exports, which Arrow's C interface cannot carry."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numba import cuda
from support.gpu import count, take_journal

import tensorconv_ext as tc


@pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
def test_columns_and_tables_go_to_the_device(make):
    table = make({"a": [1, 2], "b": [[0.5], [1.5]], "c": [True, None]})
    result = tc.columns(table, null=False, device="cuda")
    assert {t.device.type for t in result.values()} == {"cuda"}
    assert [t.cpu().tolist() for t in result.values()] == [[1, 2], [[0.5], [1.5]], [True, False]]
    joined = tc.as_tensor(make({"a": [1, 2], "b": [True, False]}), device="cuda")
    assert joined.cpu().tolist() == [[1, 1], [2, 0]]


@pytest.mark.simulator
@pytest.mark.parametrize("rows", [6, 3000])
def test_chunks_and_columns_travel_in_one_transfer_with_no_wait(rows):
    values = np.arange(rows)
    column = pa.chunked_array(np.split(values, 3))
    table = pa.table({"a": column, "b": pa.array(values / 2)})
    both = np.column_stack([values, values / 2])
    for data, expected in ((column, values), (table, both), (table.to_pandas(), both)):
        take_journal()
        result = tc.as_tensor(data, torch.float32, "cuda")
        journal = take_journal()
        assert (count(journal, "upload"), count(journal, "host_wait")) == (1, 0)
        assert np.array_equal(result.cpu().numpy(), expected)


def test_records_on_a_device_are_refused_with_the_way_out():
    records = np.array([(1, 0.5), (2, 1.5)], [("id", "i8"), ("x", "f4")])
    on_device = cuda.to_device(records)
    for data in (on_device, on_device[0], cuda.managed_array(2, records.dtype)):
        with pytest.raises(TypeError, match=r"is on a device; pass its copy_to_host\(\)"):
            tc.columns(data)
    result = tc.columns(on_device.copy_to_host(), device="cuda")
    assert {name: t.tolist() for name, t in result.items()} == {"id": [1, 2], "x": [0.5, 1.5]}


def test_the_cast_of_a_column_is_checked_on_its_way_to_the_device():
    column, row = pa.array([50256]), torch.ones(1, device="cuda")
    for convert in (
        lambda: tc.as_tensor(column, torch.int16, "cuda"),
        lambda: tc.stack([row, column], dtype=torch.int16),
        lambda: tc.pad([row, column], dtype=torch.int16),
        lambda: tc.pad(pa.array([[50256]]), dtype=torch.int16, device="cuda"),
    ):
        with pytest.raises(OverflowError, match="50256"):
            convert()
    with pytest.raises(ValueError, match="column 'id'"):
        tc.tree.as_tensor([pd.DataFrame({"id": [2**53 + 1], "x": [0.5]})], device="cuda")


def test_a_device_export_offers_neither_arrow_nor_bytes():
    exported = tc.export(torch.empty(3, device="cuda"))
    assert not hasattr(exported, "__arrow_c_array__")
    with pytest.raises(BufferError, match="call cpu"):
        exported.tobytes()
