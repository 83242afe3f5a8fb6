"""An export as an Arrow array, and as bytes."""

import gc
import threading

import numpy as np
import PIL.Image
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.arrays import REAL_DTYPES, address, assert_values, sample
from support.docstrings import check_example
from torch.multiprocessing.reductions import StorageWeakRef

import tensorconv_ext as tc

LAYOUTS = {
    "contiguous": lambda t: t,
    "offset": lambda t: t[1:],
    "stepped": lambda t: t[::2],
    "permuted": lambda t: t.permute(*reversed(range(t.dim()))),
    "broadcast": lambda t: t[:1].expand(t.shape),
    "empty": lambda t: t[:0],
}


@pytest.mark.parametrize("dtype", REAL_DTYPES)
@pytest.mark.parametrize("shape", [(19,), (5, 3), (3, 2, 4)], ids=str)
def test_pyarrow_and_polars_see_the_values_of_any_layout(dtype, shape):
    kind = pa.from_numpy_dtype(dtype)
    for layout in LAYOUTS.values():
        t = layout(torch.from_numpy(sample(dtype, shape)))
        array = pa.array(tc.export(t))
        array.validate(full=True)
        rows = t if t.dim() == 1 else t.flatten(1)
        assert array.type == (kind if t.dim() == 1 else pa.fixed_shape_tensor(kind, t.shape[1:]))
        assert array.to_pylist() == pl.Series(tc.export(t)).to_list() == rows.tolist()
        assert_values(tc.as_tensor(array), t.numpy())


def test_exports_are_the_columns_of_a_table():
    tensors = {"id": torch.arange(3), "vector": torch.rand(3, 4)}
    table = pa.table({name: tc.export(t) for name, t in tensors.items()})
    frame = pl.DataFrame({name: pl.Series(tc.export(t)) for name, t in tensors.items()})
    for back in (tc.columns(table), tc.columns(frame)):
        assert all(torch.equal(back[name], t) for name, t in tensors.items())


def test_rows_of_no_values_keep_their_number():
    assert pa.array(tc.export(torch.empty(2, 0))).to_pylist() == [[], []]


def test_contiguous_memory_is_shared_and_held_until_the_last_child_is_released():
    t = torch.arange(6.0).reshape(2, 3)
    storage, place = StorageWeakRef(t.untyped_storage()), address(t)
    holder = [pa.array(tc.export(t)).storage.values]
    t.resize_(10_000).zero_()
    del t
    gc.collect()
    assert holder[0].buffers()[1].address == place and holder[0].to_pylist() == list(range(6))
    assert not storage.expired()
    thread = threading.Thread(target=holder.clear)
    thread.start()
    thread.join()
    assert storage.expired()


def test_capsules_that_nobody_takes_release_the_tensor():
    t = torch.ones(2, 3)
    storage, capsules = StorageWeakRef(t.untyped_storage()), tc.export(t).__arrow_c_array__(None)
    del t
    assert not storage.expired()
    del capsules
    assert storage.expired()


@pytest.mark.parametrize(
    "t",
    [
        torch.ones(2, dtype=torch.bfloat16),
        torch.ones(2, dtype=torch.complex64),
        torch.ones(2).to(torch.float8_e5m2),
        torch.tensor(1.0),
        torch.ones(1, 1).expand(1, 2**31),
    ],
    ids=lambda t: f"{t.dtype}{tuple(t.shape)}",
)
def test_what_arrow_lacks_is_not_offered(t):
    assert not hasattr(tc.export(t), "__arrow_c_array__")


@pytest.mark.parametrize("dtype", [torch.bool, torch.float32, torch.bfloat16], ids=str)
def test_as_tensor_still_shares_an_export_for_writing(dtype):
    t = torch.zeros(3, 2, dtype=dtype).T
    assert tc.explain(tc.export(t)).protocol != "arrow"
    tc.as_tensor(tc.export(t)).fill_(1)
    assert t.all()


def test_pillow_takes_a_strided_export():
    planes = torch.from_numpy(sample("uint8", (3, 4, 6)))
    for t in (planes.permute(1, 2, 0), planes[0].T, planes[0].float()[:, ::2], (planes[0] > 9).T):
        assert np.array_equal(PIL.Image.fromarray(tc.export(t)), t.numpy())
        assert tc.export(t).tobytes() == t.numpy().tobytes()
    assert tc.export(torch.empty(0, 2)).tobytes() == b""
    with pytest.raises(MemoryError):
        tc.export(torch.ones(1).expand(2**45)).tobytes()


def test_to_numpy_sends_containers_to_the_tree_function():
    for data in ({"x": torch.ones(1)}, [torch.ones(1)]):
        with pytest.raises(TypeError, match=r"tc\.tree\.to_numpy"):
            tc.to_numpy(data)
    with pytest.raises(TypeError, match="convert it with as_tensor"):
        tc.to_numpy(np.ones(1))


@pytest.mark.parametrize("function", [tc.to_numpy, tc.export, tc.columns], ids=lambda f: f.__name__)
def test_the_example_of_a_docstring_runs(function):
    check_example(function)


def test_an_export_is_a_column_in_a_dict_for_polars():
    frame = pl.DataFrame({"id": tc.export(torch.arange(3)), "x": tc.export(torch.ones(3))})
    assert frame.rows() == [(0, 1), (1, 1), (2, 1)]


def test_an_export_is_true_whatever_its_length():
    empty, number = tc.export(torch.ones(0, 2)), tc.export(torch.ones(()))
    assert len(empty) == 0 and empty and number
    with pytest.raises(TypeError, match="no axes"):
        len(number)
