"""CuPy's allocations from torch's allocator."""

from __future__ import annotations

from typing import Any

import cupy
import torch

from ..._C import PER_THREAD_STREAM
from ..._kernels import pool
from .arrays import TorchBlock


def allocate(size: int) -> Any:
    if size == 0:
        return cupy.cuda.MemoryPointer(cupy.cuda.Memory(0), 0)
    device = cupy.cuda.runtime.getDevice()
    stream = cupy.cuda.get_current_stream(device)
    try:
        # Each thread's own stream has this one handle, so torch would take them for one stream.
        if stream.ptr == PER_THREAD_STREAM:
            tensor, lease, address = pool.allocate_for_any(size, device)
        else:
            tensor, lease, address = pool.allocate(size, device, stream.ptr, stream)
    except torch.OutOfMemoryError as error:
        in_use = torch.cuda.memory_allocated(device)
        raise cupy.cuda.memory.OutOfMemoryError(size, in_use) from error
    block = TorchBlock(address, size, lease, device)
    block.tensor, block.stream = tensor, stream
    return cupy.cuda.MemoryPointer(block, 0)


def install() -> None:
    torch.cuda.init()
    cupy.cuda.set_allocator(allocate)
    cupy.get_default_memory_pool().free_all_blocks()  # nothing would use them again
