"""CuPy's arrays."""

from __future__ import annotations

import gc
import sys
import types
from collections.abc import Callable
from typing import Any

import cupy
import torch

from ... import _C
from ..._C import LEGACY_STREAM, PER_THREAD_STREAM
from ..._kernels.target import DEVICE_DTYPES
from ..records import Allocation, Library, allocation_of
from . import _compat

# CuPy's objects for the streams that are known only by their handles, and are not kept alive.
_BARE_STREAMS = {
    LEGACY_STREAM: cupy.cuda.Stream.null,
    PER_THREAD_STREAM: cupy.cuda.Stream.ptds,
}


class TorchBlock(cupy.cuda.UnownedMemory):  # type: ignore[misc]
    """An allocation that CuPy has from torch's allocator."""

    tensor: torch.Tensor  # of its bytes
    stream: Any  # that it was allocated for

    # As the interpreter ends it clears the modules, and nothing will use the block again.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        # The allocator knows only the first stream, but the array may have moved on to another.
        current = cupy.cuda.get_current_stream(self.device_id)
        if current.ptr != self.stream.ptr:
            _C.keep_back(self.tensor, current.ptr, _stream_owner(current))


# The kinds of memory that own all of their bytes.
_OWN_MEMORY = (
    cupy.cuda.memory.PooledMemory,
    cupy.cuda.Memory,
    cupy.cuda.ManagedMemory,
    cupy.cuda.MemoryAsync,
    TorchBlock,
)


def foreign_stream(handle: int, owner: object = None) -> Any:
    """CuPy's object for another library's stream. It holds `owner`, which holds the stream."""
    if handle in _BARE_STREAMS and (owner is None or handle <= PER_THREAD_STREAM):
        return _BARE_STREAMS[handle]
    offer = types.SimpleNamespace(__cuda_stream__=lambda: (0, handle), owner=owner)
    stream = cupy.cuda.Stream.from_external(offer)
    return _BARE_STREAMS.setdefault(handle, stream) if owner is None else stream


def _stream_owner(stream: Any) -> object:
    return None if stream is _BARE_STREAMS.get(stream.ptr) else stream


def _current_stream(device: int) -> int:
    handle: int = cupy.cuda.get_current_stream(device).ptr
    return handle


def _memory_owner(array: Any) -> object:
    memory, base = array.data.mem, array.base
    if type(memory) is not cupy.cuda.UnownedMemory or not _C.dies_quietly(array, cupy.ndarray):
        return None
    quiet = base is None or _C.dies_quietly(base, cupy.ndarray)
    return _compat.memory_owner(memory) if quiet else None


def _is_reused_only_on(memory: Any, stream: int) -> bool:
    if isinstance(memory, TorchBlock):
        return stream == _C.stream_handle(memory.stream.ptr)
    pooled = type(memory) is cupy.cuda.memory.PooledMemory
    return pooled and _compat.pools_for(memory, 0 if stream == LEGACY_STREAM else stream)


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


def _collect() -> int:
    collected = gc.collect()
    _C.finish_releases(cupy.cuda.runtime.getDevice())
    return collected


def _stream_object(handle: int, device: int) -> object:
    current = cupy.cuda.get_current_stream(device)
    return _stream_owner(current) if current.ptr == handle else None


def share(t: torch.Tensor) -> Any:
    """Not through DLPack, for which CuPy gets the memory's size wrong, and hides its owner."""
    if t.dtype not in DEVICE_DTYPES:
        raise TypeError(f"CuPy has no {t.dtype}; cast or view the tensor first")
    device = t.get_device()
    stream = cupy.cuda.get_current_stream(device)
    exported, address, size, shape, strides, dtype = _C.describe_for_stream(
        t, stream.ptr, _stream_owner(stream)
    )
    memory = cupy.cuda.UnownedMemory(address, size, exported, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0), strides)


# CuPy's pool has to get the blocks that we hold before it raises OutOfMemoryError, and has no hook
# for that. Its last resort is gc.collect(), so its module gets a `gc` that also waits for them.
cupy.cuda.memory.gc = types.SimpleNamespace(**vars(gc) | {"collect": _collect})

LIBRARY = Library(
    current_stream=_current_stream,
    stream_object=_stream_object,
    allocation=_allocation,
    memory_owner=_memory_owner,
    plain_type=cupy.ndarray,
    protocols_agree=True,
    dlpack_loses_strides=True,  # it rounds them to whole elements, as in a record's field
)
