"""CuPy's arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import cupy
import torch

from ... import _C
from ..._C import LEGACY_STREAM
from ..._kernels.target import DEVICE_DTYPES
from ..records import Allocation, Library, allocation_of
from . import _compat, streams


class TorchBlock(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """An allocation that CuPy has from torch's allocator."""

    tensor: torch.Tensor  # over the block's bytes
    stream: Any  # CuPy's current stream at the allocation

    # At exit the modules' globals are gone, and no block is reused, so there is nothing to do.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        # torch's allocator knows only `self.stream`, but CuPy may be using the block on another.
        current = cupy.cuda.get_current_stream(self.device_id)
        if current.ptr != self.stream.ptr:
            _C.keep_back(self.tensor, current.ptr, streams.owner_of(current))


# The kinds of memory whose `ptr` and `size` are those of a whole allocation, which they own.
_OWN_MEMORY = (
    _compat.POOLED_MEMORY,
    cupy.cuda.Memory,
    cupy.cuda.ManagedMemory,
    cupy.cuda.MemoryAsync,
    TorchBlock,
)


def _memory_owner(array: Any) -> object:
    memory, base = array.data.mem, array.base
    if type(memory) is not cupy.cuda.UnownedMemory or not _C.dies_quietly(array, cupy.ndarray):
        return None
    quiet = base is None or _C.dies_quietly(base, cupy.ndarray)
    return _compat.memory_owner(memory) if quiet else None


def _is_reused_only_on(memory: Any, stream: int) -> bool:
    if isinstance(memory, TorchBlock):
        return stream == _C.stream_handle(memory.stream.ptr)
    return _compat.pools_for(memory, 0 if stream == LEGACY_STREAM else stream)


def _allocation(array: Any, stream: int) -> Allocation:
    if behind := allocation_of(_memory_owner(array), stream):
        return behind
    memory, base = array.data.mem, array.base
    address, size = (memory.ptr, memory.size) if isinstance(memory, _OWN_MEMORY) else (0, 0)
    if base is None or not _C.dies_quietly(array, cupy.ndarray):
        base = array
    if not size or not _C.dies_quietly(base, cupy.ndarray):
        return Allocation(address, size, base)
    return Allocation(
        address, size, None if stream and _is_reused_only_on(memory, stream) else memory
    )


def share(t: torch.Tensor) -> Any:
    """to_cupy(). With DLPack, CuPy would get the memory's size wrong, and hide its owner."""
    if t.dtype not in DEVICE_DTYPES:
        raise TypeError(f"CuPy has no {t.dtype}; cast or view the tensor first")
    device = t.get_device()
    stream = cupy.cuda.get_current_stream(device)
    exported, address, size, shape, strides, dtype = _C.describe_for_stream(
        t, stream.ptr, streams.owner_of(stream)
    )
    memory = cupy.cuda.UnownedMemory(address, size, exported, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


# Before CuPy's pool raises OutOfMemoryError, it has to get back the blocks that we hold.
_compat.call_when_pool_is_full(lambda: _C.finish_releases(cupy.cuda.runtime.getDevice()))


def _allocate(size: int, device: int) -> tuple[object, int]:
    with cupy.cuda.Device(device):
        return (pointer := cupy.cuda.alloc(size)), pointer.ptr


LIBRARY = Library(
    current_stream=streams.current_handle,
    stream_object=streams.object_for,
    allocation=_allocation,
    allocate=_allocate,
    memory_owner=_memory_owner,
    plain_type=cupy.ndarray,
    protocols_agree=True,
    dlpack_loses_strides=True,  # it rounds them to whole elements, which breaks a record's field
)
