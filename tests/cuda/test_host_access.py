"""Pinned and managed memory, which the host and a stream can use at the same time."""

import importlib.util

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numba import cuda
from support import gpu
from support.gpu import NEW, OLD
from support.processes import run_python

import tensorconv_ext as tc


class Wrapper:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values)


UPLOADS = {
    "as_tensor": lambda x: tc.as_tensor(x, device="cuda"),
    "a cast": lambda x: tc.tensor(x, dtype=torch.float64, device="cuda"),
    "tree": lambda x: tc.tree.as_tensor({"x": x, "y": np.ones(2)}, device="cuda")["x"],
    "stack": lambda x: tc.stack([x, x], device="cuda")[1],
    "stack on axis 1": lambda x: tc.stack([OLD, x], 1, device="cuda")[:, 1],
    "a list": lambda x: tc.as_tensor([OLD, x], device="cuda")[1],
    "beside a device array": lambda x: tc.stack([x, gpu.KEPT[0]], device="cuda")[0],
    "pad": lambda x: tc.pad([[1.0], x], device="cuda")[0][1],
    "pad of an iterator": lambda x: tc.pad(iter([x, x]), device="cuda")[0][0],
    "objects": lambda x: tc.stack([Wrapper(x), Wrapper(x)], 1, device="cuda")[:, 0],
    "chunks": lambda x: tc.as_tensor(
        pa.chunked_array([np.asarray(x)[:4], np.asarray(x)[4:]]), device="cuda"
    ),
    "many short chunks": lambda x: tc.as_tensor(
        pa.chunked_array(np.asarray(x).reshape(8, 1)), device="cuda"
    ),
    "a short batch": lambda x: tc.as_tensor(
        pa.record_batch(dict.fromkeys("ab", np.asarray(x))), device="cuda"
    )[:, 0],
    "a frame": lambda x: tc.as_tensor(
        pd.DataFrame(dict.fromkeys("ab", np.asarray(x)), copy=False), device="cuda"
    )[:, 0],
    "images": lambda x: tc.image_to_tensor([x.reshape(2, 4)], device="cuda").view(-1),
}
if importlib.util.find_spec("polars"):  # CI has it, but scripts/test-gpu does not need it
    import polars as pl

    UPLOADS["a short polars frame"] = lambda x: tc.as_tensor(
        pl.DataFrame(dict.fromkeys("ab", np.asarray(x))), device="cuda"
    )[:, 0]


@pytest.mark.parametrize("upload", UPLOADS)
@pytest.mark.parametrize("offer", [torch.Tensor.numpy, torch.Tensor.detach])
def test_an_upload_follows_a_download_into_its_source(upload, offer, side):
    pinned, values = torch.tensor(OLD).pin_memory(), gpu.Torch().array(NEW)
    gpu.KEPT.append(values)
    UPLOADS[upload](offer(pinned))  # a first allocation may wait for the device
    gpu.stall(side)
    pinned.copy_(values, non_blocking=True)
    result = UPLOADS[upload](offer(pinned))
    pinned.zero_()
    assert result.tolist() == NEW


def test_so_does_that_of_a_leaf_that_requires_grad(side):
    pinned, values = torch.tensor(OLD).pin_memory(), gpu.Torch().array(NEW)
    gpu.stall(side)
    pinned.copy_(values, non_blocking=True)
    assert tc.tree.as_tensor([pinned.requires_grad_()], device="cuda")[0].tolist() == NEW


@pytest.fixture(params=[cuda.managed_array, cuda.mapped_array])
def array(request):
    made = request.param(8, np.float32)
    made[:] = OLD
    return made


def test_the_host_sees_the_writes_of_a_borrow(array, ordered, side):
    values = gpu.Torch().array(NEW)
    with tc.borrow(array) as t:
        gpu.stall(side)
        t.copy_(values)
    assert array.tolist() == (NEW if ordered else OLD)


@pytest.mark.parametrize("copy", [tc.tensor, lambda a: tc.stack([a])[0]])
def test_the_host_may_write_to_the_source_of_a_copy_at_once(array, copy, side):
    gpu.stall(side)
    result = copy(array)
    array[:] = NEW
    assert result.tolist() == OLD


@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        tc.as_tensor,
        tc.tensor,
        tc.from_numpy,
        tc.from_array_interface,
        tc.from_dlpack,
        lambda a: tc.frombuffer(a, dtype=torch.float32),
        lambda a: tc.stack([a, a])[1],
        lambda a: tc.pad([a])[0][0],
    ],
)
def test_a_slice_of_numbas_array_waits_for_its_kernels(array, convert, declared, side):
    values = gpu.Torch().array(NEW)
    array.stream = cuda.stream() if declared else 0
    gpu.settle()
    gpu.stall(array.stream)
    with torch.cuda.stream(gpu.as_torch_stream(array.stream)):
        tc.as_tensor(array).copy_(values)
    assert convert(array[2:][1:]).tolist() == NEW[3:]


def test_a_slice_converts_where_cuda_cannot_be_called():
    code = """
        import os, cupy
        from numba import cuda
        array, seen = cuda.mapped_array(4), []
        array[:] = 7
        if os.fork() == 0:
            os._exit(int(tc.as_tensor(array[1:]).sum()))
        stream = cupy.cuda.Stream()
        stream.launch_host_func(lambda part: seen.append(tc.as_tensor(part).tolist()), array[2:])
        stream.synchronize()
        print(os.waitstatus_to_exitcode(os.wait()[1]), seen)
    """
    assert run_python(code) == "21 [[7.0, 7.0]]"
