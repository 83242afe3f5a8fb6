"""Memory whose release would free nothing makes the host wait for nothing."""

import gc

import cupy
import numpy as np
import pytest
import torch
from numba import cuda
from support import gpu, stalls
from support.producers import DeviceBuffer

import tensorconv_ext as tc

MIB = 1 << 20
CAP = 256 * MIB
ALLOCATORS = {
    "CuPy": lambda rows: cupy.empty((rows, MIB), np.uint8),
    "Numba": lambda rows: cuda.device_array((rows, MIB), np.uint8),
    "CuPy over torch": lambda rows: cupy.from_dlpack(
        torch.empty(rows, MIB, dtype=torch.uint8, device="cuda")
    ),
}
BATCHES = {
    "a row": lambda array, step: tc.as_tensor(array[step]),
    "a copy": lambda array, step: tc.tensor(array[step]),
    "stack": lambda array, step: tc.stack([array[step], array[step + 1]]),
    "all of it": lambda array, step: tc.as_tensor(array)[step],
    "there and back": lambda array, step: tc.to_cupy(tc.as_tensor(array[step])),
    "a pointer": lambda array, step: tc.from_pointer(
        gpu.pointer(array) + step * MIB, (MIB,), torch.uint8, owner=array
    ),
}


@pytest.fixture(autouse=True)
def empty_pools(clean_machine):
    yield
    gpu.settle()
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


def runs_ahead(step, stream):
    """Whether the stream is still at its first kernel when the host has done all steps."""
    step(0)  # an allocation or a compilation may wait for the device
    gpu.settle()
    gpu.stall(stream)
    for number in range(8):
        stalls.keep_going()
        step(number)
    return gpu.busy(stream)


@pytest.mark.parametrize("library", ALLOCATORS)
@pytest.mark.parametrize("batch", BATCHES)
@pytest.mark.parametrize("rows", [(300, 300), (100, 100, 100)], ids=["two", "three"])
def test_batches_of_live_arrays_never_wait(library, batch, rows, side):
    arrays = [ALLOCATORS[library](count) for count in rows]
    assert runs_ahead(lambda step: [BATCHES[batch](a, step) for a in arrays], side)


class Subclass(cupy.ndarray):
    pass


def tensor_of(rows):
    return torch.empty(rows, MIB, dtype=torch.uint8, device="cuda")


DETOURS = {
    "torch to CuPy": (tensor_of, lambda row: tc.as_tensor(cupy.asarray(row))),
    "torch to Numba": (tensor_of, lambda row: tc.as_tensor(cuda.as_cuda_array(row, sync=False))),
    "a row as owner": (
        tensor_of,
        lambda row: tc.from_pointer(row.data_ptr(), (8,), row.dtype, owner=row),
    ),
    "CuPy to Numba": (
        ALLOCATORS["CuPy"],
        lambda row: tc.as_tensor(cuda.as_cuda_array(row, sync=False)),
    ),
    "Numba to CuPy": (ALLOCATORS["Numba"], lambda row: tc.as_tensor(cupy.asarray(row))),
    "a subclass": (lambda rows: ALLOCATORS["CuPy"](rows).view(Subclass), tc.as_tensor),
    "torch's own import": (lambda rows: torch.from_dlpack(ALLOCATORS["CuPy"](rows)), tc.to_cupy),
}


@pytest.mark.parametrize("detour", DETOURS)
def test_nor_do_rows_that_have_passed_through_another_library(detour, side):
    allocate, convert = DETOURS[detour]
    arrays = [allocate(300) for _ in range(2)]
    with tc.cupy.stream():
        assert runs_ahead(lambda step: [convert(array[step]) for array in arrays], side)


