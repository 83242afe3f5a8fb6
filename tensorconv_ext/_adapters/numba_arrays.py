"""Numba's device arrays."""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any

import torch
from numba import cuda

from .. import _C, _floors
from .._kernels.streams import LEGACY_STREAM, handle_of, stream_object_of
from .._kernels.target import DEVICE_DTYPES
from .records import Library


def require_floor() -> None:
    """For all that makes Numba's objects. Reading an array takes only its CUDA interface."""
    if getattr(cuda, "implementation", None) == "NVIDIA":  # else it is the one inside Numba
        _floors.require("numba_cuda")


@functools.cache
def _gpu(device: int) -> Any:
    require_floor()
    gpu = cuda.gpus[device]
    # As Numba makes its record of a context, it drops the current one unless that is the same.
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
    # Numba's own import takes the device from the current context, and switching that is slow.
    context, make = context_of(device), cuda.devicearray.DeviceNDArray
    if not address:
        with cuda.gpus[device]:  # an empty array takes the current context
            return make(shape, strides, dtype, stream)
    memory = cuda.MemoryPointer(context, ctypes.c_void_p(address), size, owner)
    return make(shape, strides, dtype, stream, memory)


def share(t: torch.Tensor, stream: Any) -> Any:
    if t.dtype not in DEVICE_DTYPES:
        raise TypeError(f"Numba has no {t.dtype}; cast or view the tensor first")
    driver = cuda.cudadrv.driver
    handle = LEGACY_STREAM if stream is None else handle_of(stream)
    exported, address, size, shape, strides, dtype = _C.describe_for_stream(
        t, handle, stream_object_of(stream)
    )

    device = t.get_device()
    if handle == LEGACY_STREAM:
        stream = 0
    elif not isinstance(stream, driver.Stream):
        stream = context_of(device).create_external_stream(handle)
    return make_array(exported, address, size, shape, strides, dtype, device, stream)


def _memory_owner(array: Any) -> object:
    plain = type(array) is cuda.devicearray.DeviceNDArray and not weakref.getweakrefcount(array)
    pointer = array.gpu_data if plain else None
    # A pointer that "is managed" has a finalizer.
    return pointer.owner if type(pointer) is cuda.MemoryPointer and not pointer.is_managed else None


# An array declares the stream of its own transfers, or None. A launch ignores that stream.
LIBRARY = Library(launches_on_default_stream=True, memory_owner=_memory_owner)
