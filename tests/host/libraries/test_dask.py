import dask.array as da
import numpy as np
import pytest
import torch
import xarray

import tensorconv_ext as tc

VALUES = np.arange(6.0).reshape(2, 3)


@pytest.mark.parametrize("chunks", [1, -1])
@pytest.mark.parametrize("dtype", [None, torch.float32])
def test_a_mask_in_the_chunks_is_not_dropped(chunks, dtype):
    masked = da.ma.masked_equal(da.from_array(VALUES, chunks), 4)
    for data in (masked, [masked], masked[masked > -1]):
        with pytest.raises(ValueError, match="mask"):
            tc.as_tensor(data, dtype)
    assert tc.as_tensor(masked[0], dtype).tolist() == [0, 1, 2]


@pytest.mark.parametrize("chunks", [1, -1])
def test_the_result_is_the_tensors_own(chunks):
    lazy = da.from_array(VALUES, chunks).persist()
    tc.as_tensor(lazy).zero_()
    assert tc.as_tensor(xarray.DataArray(lazy)).tolist() == VALUES.tolist()
    assert tc.as_tensor(lazy[lazy > 3]).tolist() == [4, 5]
    assert tc.as_tensor(lazy.sum()).item() == 15


def test_asking_and_refusing_compute_nothing():
    def fail(block):
        raise AssertionError("it was computed")

    lazy = da.ones(4).map_blocks(fail, meta=np.empty(0))
    assert tc.explain(lazy).action == "copy" and tc.shape_of(lazy) == (4,)
    with pytest.raises(MemoryError):
        tc.as_tensor(da.ones(10**13, chunks=-1))
