"""Columns of tensors, as Arrow's extension types and in pandas."""

import json
import pickle

import datasets
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.arrays import assert_values, sample, shares

import tensorconv_ext as tc

VALUES = sample("float32", (4, 2, 3))


class Extension(pa.ExtensionType):
    """Stands in for Ray's types, by their names, storage and metadata. Ray is a large download."""

    def __init__(self, storage, name, metadata):
        self.metadata = metadata
        super().__init__(storage, name)

    def __arrow_ext_serialize__(self):
        return self.metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, metadata):
        return cls(storage, "unused", metadata)


def column(name, metadata, storage):
    return pa.ExtensionArray.from_storage(Extension(storage.type, name, metadata), storage)


def flat(kind=pa.large_list):
    return pa.array(list(VALUES.reshape(4, 6)), kind(pa.float32()))


def shaped(shapes, kind):
    return pa.StructArray.from_arrays([flat(), pa.array(shapes, kind)], ["data", "shape"])


@pytest.mark.parametrize(
    "array",
    [
        column("ray.data.arrow_tensor", b"[2, 3]", flat(pa.list_)),
        column("ray.data.arrow_tensor_v2", b"[2, 3]", flat()),
        column("ray.data.arrow_tensor_v2", pickle.dumps((2, 3), 5), flat()),
        column(
            "ray.data.arrow_variable_shaped_tensor",
            b"2",
            shaped([[2, 3]] * 4, pa.list_(pa.int64())),
        ),
        column("arrow.variable_shape_tensor", b"", shaped([[2, 3]] * 4, pa.list_(pa.int32(), 2))),
    ],
    ids=lambda array: array.type.extension_name,
)
def test_a_column_of_tensors_has_their_shape(array):
    assert_values(tc.as_tensor(array[1:]), VALUES[1:])
    assert_values(tc.as_tensor(pa.chunked_array([array[:1], array[:0], array[1:]])), VALUES)
    assert_values(tc.as_tensor(pa.table({"x": array})), VALUES)
    assert_values(tc.columns(pa.table({"x": array, "n": range(4)}))["x"], VALUES)
    assert (tc.explain(array).action == "alias") == tc._C.copy_on_write


def test_tensors_of_other_shapes_are_ragged_even_if_their_sizes_agree():
    storage = shaped([[2, 3], [3, 2], [2, 3], [2, 3]], pa.list_(pa.int32(), 2))
    with pytest.raises(ValueError, match=r"ragged.*tensor 1.*\(3, 2\)"):
        tc.as_tensor(column("arrow.variable_shape_tensor", b"", storage))
    permuted = column(
        "arrow.variable_shape_tensor", json.dumps({"permutation": [1, 0]}).encode(), storage
    )
    assert_values(tc.as_tensor(permuted[2:]), VALUES[2:].transpose(0, 2, 1))


class Creates:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_bad_metadata_is_refused_and_a_pickle_is_never_loaded(tmp_path):
    for metadata in (b"[2, 4]", b"[-2, -3]", b"[", b"\x80", pickle.dumps(Creates(tmp_path / "x"))):
        with pytest.raises(ValueError, match="malformed.*tensor"):
            tc.as_tensor(column("ray.data.arrow_tensor_v2", metadata, flat()))
    assert not (tmp_path / "x").exists()


@pytest.mark.parametrize("shape", [(2, 3), (None, 3)])
def test_hugging_faces_arrays_convert_from_arrow_and_from_pandas(shape):
    features = datasets.Features({"x": datasets.Array2D(shape, "float32")})
    dataset = datasets.Dataset.from_dict({"x": VALUES}, features)
    table, frame = dataset.with_format("arrow")[:], dataset.to_pandas()
    for data in (table, table["x"], frame, frame["x"], frame["x"].array):
        assert_values(tc.as_tensor(data), VALUES)
    for data in (table, frame):
        assert_values(tc.columns(data)["x"], VALUES)
    assert tc.as_tensor(table.slice(0, 0)).shape == (0, shape[0] or 0, 3)
    with pytest.raises(TypeError, match="column 'x'.*columns"):
        tc.as_tensor(frame.assign(n=1))


def test_a_tensor_column_in_pandas_is_shared_but_never_written():
    values = VALUES.copy()
    result = tc.as_tensor(
        pd.Series(datasets.features.features.PandasArrayExtensionArray(values), copy=False)
    )
    assert shares(result, values) == tc._C.copy_on_write
    result.zero_()
    assert np.array_equal(values, VALUES)
