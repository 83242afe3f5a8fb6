"""explain() and shape_of() copy no values and consume nothing, whatever the form of the source."""

import array

import dask.array as da
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from support.memory import peak_bytes

import tensorconv_ext as tc

COUNT = 5_000_000  # so that a copy gets new pages, and shows in the resident memory


def objects(*items):
    return np.fromiter(items, object)


def list_views():
    starts = np.arange(0, COUNT, 1000)[::-1]
    views = pa.LargeListViewArray.from_arrays(starts, np.full_like(starts, 1000), np.ones(COUNT))
    return pa.Table.from_batches(pa.table({"a": views}).to_batches(100))


class Container:
    """Both of its chunks lie at one address, as if it had refilled one buffer."""

    def __init__(self, values):
        self.column = pa.chunked_array([values, values])

    def __arrow_c_stream__(self, requested_schema=None):
        return self.column.__arrow_c_stream__()

    def __len__(self):
        return len(self.column)


LARGE = {
    "tensor": lambda: torch.ones(COUNT, dtype=torch.float64),
    "reversed": lambda: np.ones(COUNT)[::-1],
    "buffer": lambda: array.array("d", bytes(8 * COUNT)),
    "chunks": lambda: pa.chunked_array([np.ones(COUNT), np.ones(1)]),
    "runs": lambda: pa.RunEndEncodedArray.from_arrays([COUNT], [1.0]),
    "list views": list_views,
    "frame": lambda: pd.DataFrame({"a": np.ones(COUNT), "b": np.ones(COUNT, int)}),
    "list of arrays": lambda: [np.ones(COUNT)] * 2,
    "objects of two dtypes": lambda: objects(np.ones(COUNT, "f4"), np.ones(COUNT, "i4")),
    "objects with strides": lambda: objects(np.ones(COUNT, int)[::-1]),
    "objects that are tensors": lambda: objects(torch.ones(COUNT, dtype=torch.int64)),
}


@pytest.mark.resident_memory
@pytest.mark.parametrize("form", LARGE)
def test_no_values_are_copied(form):
    data = LARGE[form]()

    def describe():
        assert tc.explain(data).action != "refuse"
        assert tc.explain(data, torch.int8).action == "copy"
        assert tc.shape_of(data).numel() >= COUNT

    assert peak_bytes(describe) < 2 * COUNT


@pytest.mark.resident_memory
def test_a_container_that_may_refill_its_chunks_is_not_copied_to_explain_it():
    data, plans = Container(np.ones(COUNT)), []
    assert peak_bytes(lambda: plans.append(tc.explain(data))) < 2 * COUNT
    assert (plans[0].action, plans[0].reason) == ("copy", "its chunks reuse one buffer")
    assert tc.shape_of(Container([1, 2])) == (4,)
    assert tc.explain(Container(pa.array(["text"]))).action == "refuse"


def test_a_lazy_array_is_not_loaded():
    loaded = []
    lazy = da.ones(6).map_blocks(lambda block: loaded.append(block) or block, meta=np.ones(0))
    for data, shape in ((lazy, (6,)), ([lazy], (1, 6))):
        assert tc.explain(data).action == "copy" and tc.shape_of(data) == shape
    assert not loaded


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: iter([[1], [2]]),
        lambda: pa.table({"a": [1, 2]}).to_reader(1),
        lambda: np.array([[1], [2]]).__dlpack__(),
    ],
    ids=["iterator", "stream", "capsule"],
)
def test_what_can_be_read_once_is_still_there(make, nested):
    once = make()
    data = [once] if nested else once
    assert tc.explain(data).action != "refuse"
    if isinstance(once, pa.RecordBatchReader):
        with pytest.raises(ValueError, match="only as it is used up"):
            tc.shape_of(data)
    elif not hasattr(once, "__next__"):  # shape_of() is documented to use an iterator up
        assert tc.shape_of(data)[-2:] == (2, 1)
    assert tc.as_tensor(once).tolist() == [[1], [2]]
