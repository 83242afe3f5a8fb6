"""Numba's allocations from torch's allocator, through its plugin interface."""

from __future__ import annotations

import ctypes
import sys
import weakref
from collections.abc import Callable
from typing import Any

import torch
from numba import cuda

from ... import _C
from ..._kernels import pool
from .arrays import require_floor
from .streams import given_out


class _Allocation:
    """A block of torch's allocator. Numba names no stream to free it on, so all streams count."""

    def __init__(self, block: pool.Block, device: int) -> None:
        self.block, self.device = block, device

    # At exit the modules' globals are gone, and no block is reused, so there is nothing to do.
    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if is_finalizing():
            return
        _C.keep_back(self.block[0])  # for torch's current stream
        for handle, stream in given_out(self.device).items():
            _C.keep_back(self.block[0], handle, stream)


class _TorchMemory(cuda.GetIpcHandleMixin, cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Pinned, mapped and managed memory stay with Numba."""

    interface_version = 1
    started = False

    def initialize(self) -> None:
        """Numba calls this whenever it enters a context."""
        if not self.started:  # the base class batches its frees by the device's size
            self.deallocations.memory_capacity, self.started = self.get_memory_info().total, True

    def memalloc(self, size: int) -> Any:
        device = int(self.context.device.id)
        # The block would not come from the graph's pool, so a replay could write to it after reuse.
        if _C.capturing(device):
            raise RuntimeError(
                "Numba cannot allocate from torch's allocator during CUDA graph capture; make the "
                "array before the capture, or pass a tensor"
            )
        try:
            streams = [_C.current_stream(device), *given_out(device)]
            block = pool.allocate_for_any(size, device, streams)
        except torch.OutOfMemoryError as error:
            code = cuda.cudadrv.driver.binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY
            message = f"torch's allocator results in {code.name} for {size} bytes"
            raise cuda.cudadrv.driver.CudaAPIError(code, message) from error
        context, pointer = weakref.proxy(self.context), ctypes.c_void_p(block[2])
        return cuda.MemoryPointer(context, pointer, size, _Allocation(block, device))

    def get_memory_info(self) -> Any:
        """What torch has cached counts as free."""
        device = int(self.context.device.id)
        free, total = torch.cuda.mem_get_info(device)
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return cuda.MemoryInfo(free=free + cached, total=total)


def install() -> None:
    require_floor()
    # A context keeps the manager that it was made with. set_memory_manager() would have no effect.
    for gpu in cuda.gpus:
        context = gpu.primary_context
        if context is not None and not isinstance(context.memory_manager, _TorchMemory):
            raise RuntimeError(
                f"it is too late for use_torch_allocator(): Numba has used device {gpu.id}, and "
                "keeps its allocator there; call it before Numba's first array, stream or launch"
            )
    torch.cuda.init()
    cuda.set_memory_manager(_TorchMemory)
