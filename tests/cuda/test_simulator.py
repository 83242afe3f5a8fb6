"""The simulator runs the real libraries, and is no kinder than a GPU where that is known."""

import ctypes
import subprocess
import sys
import threading

import cupy
import numpy as np
import pytest
import torch
from numba import cuda
from support import gpu
from support.gpu import NEW, OLD
from support.processes import ROOT

pytestmark = pytest.mark.simulator


def run_script(*arguments):
    command = [sys.executable, ROOT / "tests" / "simulator" / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_cupy_numba_and_torch_kernels_work_on_one_buffer():
    finished = run_script(ROOT / "examples" / "three_streams.py")
    assert finished.returncode == 0 and "-7 in every element" in finished.stdout, finished.stderr


def test_the_example_with_cupy_fails_without_the_waits(monkeypatch):
    monkeypatch.setenv("TENSORCONV_CUDA_SYNC", "0")
    finished = run_script(ROOT / "examples" / "three_streams.py")
    assert finished.returncode == 1 and finished.stderr.endswith("AssertionError\n")


def test_the_gpu_benchmarks_run_to_their_end():
    finished = run_script(ROOT / "benchmarks" / "gpu.py", "--megabytes=1")
    assert finished.returncode == 0 and "torch.float64: " in finished.stdout, finished.stderr


def test_a_cupy_kernel_without_a_stand_in_is_a_fault():
    gpu.CuPy().array(OLD).copy()
    with pytest.raises(AssertionError, match="simulator's stderr"):
        gpu.take_journal()
    finished = run_script("-c", "import cupy; cupy.empty(3).copy()")
    assert finished.returncode != 0 and "cupy_copy" in finished.stderr


@pytest.mark.parametrize("fails", [False, True])
def test_a_cupy_stand_in_runs_when_the_stream_drains_and_its_error_is_a_fault(fails):
    from simulator.stand_ins import CUPY_1D, stand_in, view

    def double(data, size, length, stride):
        assert not fails
        view(data, length, stride, np.float32)[:] *= 2

    array, kernel = (
        gpu.CuPy().array(OLD),
        cupy.ElementwiseKernel("", "float32 x", "x *= 2", "twice"),
    )
    with stand_in("twice", CUPY_1D, double), gpu.CuPy().stream() as stream:
        kernel(array[::2])
    assert array.get().tolist() == OLD
    stream.synchronize()
    if fails:
        with pytest.raises(AssertionError, match="simulator's stderr"):
            gpu.take_journal()
    assert array.get().tolist() == (OLD if fails else [2, 1] * 4)


def test_a_python_callback_of_cupy_does_not_deadlock_with_a_thread_that_calls_cuda():
    stream, started = gpu.CuPy().stream(), threading.Event()
    caller = threading.Thread(target=lambda: started.wait() and torch.cuda.current_device())
    caller.start()
    stream.launch_host_func(lambda _: (started.set(), caller.join(0.05)), None)
    stream.synchronize()
    caller.join(10)
    assert not caller.is_alive()


def test_a_blocking_upload_of_pageable_memory_returns_before_it_has_arrived(side):
    array = gpu.Numba().array(OLD)
    array.copy_to_device(np.array(NEW, np.float32))
    assert torch.as_tensor(array).cpu().tolist() == OLD
    assert gpu.Numba().read(array) == NEW


def test_asking_the_legacy_stream_covers_blocking_ones_and_joins_none():
    first, second = cuda.stream(), cuda.stream()
    gpu.stall(first)
    assert gpu.busy(1)
    gpu.stall(second)
    second.synchronize()
    assert gpu.busy(first)


def test_a_runtime_call_gives_a_thread_without_a_device_the_first_one():
    def context():
        found = ctypes.c_void_p()
        gpu.SIMULATOR.cuCtxGetCurrent(ctypes.byref(found))
        return found.value

    def ask():
        seen.append(context())
        gpu.SIMULATOR.cudaStreamQuery(None)
        seen.append(context())

    seen = []
    torch.cuda.synchronize()
    (thread := threading.Thread(target=ask)).start()
    thread.join()
    assert seen == [None, context()] and context()


def test_a_device_runs_out_of_memory_for_cupy():
    free = cupy.cuda.runtime.memGetInfo()[0]
    block = cupy.cuda.Memory(free // 2 + 1)
    assert cupy.cuda.runtime.memGetInfo()[0] == free - block.size
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError):
        cupy.cuda.Memory(block.size)
