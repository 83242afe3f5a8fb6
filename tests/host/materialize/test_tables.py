"""A table's columns are read where they lie, and written once."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from support.memory import peak_bytes

import tensorconv_ext as tc

ROWS = 1 << 22
COLUMNS = {"a": np.arange(ROWS), "b": np.ones(ROWS, np.float32), "c": np.zeros(ROWS, bool)}
SIZE = ROWS * len(COLUMNS) * 8
tables = pytest.mark.parametrize("make", [pa.table, pd.DataFrame])
pytestmark = pytest.mark.resident_memory


@tables
def test_explain_and_a_refusal_copy_nothing(make):
    table = make(COLUMNS)

    def ask():
        assert tc.explain(table).action == "copy"
        assert tc.shape_of(table) == (ROWS, 3)
        with pytest.raises(ValueError, match="copy=False"):
            tc.as_tensor(table, copy=False)

    assert peak_bytes(ask) < SIZE / 20


@tables
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32])
def test_a_conversion_takes_the_memory_of_its_result(make, dtype):
    table = make(COLUMNS)
    assert peak_bytes(lambda: tc.tensor(table, dtype=dtype)) < 1.2 * SIZE * dtype.itemsize / 8
