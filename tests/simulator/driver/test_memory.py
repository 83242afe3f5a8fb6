"""Allocations, stream-ordered pools and virtual memory."""

import cupy
import numpy as np
import pytest
from cuda.bindings import driver
from cupy.cuda import runtime
from support import gpu

from tensorconv_ext import simulator

MIB = 1 << 20
FILL = cupy.RawKernel('extern "C" __global__ void fill(int* x) { x[threadIdx.x] = 7; }', "fill")


def faults_of_writing(address, count=1):
    with simulator.record() as record:
        FILL((1,), (count,), (np.uint64(address),))
    return record.faults


def test_a_device_runs_out_of_memory():
    free = runtime.memGetInfo()[0]
    block = cupy.cuda.Memory(free // 2 + 1)
    assert runtime.memGetInfo()[0] == free - block.size
    with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorMemoryAllocation"):
        cupy.cuda.Memory(block.size)


def test_an_overrun_never_lands_in_the_next_allocation():
    blocks = [cupy.cuda.Memory(4096) for _ in range(4)]
    for block in blocks:
        assert faults_of_writing(block.ptr + 4092) == []
        assert len(faults_of_writing(block.ptr + 4092, 2)) == 1


def test_a_copy_past_an_allocation_or_from_no_device_memory_is_an_invalid_value():
    block, host = cupy.cuda.Memory(8), np.zeros(16, "u1")
    for source, size in ((block.ptr, 9), (host.ctypes.data, 1)):
        with pytest.raises(runtime.CUDARuntimeError, match="cudaErrorInvalidValue"):
            runtime.memcpy(host.ctypes.data, source, size, runtime.memcpyDeviceToHost)


def test_rows_are_copied_with_their_pitches():
    source, result = cupy.arange(12, dtype="u1"), np.zeros((3, 3), "u1")
    runtime.memcpy2D(result.ctypes.data, 3, source.data.ptr, 4, 2, 3, runtime.memcpyDeviceToHost)
    assert result.tolist() == [[0, 1, 0], [4, 5, 0], [8, 9, 0]]


def test_a_kernel_needs_peer_access_for_the_other_devices_memory():
    with cupy.cuda.Device(1):
        block = cupy.cuda.Memory(4)
    gpu.SIMULATOR.cudaDeviceDisablePeerAccess(1), gpu.SIMULATOR.cudaGetLastError()
    (fault,) = faults_of_writing(block.ptr)
    assert "peer access is not enabled" in fault
    runtime.deviceEnablePeerAccess(1)
    assert faults_of_writing(block.ptr) == []


def test_a_pool_reuses_a_block_at_once_on_its_stream_and_elsewhere_only_after_the_free():
    first, second = (cupy.cuda.Stream(non_blocking=True) for _ in range(2))
    address = runtime.mallocAsync(3 * MIB, first.ptr)
    runtime.memsetAsync(address, 0, 8, first.ptr)
    runtime.freeAsync(address, first.ptr)
    assert runtime.mallocAsync(3 * MIB, second.ptr) != address
    assert runtime.mallocAsync(3 * MIB, first.ptr) == address
    runtime.freeAsync(address, first.ptr)
    first.synchronize()
    assert runtime.mallocAsync(3 * MIB, second.ptr) == address


def test_a_use_after_a_stream_ordered_free_is_a_fault():
    address = runtime.mallocAsync(8, 0)
    assert faults_of_writing(address) == []
    runtime.freeAsync(address, 0)
    (fault,) = faults_of_writing(address)
    assert "has freed that memory" in fault


def test_a_loop_of_large_allocations_over_new_streams_fits():
    size = runtime.memGetInfo()[0] // 3
    for stream in [cupy.cuda.Stream(non_blocking=True) for _ in range(8)]:
        runtime.memsetAsync(address := runtime.mallocAsync(size, stream.ptr), 0, 8, stream.ptr)
        runtime.freeAsync(address, stream.ptr)
    runtime.deviceSynchronize()
    assert runtime.memGetInfo()[0] >= 3 * size


def succeeded(status, *results):
    assert status == driver.CUresult.CUDA_SUCCESS
    return results[0] if results else None


def test_mapped_memory_keeps_its_bytes_and_is_reachable_only_while_mapped_and_opened():
    properties, grant = driver.CUmemAllocationProp(), driver.CUmemAccessDesc()
    properties.type = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
    properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
    grant.location = properties.location
    grant.flags = driver.CUmemAccess_flags.CU_MEM_ACCESS_FLAGS_PROT_READWRITE
    free, page, seen = runtime.memGetInfo()[0], 2 * MIB, np.zeros(2, "i4")
    start = int(succeeded(*driver.cuMemAddressReserve(2 * page, 0, 0, 0)))
    handles = [succeeded(*driver.cuMemCreate(page, properties, 0)) for _ in range(2)]
    for index, handle in enumerate(handles):
        succeeded(*driver.cuMemMap(start + index * page, page, 0, handle, 0))
    assert "cuMemSetAccess" in faults_of_writing(start)[0]
    succeeded(*driver.cuMemSetAccess(start, 2 * page, [grant], 1))
    assert faults_of_writing(start + page - 4, 2) == []
    runtime.memcpy(seen.ctypes.data, start + page - 4, 8, runtime.memcpyDeviceToHost)
    assert seen.tolist() == [7, 7]

    succeeded(*driver.cuMemUnmap(start, 2 * page))
    assert len(faults_of_writing(start)) == 1
    succeeded(*driver.cuMemMap(start, page, 0, handles[1], 0))
    succeeded(*driver.cuMemSetAccess(start, page, [grant], 1))
    runtime.memcpy(seen.ctypes.data, start, 8, runtime.memcpyDeviceToHost)
    assert seen.tolist() == [7, 0]

    for handle in handles:
        succeeded(*driver.cuMemRelease(handle))
    assert runtime.memGetInfo()[0] == free - page  # the mapping keeps one
    succeeded(*driver.cuMemUnmap(start, page))
    succeeded(*driver.cuMemAddressFree(start, 2 * page))
    assert runtime.memGetInfo()[0] == free
