import gc
import sys

import pytest
import torch
from numba import cuda
from support import gpu

import tensorconv_ext as tc


def pytest_sessionstart():
    if tc._C.why_no_cuda or not torch.cuda.is_available():
        pytest.exit(f"error: {tc._C.why_no_cuda or 'torch finds no GPU'}", returncode=1)
    # Loading a kernel waits for the device, which would hide the races that the tests provoke.
    torch.cuda._sleep(1)
    for dtype in (None, torch.float64):
        tc.as_tensor(gpu.Numba().array(gpu.OLD)[::-1], dtype)
    gc.freeze()


@pytest.fixture(params=[gpu.Numba, pytest.param(gpu.CuPy, marks=pytest.mark.real_gpu)])
def library(request):
    return request.param()


@pytest.fixture
def side():
    """Makes a stream current that no other stream waits for implicitly."""
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield stream


@pytest.fixture(autouse=True)
def clean_machine():
    # Numba frees its memory in batches, and freeing waits for the device.
    with cuda.defer_cleanup():
        if gpu.SIMULATOR:
            gpu.take_journal()
        yield
        assert torch.cuda.current_device() == 0
        assert torch.cuda.current_stream() == torch.cuda.default_stream()
        gpu.settle()
    if "cupy" in sys.modules:
        sys.modules["cupy"].cuda.Stream.null.use()
    gpu.KEPT.clear()
    gc.collect()
    if gpu.SIMULATOR:
        gpu.take_journal()
