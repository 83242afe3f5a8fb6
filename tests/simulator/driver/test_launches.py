"""A launch that a GPU refuses gets the driver's error, and no kernel silently computes nothing."""

import ctypes
import os
import subprocess

import cupy
import numpy as np
import pytest
import torch
from cupy_backends.cuda.api.driver import CUDADriverError
from numba import cuda

from tensorconv_ext import simulator
from tensorconv_ext._build import toolkit

SOURCE = """
extern "C" __global__ void mark(int* out) { *out = 1; }
extern "C" __global__ void __launch_bounds__(64) bounded(int* out) { *out = 1; }
extern "C" __global__ void with_shared(int* out) {
  __shared__ volatile int declared[1024];
  declared[threadIdx.x] = 1;
  *out = declared[0];
}
__device__ int counter = 5;
extern "C" __global__ void count(int* out) { *out = ++counter; }
"""
KIB = 1 << 10
INVALID_VALUE, TOO_LARGE = 1, 720


def launch(kernel, grid=(1,), block=(1,), **options):
    if isinstance(kernel, str):
        kernel = cupy.RawModule(code=SOURCE).get_function(kernel)
    kernel(grid, block, (out := cupy.zeros(1, "i4"),), **options)
    return out.item()


@pytest.mark.parametrize(
    ("name", "most", "too_much"),
    [
        ("mark", {"block": (1024,)}, {"block": (4096,)}),
        ("mark", {"block": (32, 32)}, {"block": (32, 33)}),
        ("mark", {"block": (1, 1, 64)}, {"block": (1, 1, 65)}),
        ("mark", {"grid": (1, 65535)}, {"grid": (1, 65536)}),
        ("mark", {"shared_mem": 48 * KIB}, {"shared_mem": 48 * KIB + 1}),
        ("mark", {}, {"shared_mem": KIB * KIB}),
        ("with_shared", {"shared_mem": 44 * KIB}, {"shared_mem": 44 * KIB + 1}),
        ("bounded", {"block": (64,)}, {"block": (65,)}),
    ],
    ids=str,
)
def test_a_launch_past_a_limit_is_an_invalid_value(name, most, too_much):
    assert launch(name, **most) == 1
    with pytest.raises(CUDADriverError, match="CUDA_ERROR_INVALID_VALUE"):
        launch(name, **too_much)


def launch_unchecked(call, *grid_and_block):
    """CuPy's kernels would turn a size of 0 into 1, and shrink a cooperative grid."""
    kernel, out = cupy.RawModule(code=SOURCE).get_function("mark"), cupy.zeros(1, "i4")
    arguments = ctypes.pointer(ctypes.c_void_p(out.data.ptr))
    words = map(ctypes.c_void_p, (kernel.kernel.ptr, *grid_and_block, 0, 0))
    status = ctypes.CDLL("libcuda.so.1")[call](*words, ctypes.byref(arguments), None)
    return status, out.item()


@pytest.mark.parametrize("empty", range(6))
def test_an_empty_grid_or_block_is_an_invalid_value(empty):
    assert launch_unchecked("cuLaunchKernel", *[1] * 6) == (0, 1)
    sizes = [int(axis != empty) for axis in range(6)]
    assert launch_unchecked("cuLaunchKernel", *sizes) == (INVALID_VALUE, 0)


def test_more_shared_memory_has_to_be_asked_for_and_has_its_own_limit():
    kernel = cupy.RawKernel(SOURCE + "// a module of its own", "mark")
    kernel.max_dynamic_shared_size_bytes = 99 * KIB
    assert launch(kernel, shared_mem=99 * KIB) == 1
    with pytest.raises(CUDADriverError, match="CUDA_ERROR_INVALID_VALUE"):
        kernel.max_dynamic_shared_size_bytes = 99 * KIB + 1


@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_numba_gets_the_same_errors():
    with pytest.raises(Exception, match="CUDA_ERROR_INVALID_VALUE"):
        cuda.jit(lambda: None)[1, 4096]()


def test_a_cooperative_grid_has_to_fit_on_the_device():
    assert launch_unchecked("cuLaunchCooperativeKernel", 96, *[1] * 5) == (0, 1)
    assert launch_unchecked("cuLaunchCooperativeKernel", 97, *[1] * 5) == (TOO_LARGE, 0)


def test_a_stream_of_the_other_device_is_an_invalid_handle():
    kernel, out = cupy.RawModule(code=SOURCE).get_function("mark"), cupy.zeros(1, "i4")
    with cupy.cuda.Device(1):
        stream = cupy.cuda.Stream()
    with pytest.raises(CUDADriverError, match="CUDA_ERROR_INVALID_HANDLE"):
        kernel((1,), (1,), (out,), stream=stream)


def test_each_device_has_its_own_variables_and_a_missing_name_is_not_found():
    module = cupy.RawModule(code=SOURCE + "// with a counter of its own")
    assert [launch(module.get_function("count")) for _ in range(2)] == [6, 7]
    with cupy.cuda.Device(1):
        assert launch(module.get_function("count")) == 6
    with pytest.raises(CUDADriverError, match="CUDA_ERROR_NOT_FOUND"):
        module.get_function("absent")


