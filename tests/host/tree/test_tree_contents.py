"""Trees that hold other libraries' containers, text, and objects that move themselves."""

import copy

import astropy.units
import dask.array
import h5py
import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
import zarr
from support.arrays import shares

import tensorconv_ext as tc


def objects(*items):
    array = np.empty(len(items), object)
    for index, item in enumerate(items):
        array[index] = item
    return array


class Graph:
    """It moves in place, as the batches of PyTorch Geometric do."""

    def __init__(self):
        self.x, self.store = torch.ones(2), {"edges": torch.ones(2, 1)}

    def to(self, where):
        self.x = self.x.to(where)
        for key, value in self.store.items():
            self.store[key] = value.to(where)
        return self


class Silent(Graph):
    def to(self, device, non_blocking=False):
        super().to(device)


class Copying(Graph):
    def to(self, *args, **kwargs):
        return Graph.to(copy.deepcopy(self), *args)


@pytest.mark.parametrize("kind", [Graph, Silent, Copying])
def test_an_object_with_a_to_method_is_moved_and_the_input_is_not(kind):
    given = kind()
    moved = tc.tree.as_tensor({"graphs": [given]}, device="meta")["graphs"][0]
    assert type(moved) is kind and moved.x.is_meta and moved.store["edges"].is_meta
    assert given.x.is_cpu and given.store["edges"].is_cpu
    assert tc.tree.as_tensor([given])[0] is tc.tree.to_numpy([given])[0] is given


def test_a_module_is_moved_as_a_copy_whose_gradients_reach_it():
    layer = torch.nn.BatchNorm1d(1)
    moved = tc.tree.as_tensor([layer], device="meta")[0]
    assert moved.weight.is_meta and moved.running_mean.is_meta and moved.weight.grad_fn
    assert layer.weight.is_cpu and layer.running_mean.is_cpu
    assert tc.tree.as_tensor([layer], device="cpu")[0] is layer


def test_a_to_method_of_another_meaning_is_passed_over_and_a_failed_move_is_not():
    others = [astropy.units.m, Graph, type("Mail", (), {"to": "someone"})()]
    moved = tc.tree.as_tensor(others, device="meta")
    assert all(ours is given for ours, given in zip(moved, others, strict=True))
    broken = Silent()
    broken.x = None
    with pytest.raises(AttributeError, match="NoneType"):
        tc.tree.as_tensor([broken], device="meta")


def test_a_zarr_group_becomes_a_dict():
    group = zarr.group()
    group["x"] = np.arange(2)
    group.create_group("inner")["y"] = np.ones(1)
    group.create_array("names", shape=(1,), dtype=str)
    result = tc.tree.as_tensor({"store": group})["store"]
    assert result.keys() == {"x", "inner", "names"} and type(result["names"]) is zarr.Array
    assert result["x"].tolist() == [0, 1] and result["inner"]["y"].tolist() == [1]


def test_an_xarray_dataset_becomes_a_dict_of_its_variables():
    x = np.arange(2.0)
    variables = {"x": ("t", x), "name": ("t", ["a", "b"]), "note": ("t", objects("a", None))}
    dataset = xr.Dataset(variables, {"t": pd.date_range("2020", periods=2)})
    result = tc.tree.as_tensor([dataset, xr.DataTree.from_dict({"child": dataset})])
    for fields in (result[0], result[1]["child"]):
        assert list(fields) == ["x", "name", "note"] and shares(fields["x"], x)
        assert type(fields["name"]) is type(fields["note"]) is xr.DataArray
    assert tc.tree.to_numpy([dataset])[0] is dataset


def test_the_datasets_of_an_hdf5_file_that_hold_no_numbers_stay(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"], file["title"], file["names"] = [1, 2], "a", ["a", "bc"]
        file["fixed"], file["nothing"] = np.array([b"ab"]), h5py.Empty("f")
        file["link"] = file["x"].ref
        result = tc.tree.as_tensor(file)
        assert result.pop("x").tolist() == [1, 2]
        assert [type(value) for value in result.values()] == [h5py.Dataset] * 5
        assert tc.tree.as_tensor([text := file["names"].asstr()])[0] is text


@pytest.mark.parametrize("device", [None, "meta"])
def test_keys_and_columns_of_bytes_stay(device):
    raw = [b"ab", b"cd"]
    others = [
        *(key := jax.random.key(0), jax.random.split(key), np.zeros(2, jax.dtypes.float0)),
        *(pd.Series(raw), pl.Series(raw), pa.array(raw), pa.array(raw, pa.binary(2))),
        *(objects(*raw), xr.DataArray(objects(*raw)), dask.array.from_array(objects("a"), 1)),
    ]
    *stayed, x = tc.tree.as_tensor([*others, jax.numpy.ones(2)], device=device)
    assert all(ours is given for ours, given in zip(stayed, others, strict=True))
    assert type(x) is torch.Tensor


def test_an_object_array_that_is_no_one_tensor_is_a_container():
    """gymnasium's vector environments fill in the entries of those that have ended."""
    x = np.ones(2)
    given = {
        "final_observation": objects(None, x),
        "final_info": objects({"reward": x, "why": "fell"}, None).reshape(1, 2),
        "ragged": objects(np.ones(1), x),
    }
    result = tc.tree.as_tensor(given)
    assert result["final_observation"][0] is None and shares(result["final_observation"][1], x)
    assert result["final_info"].shape == (1, 2) and shares(result["final_info"][0, 0]["reward"], x)
    assert [len(row) for row in result["ragged"]] == [1, 2] and shares(result["ragged"][1], x)
    assert given["final_observation"][1] is x

    back = tc.tree.to_numpy([*result.values(), objects(torch.ones(1), torch.ones(1))])
    assert type(back[0][1]) is type(back[1][0, 0]["reward"]) is type(back[3][0]) is np.ndarray
    assert tc.tree.as_tensor([others := np.ma.array(objects(None, {}))])[0] is others
    assert tc.tree.as_tensor([objects(x, x)])[0].shape == (2, 2)
    with pytest.raises(ValueError, match=r"batch\[0, 1\]: the mask"):
        tc.tree.as_tensor(objects(None, np.ma.array([1], mask=True)).reshape(1, 2))
