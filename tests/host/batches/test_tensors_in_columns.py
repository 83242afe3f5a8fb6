"""Tables whose cells are tensors, as in a training log."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch
import xarray
from torch.autograd import forward_ad

import tensorconv_ext as tc


def objects(items):
    return np.fromiter(items, object, len(items))


def records(items):
    table = np.empty(len(items), [("e", object)])
    table["e"] = objects(items)
    return table


FRAMES = {
    "pandas": lambda items, **more: pd.DataFrame({**more, "e": objects(items)}),
    "polars": lambda items, **more: pl.DataFrame({**more, "e": pl.Series(items, dtype=pl.Object)}),
}
TABLES = FRAMES | {
    "xarray": lambda items: xarray.Dataset({"e": ("row", objects(items))}),
    "records": records,
}
frames = pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
tables = pytest.mark.parametrize("make", TABLES.values(), ids=TABLES)


@tables
@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.complex64])
@pytest.mark.parametrize("gap", [[], [None]])
def test_columns_keeps_gradients(make, shape, dtype, gap):
    weight = torch.ones(shape, dtype=dtype, requires_grad=True)
    result = tc.columns(make([weight * 1, *gap, weight * 2]), null=7)["e"]
    expected = torch.stack([weight * n for n in [1, *[7] * len(gap), 2]])
    assert result.dtype == dtype and torch.equal(result, expected)
    result.sum().real.backward()
    assert torch.equal(weight.grad, torch.full(shape, 3, dtype=dtype))


def test_columns_keeps_gradients_beside_a_filled_nan():
    weight = torch.tensor([1, np.nan], requires_grad=True)
    result = tc.columns(FRAMES["pandas"]([weight, np.nan]), null=0)["e"]
    result.sum().backward()
    assert result.tolist() == [[1, 0], [0, 0]] and weight.grad.tolist() == [1, 0]


def test_columns_keeps_tangents_and_the_gradients_of_registered_objects():
    class Held:
        def __init__(self, tensor):
            self.tensor = tensor

    weight = torch.ones(2, requires_grad=True)
    registration = tc.register_tensor_conversion_function(Held, lambda held: held.tensor)
    tc.columns(records([Held(weight * 2)]))["e"].sum().backward()
    registration.remove()
    assert weight.grad.tolist() == [2, 2]
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(2), torch.full((2,), 3.0))
        result = tc.columns(records([dual, None]), null=0)["e"]
        assert forward_ad.unpack_dual(result).tangent.tolist() == [[3, 3], [0, 0]]


def test_a_column_of_objects_follows_the_default_device():
    with torch.device("meta"):
        assert tc.columns(records([0.5, None]), null=0)["e"].is_meta


@frames
@pytest.mark.parametrize("dtype", [None, torch.float32])
def test_a_frame_takes_a_column_of_tensors_without_axes(make, dtype):
    weight = torch.tensor(0.5, requires_grad=True)
    frame = make([weight * 1, weight * 3], step=[1, 2])
    result = tc.as_tensor(frame, dtype)
    assert result.dtype == (dtype or torch.float64) and result.tolist() == [[1, 0.5], [2, 1.5]]
    result.sum().backward()
    assert weight.grad == 4 and tc.shape_of(frame) == (2, 2)
    assert tc.as_tensor(frame, torch.int64).tolist() == [[1, 0], [2, 1]]
    assert tc.as_tensor(make([weight])).shape == (1, 1)
    assert tc.as_tensor(make([torch.tensor(3), np.array(4)], n=[1, 2])).tolist() == [[1, 3], [2, 4]]


@frames
def test_the_cast_of_a_frame_with_tensors_is_checked(make):
    with pytest.raises(ValueError, match="column 'e'.*nan"):
        tc.as_tensor(make([torch.tensor(np.nan)], step=[1]), torch.int64)
    with pytest.raises(ValueError, match="column 'id'.*would round"):
        tc.as_tensor(make([torch.tensor(0.5)], id=[2**60 + 1]))
    with pytest.raises(TypeError, match="column 'e'.*no numbers"):
        tc.as_tensor(make([torch.tensor(0.5), object()], step=[1, 2]))


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("own", [torch.float32, torch.bfloat16])
def test_the_cast_of_tensors_in_a_column_is_checked(shape, own):
    def column(value):
        cells = [torch.full(shape, n, dtype=own, requires_grad=True) for n in (1, value)]
        return pd.Series(objects(cells))

    for dtype in (torch.int64, torch.bool):
        with pytest.raises(ValueError, match=r"data\[1\].*nan"):
            tc.as_tensor(column(np.nan), dtype)
    with pytest.raises(OverflowError, match=r"data\[1\].*256"):
        tc.as_tensor(column(256), torch.int8)
    assert tc.as_tensor(column(256), torch.int16).max() == 256
