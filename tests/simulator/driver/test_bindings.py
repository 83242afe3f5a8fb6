"""cuda.bindings has a stripped copy of the runtime, which CuPy calls from its release 14.3 on."""

import pytest
import torch
from cuda.bindings import runtime
from support.processes import run_python

from tensorconv_ext import simulator


def test_it_sees_the_devices_and_the_memory_that_torch_sees():
    assert runtime.cudaGetDeviceCount() == (0, torch.cuda.device_count())
    assert runtime.cudaGetDeviceProperties(1)[1].name.decode() == torch.cuda.get_device_name(1)
    x = torch.zeros(4, dtype=torch.uint8, device="cuda")
    with simulator.record() as record:
        assert runtime.cudaMemsetAsync(x.data_ptr(), 7, 3, 0) == (0,)
    assert x.tolist() == [7, 7, 7, 0] and record.host_waits == 0


def test_what_needs_no_device_is_answered_quietly():
    code = """
    import os
    from cuda.bindings import runtime
    os.dup2(1, 2)
    runtime.cudaRuntimeGetVersion()
    print(runtime.cudaGetErrorName(runtime.cudaError_t.cudaErrorInvalidDevice)[1].decode())
    """
    assert run_python(code, prelude="") == "cudaErrorInvalidDevice"


def test_asking_for_the_last_error_leaves_the_next_callers_null_stream_alone():
    code = """
    import ctypes
    from cuda.bindings import runtime
    runtime.cudaGetLastError()
    print(ctypes.CDLL("libcuda.so.1").cudaStreamBeginCapture(None, 2) == 0)
    """
    assert run_python(code, prelude="", CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM="1") == "False"


def test_it_keeps_its_errors_to_itself():
    assert runtime.cudaSetDevice(5) == (runtime.cudaError_t.cudaErrorInvalidDevice,)
    assert (torch.zeros(1, device="cuda") + 1).item() == 1
    assert runtime.cudaGetLastError() == (runtime.cudaError_t.cudaErrorInvalidDevice,)
    assert runtime.cudaGetLastError() == (0,)


@pytest.mark.parametrize(("setting", "can_capture"), [("0", False), ("1", True)])
def test_its_null_stream_may_be_the_per_thread_one(setting, can_capture):
    code = """
    from cuda.bindings import runtime
    mode = runtime.cudaStreamCaptureMode.cudaStreamCaptureModeRelaxed
    print(runtime.cudaStreamBeginCapture(0, mode) == (0,))
    """
    printed = run_python(code, prelude="", CUDA_PYTHON_CUDA_PER_THREAD_DEFAULT_STREAM=setting)
    assert printed.strip() == str(can_capture)
