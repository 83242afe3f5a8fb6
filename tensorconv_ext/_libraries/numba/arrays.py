"""Numba's device, managed and mapped arrays."""

from __future__ import annotations

import ctypes
import functools
import operator
from typing import Any

import torch
from numba import cuda

from ... import _C, _floors
from ..._C import LEGACY_STREAM
from ..._kernels.streams import handle_of, stream_object_of
from ..._kernels.target import DEVICE_DTYPES
from ..records import Allocation, Library, allocation_of
from . import _compat


def require_floor() -> None:
    """Call it before making one of Numba's objects. Reading an array works with any release."""
    if getattr(cuda, "implementation", None) == "NVIDIA":  # else it is built into Numba
        _floors.require("numba_cuda")


@functools.cache
def _gpu(device: int) -> Any:
    require_floor()
    gpu = cuda.gpus[device]
    # Numba's first get_primary_context() pops the current context if that is another device's.
    _C.on_device(device, gpu.get_primary_context)
    return gpu


def context_of(device: int) -> Any:
    return _gpu(device).get_primary_context()


def make_array(
    owner: object,
    address: int,
    size: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: Any,
    device: int,
    stream: Any = 0,
) -> Any:
    # Not as_cuda_array(), which takes the device from the current context. Switching that is slow.
    context, make = context_of(device), cuda.devicearray.DeviceNDArray
    if not address:
        with cuda.gpus[device]:  # an empty array takes the current context
            return make(shape, strides, dtype, stream)
    memory = cuda.MemoryPointer(context, ctypes.c_void_p(address), size, owner)
    return make(shape, strides, dtype, stream, memory)


def first_byte(array: Any) -> Any:
    """A view that torch can share whatever the array's dtype and layout. None for an empty one."""
    make = cuda.devicearray.DeviceNDArray
    return make((1,), (1,), "u1", array.stream, array.gpu_data) if array.size else None


def share(t: torch.Tensor, stream: Any) -> Any:
    if t.dtype not in DEVICE_DTYPES:
        raise TypeError(f"Numba has no {t.dtype}; cast or view the tensor first")
    handle = LEGACY_STREAM if stream is None else handle_of(stream)
    exported, address, size, shape, strides, dtype = _C.describe_for_stream(
        t, handle, stream_object_of(stream)
    )

    device = t.get_device()
    if handle == LEGACY_STREAM:
        stream = 0
    elif not isinstance(stream, cuda.cudadrv.driver.Stream):
        stream = context_of(device).create_external_stream(handle)
    return make_array(exported, address, size, shape, strides, dtype, device, stream)


def _allocation(array: Any, stream: int) -> Allocation | None:
    if (owner := _compat.foreign_owner(array)) is not None:
        return allocation_of(owner, stream) or Allocation(0, 0, owner)
    return _compat.own_allocation(array)


def _wait_for_kernels(array: Any) -> None:
    """For a managed or mapped array, which is an ndarray too, before the host reads it."""
    # A slice has no CUDA interface and no stream. Those of the array that it came from count.
    whole = array
    while whole is not None and not hasattr(whole, "__cuda_array_interface__"):
        whole = getattr(whole, "base", None)
    # A forked child and a stream's host function can use the memory, but must not call CUDA.
    if whole is None or not array.size or _compat.was_forked() or _compat.on_foreign_thread():
        return
    t = _C.take(first_byte(whole)).tensor
    _C.refuse_under_capture(
        t, "reading a slice of Numba's managed or mapped array", "slice the tensor"
    )
    _C.finish_for_host(t, _C.current_stream(t))


LIBRARY = Library(
    launches_on_default_stream=True,  # an array's own stream is only that of its transfers
    stream_of=operator.attrgetter("stream"),
    allocation=_allocation,
    memory_owner=_compat.foreign_owner,
    before_host_access=_wait_for_kernels,
)
