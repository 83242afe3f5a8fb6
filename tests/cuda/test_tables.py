"""Tables on their way to a device, and device exports, which Arrow's C interface cannot carry."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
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


def test_a_device_export_offers_neither_arrow_nor_bytes():
    exported = tc.export(torch.empty(3, device="cuda"))
    assert not hasattr(exported, "__arrow_c_array__")
    with pytest.raises(BufferError, match="call cpu"):
        exported.tobytes()
