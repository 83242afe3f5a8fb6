"""Numba's device arrays."""

from __future__ import annotations

import ctypes
import functools
import weakref
from typing import Any

import torch
from numba import cuda

from ... import _C, _floors
from ..._C import LEGACY_STREAM
from ..._kernels.streams import handle_of, stream_object_of
from ..._kernels.target import DEVICE_DTYPES
from ..records import Allocation, Library, allocation_of

# Numba counts the views of an allocation itself. All our holds of one have a single share of it.
_SHARES: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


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


def first_byte(array: Any) -> Any:
    """As Target.first_byte."""
    make = cuda.devicearray.DeviceNDArray
    return make((1,), (1,), "u1", array.stream, array.gpu_data) if array.size else None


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


def _plain_pointer(array: Any) -> Any:
    """The array's pointer, or None if the array itself has to be held."""
    return array.gpu_data if _C.dies_quietly(array, cuda.devicearray.DeviceNDArray) else None


def _memory_owner(array: Any) -> object:
    pointer = _plain_pointer(array)
    # To Numba, a pointer is managed if it has a finalizer.
    if type(pointer) is not cuda.MemoryPointer or pointer.is_managed:
        return None
    return None if pointer.owner is pointer else pointer.owner


def _has_other_shares(share: Any) -> bool:
    return bool(share.refct > 1)


def _allocation(array: Any, stream: int) -> Allocation | None:
    if (owner := _memory_owner(array)) is not None:
        return allocation_of(owner, stream) or Allocation(0, 0, owner)
    driver, pointer = cuda.cudadrv.driver, _plain_pointer(array)
    if (
        type(pointer) is not driver.OwnedPointer
        or type(pointer.owner) is not driver.AutoFreePointer
    ):
        return None
    whole = pointer.owner
    share = _SHARES.get(address := whole.device_pointer_value)
    if share is None:
        share = _SHARES[address] = whole.own()
    return Allocation(address, whole.size, share, _has_other_shares)


# An array declares the stream of its own transfers, or None. A launch ignores that stream.
LIBRARY = Library(
    launches_on_default_stream=True, allocation=_allocation, memory_owner=_memory_owner
)