def test_nor_do_they_beside_small_temporaries_or_as_objects_of_unknown_classes(side):
    arrays = [DeviceBuffer(ALLOCATORS["CuPy"](300), stream=None), InACycle(ALLOCATORS["CuPy"](300))]
    arrays.append(InACycle(ALLOCATORS["CuPy"](300)))
    cupy.empty(MIB, np.uint8)

    def step(number):
        for array in (*arrays, cupy.empty(8, np.uint8)):
            tc.as_tensor(array)

    assert runs_ahead(step, side)


@pytest.mark.filterwarnings("ignore:Grid size")
@pytest.mark.parametrize("library", ["CuPy", "Numba"])
def test_nor_does_a_wrapped_kernel_that_is_given_them(library, side):
    def first(x, y):
        x[0] = y[0]

    if library == "CuPy":
        kernel = tc.cupy.wrap(lambda x, y: cupy.copyto(x[:1], y[:1]), writes=[0])
    else:
        kernel = tc.numba.wrap(cuda.jit(first), writes=[0])[1, 1]
    x, y = (ALLOCATORS[library](300) for _ in range(2))
    assert runs_ahead(lambda step: kernel(x[step], y[step]), side)


@pytest.mark.parametrize("on_side", [False, True])
@pytest.mark.parametrize("wrapped", [False, True])
def test_nor_do_large_results_on_the_stream_that_reads_them(wrapped, on_side):
    def make():
        return cupy.empty(2 * CAP, np.uint8)

    def step(number):
        if wrapped:
            return tc.cupy.wrap(make, writes=())()
        with tc.cupy.stream():
            return tc.as_tensor(make())

    stream = torch.cuda.Stream() if on_side else torch.cuda.default_stream()
    with torch.cuda.stream(stream):
        assert runs_ahead(step, stream)
    assert cupy.get_default_memory_pool().total_bytes() < 3 * CAP


def test_a_block_of_another_stream_is_held_although_cupy_is_on_the_readers_now(side):
    arrays = [cupy.empty(MIB, np.uint8)]
    address = gpu.pointer(arrays[0])
    gpu.stall(side)
    with tc.cupy.stream():
        tc.as_tensor(arrays.pop())
    assert gpu.pointer(cupy.empty(MIB, np.uint8)) != address and gpu.busy(side)


class InACycle(DeviceBuffer):
    def __init__(self, array):
        super().__init__(array, stream=None)
        self.callback = self.__init__


@pytest.mark.parametrize("offer", [lambda a: a, lambda a: a[:4], DeviceBuffer, InACycle])
@pytest.mark.parametrize("size", [CAP // 4, CAP + MIB])
def test_an_array_counts_once_the_program_has_dropped_it(offer, size, side):
    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    for _ in range(8):
        gpu.stall(side)
        array = offer(cupy.empty(size, np.uint8))
        tc.as_tensor(array)
        del array
        gc.collect()
        assert pool.used_bytes() - before <= max(CAP, size)


def test_so_does_numbas(side):
    freed = []
    for number in range(8):
        gpu.stall(side)
        array = cuda.device_array(CAP // 4, np.uint8)
        freed.append(array.gpu_data.owner)
        tc.as_tensor(array[number:])
        del array
        assert sum(memory.refct > 0 for memory in freed) <= 4


@pytest.mark.parametrize(
    ("device", "size"), [(0, 64), pytest.param(1, CAP // 4, marks=pytest.mark.simulator)]
)
def test_so_does_each_buffer_of_an_owner_that_has_several(device, size, side):
    class Batch:
        pass

    pool = cupy.get_default_memory_pool()
    before = pool.used_bytes()
    for _ in range(12):
        batch = Batch()
        batch.buffers = []
        for index, length in [(device, size), (0, CAP // 4)]:
            with cupy.cuda.Device(index):
                gpu.stall(torch.cuda.current_stream())
                batch.buffers.append(cupy.empty(length, np.uint8))
                tc.from_pointer(gpu.pointer(batch.buffers[-1]), (length,), torch.uint8, owner=batch)
        assert pool.used_bytes() - before <= CAP + CAP // 4 + MIB
