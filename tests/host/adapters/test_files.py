import h5py
import numpy as np
import pytest
import torch
import xarray
import zarr
from support.arrays import assert_values, sample, shares
from support.processes import run_python

import tensorconv_ext as tc


@pytest.fixture
def file(tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as opened:
        yield opened


@pytest.mark.parametrize("dtype", ["bool", "u2", ">i4", "f2", ">f8", "c8"])
@pytest.mark.parametrize("shape", [(), (0, 3), (4, 5)])
def test_hdf5_zarr_and_xarray_give_numpys_shape_and_values(file, dtype, shape):
    values = sample(dtype, shape)
    stored = zarr.create_array(zarr.storage.MemoryStore(), shape=shape, dtype=dtype)
    stored[...] = values
    for data in (file.create_dataset("x", data=values), stored, xarray.DataArray(values)):
        assert_values(tc.as_tensor(data), values)
        assert tc.shape_of(data) == shape
    assert tc.explain(file["x"]).action == ("copy" if values.size else "alias")


def test_a_dataset_is_cast_as_an_ndarray_would_be(file):
    values = np.array([300, -1, 2**40 + 1])
    file["x"] = values
    for dtype in (torch.uint8, torch.float32, torch.float64, torch.bfloat16, torch.bool):
        assert torch.equal(tc.as_tensor(file["x"], dtype), tc.as_tensor(values, dtype))


def test_datasets_without_numbers_are_refused(file):
    file["empty"], file["records"], file["text"] = (
        h5py.Empty("f"),
        np.zeros(1, "i4,f4"),
        np.array([b"a"]),
    )
    for name, error in (("empty", ValueError), ("records", TypeError), ("text", TypeError)):
        with pytest.raises(error, match="null dataspace|torch lacks"):
            tc.as_tensor(file[name])
    file["strings"] = ["ab", "cd"]
    with pytest.raises(TypeError, match="text"):
        tc.as_tensor(file["strings"])


def test_explain_and_meta_read_nothing(file):
    huge = file.create_dataset("x", (2**20, 2**20), "f4", chunks=(64, 64))
    assert tc.as_tensor(huge, device="meta").shape == tc.shape_of(huge) == (2**20, 2**20)


@pytest.mark.resident_memory
def test_a_dataset_is_read_with_no_second_copy(tmp_path):
    code = f"""
        import h5py
        from support.memory import peak_growth
        file = h5py.File({str(tmp_path / "big.h5")!r}, "w")
        file["x"], file["warm"] = np.ones(10**7, ">f8"), [1.0]
        tc.as_tensor(file["warm"])
        for convert in (tc.as_tensor, tc.tensor, lambda x: tc.as_tensor(x, torch.float32)):
            print(peak_growth(convert, file["x"]))
    """
    assert max(map(float, run_python(code).split())) < 1.2


def test_xarray_and_a_writable_memmap_are_shared(tmp_path):
    values = sample("float32", (2, 3))
    labelled = xarray.DataArray(values, {"x": [7, 8], "y": [1, 2, 3]})
    assert shares(tc.as_tensor(labelled.T), values)
    mapped = np.memmap(tmp_path / "data", np.int16, "w+", shape=(3,))
    tc.as_tensor(mapped).add_(4)
    assert np.fromfile(tmp_path / "data", np.int16).tolist() == [4, 4, 4]