def test_text_that_is_no_image_is_refused(tmp_path):
    (tmp_path / "junk.ptx").write_text("no kernel at all")
    with pytest.raises(CUDADriverError, match="CUDA_ERROR_INVALID_IMAGE"):
        cupy.RawModule(path=str(tmp_path / "junk.ptx")).compile()


def nvcc(folder, source, *options):
    (folder / "source.cu").write_text(source)
    found = toolkit.find()
    command = [found.nvcc, "source.cu", "-o", "built", f"-L{found.runtime.parent}", *options]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"NVCC_APPEND_FLAGS": ""})
    return str(folder / "built")


@pytest.mark.parametrize(
    "options", ["-cubin -lineinfo -arch=sm_89", "-fatbin -arch=sm_80 -Xfatbin=-compress-all"]
)
def test_the_ptx_in_a_cubin_or_a_fatbin_runs(tmp_path, options):
    module = cupy.RawModule(path=nvcc(tmp_path, SOURCE, *options.split()))
    assert launch(module.get_function("count")) == 6


def test_what_the_program_itself_has_nvcc_compile_keeps_its_ptx(monkeypatch):
    monkeypatch.setattr(cupy._environment, "get_nvcc_path", lambda: str(toolkit.find().nvcc))
    assert launch(cupy.RawKernel(SOURCE, "mark", backend="nvcc")) == 1


def test_a_kernel_without_ptx_is_a_fault_that_says_how_to_keep_it(tmp_path):
    module = cupy.RawModule(path=nvcc(tmp_path, SOURCE, "-cubin", "-arch=sm_89"))
    with simulator.record() as record:
        launch(module.get_function("mark"))
    (fault,) = record.faults
    assert "mark has no PTX" in fault and "-lineinfo" in fault


def test_a_users_library_with_a_static_runtime_runs_and_keeps_its_errors_to_itself(tmp_path):
    source = """
    __constant__ float factor;
    __global__ void scale(float* x) { x[threadIdx.x] *= factor; }
    extern "C" int run(float* x, float value, int threads) {
      cudaMemcpyToSymbol(factor, &value, sizeof(value));
      scale<<<1, threads>>>(x);
      return cudaPeekAtLastError();
    }"""
    library = ctypes.CDLL(nvcc(tmp_path, source, "-shared", "-Xcompiler=-fPIC"))
    x = torch.arange(4.0, device="cuda")
    arguments = ctypes.c_void_p(x.data_ptr()), ctypes.c_float(3)
    assert library.run(*arguments, 4) == 0
    assert library.run(*arguments, 4096) == 9  # cudaErrorInvalidConfiguration
    assert (x + 1).tolist() == [1, 4, 7, 10]


def test_a_stripped_static_runtime_fails_and_is_named(tmp_path, capfd):
    source = 'extern "C" int run() { return cudaFree(nullptr); }'
    path = nvcc(tmp_path, source, "-shared", "-Xcompiler=-fPIC", "-Xlinker=-s")
    assert ctypes.CDLL(path).run() != 0
    assert f"the CUDA runtime inside {path} cannot be redirected" in capfd.readouterr().err


def test_cub_and_thrust_run_inside_cupys_own_modules():
    values = np.random.default_rng(0).permutation(20_000)
    array = cupy.array(values)
    with simulator.record() as record:
        results = array.sum(), array.cumsum(), cupy.sort(array), cupy.argsort(array)
    expected = values.sum(), values.cumsum(), np.sort(values), np.argsort(values)
    assert all(map(np.array_equal, map(cupy.asnumpy, results), expected))
    assert any("cub" in launch.name and launch.instructions for launch in record.launches)


def test_a_call_that_is_not_simulated_raises_and_is_named(capfd):
    with pytest.raises(cupy.cuda.runtime.CUDARuntimeError, match="cudaErrorNotSupported"):
        cupy.cuda.runtime.ipcGetMemHandle(cupy.empty(1).data.ptr)
    with pytest.raises(Exception, match="CUDA_ERROR_NOT_SUPPORTED"):
        cuda.device_array(1).get_ipc_handle()
    told = capfd.readouterr().err
    assert "cudaIpcGetMemHandle is not simulated" in told and "cuIpcGetMemHandle is not" in told


def test_the_device_has_the_same_limits_for_every_library():
    theirs, ours = cupy.cuda.runtime.getDeviceProperties(1), torch.cuda.get_device_properties(1)
    attributes = cupy.cuda.Device(1).attributes
    assert theirs["sharedMemPerBlockOptin"] == ours.shared_memory_per_block_optin == 99 * KIB
    assert theirs["maxThreadsPerMultiProcessor"] == attributes["MaxThreadsPerMultiProcessor"] > 1024
    assert theirs["multiProcessorCount"] == ours.multi_processor_count == 4
    assert theirs["maxGridSize"] == (2**31 - 1, 65535, 65535) and theirs["pciBusID"] == 2
    assert theirs["maxBlocksPerMultiProcessor"] == attributes["MaxBlocksPerMultiprocessor"] > 0
    assert cuda.gpus[1].compute_capability == (ours.major, ours.minor) == (8, 9)
