"""Awkward's, xarray's and Hugging Face's columns keep their values, as those of a table do."""

import awkward as ak
import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
import xarray

import tensorconv_ext as tc

HOLDERS = {
    "awkward": ak.Array,
    "awkward from arrow": lambda rows: ak.from_arrow(pa.array(rows)),
    "awkward regular": lambda rows: ak.from_numpy(np.array(rows)),
    "xarray": xarray.DataArray,
    "xarray variable": lambda rows: xarray.DataArray(rows).variable,
    "xarray in chunks": lambda rows: xarray.DataArray(rows).chunk(),
}
ROUTES = {
    "as_tensor": tc.as_tensor,
    "row": lambda data, dtype: tc.as_tensor(data[0], dtype),
    "in a list": lambda data, dtype: tc.as_tensor([data, data], dtype),
    "iterator": lambda data, dtype: tc.as_tensor(iter([data]), dtype),
    "stack": lambda data, dtype: tc.stack([data[0]], -1, dtype=dtype),
    "pad": lambda data, dtype: tc.pad(data, dtype=dtype)[0],
    "pad of rows": lambda data, dtype: tc.pad([data[0]], dtype=dtype)[0],
}


@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("route", ROUTES)
def test_the_cast_of_awkward_and_xarray_is_checked(holder, route):
    make, convert = HOLDERS[holder], ROUTES[route]
    with pytest.raises(OverflowError, match="50256"):
        convert(make([[1, 50256]]), torch.int16)
    with pytest.raises(ValueError, match="nan"):
        convert(make([[1, np.nan]]), torch.int64)
    assert convert(make([[1, 50256]]), torch.int32).max() == 50256


def test_an_empty_cell_in_xarray_is_no_integer():
    with pytest.raises(ValueError, match="DataArray holds nan in row 1"):
        tc.as_tensor(pd.DataFrame({"a": [1, None]}).to_xarray()["a"], torch.int64)


TIME = 1700000031.5


@pytest.mark.parametrize("rows", [2, 100])
def test_a_hugging_face_column_of_doubles_keeps_them(rows):
    ragged = [[]] + [[TIME]] * (rows - 1)
    data = datasets.Dataset.from_dict(
        {"a": [TIME] * rows, "l": [[2, TIME]] * rows, "r": ragged, "s": [{"t": TIME}] * rows}
    )
    doubled = data.with_transform(lambda batch: {"a": [2 * a for a in batch["a"]]})
    for result in (
        tc.as_tensor(data["a"]),
        tc.as_tensor(data["l"]),
        tc.as_tensor(data["s"]["t"]),
        tc.as_tensor(doubled["a"]) / 2,
        tc.stack([data["a"], data["a"]], 1),
        tc.tree.as_tensor({"a": data["a"]})["a"],
        tc.pad(data["r"])[0],
        tc.pad([data["a"]])[0],
    ):
        assert result.dtype == torch.float64 and result.flatten()[-1].item() == TIME
    assert tc.as_tensor(data["a"], torch.float32).dtype == torch.float32
    assert tc.as_tensor(data.with_format("torch")["a"]).dtype == torch.float32


@pytest.mark.parametrize("rows", [2, 100])
@pytest.mark.parametrize(("kind", "dtype"), [("float32", torch.float32), ("int8", torch.int64)])
def test_other_hugging_face_columns_convert_as_their_python_values(rows, kind, dtype):
    features = datasets.Features({"l": datasets.List(datasets.Value(kind))})
    column = datasets.Dataset.from_dict({"l": [[1, 2]] * rows}, features)["l"]
    assert tc.as_tensor(column).dtype == tc.pad(column)[0].dtype == dtype
