"""from_pointer()."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C
from .streams import handle_of

if TYPE_CHECKING:
    from .._C import _Device, _DType

_BY_REFERENCE: Any = type(ctypes.byref(ctypes.c_int()))


def _locate(address: Any) -> tuple[int, int | None, bool]:
    """The address as a number, how many bytes it is known to have, and its read-only flag."""
    if isinstance(address, ctypes.c_size_t | ctypes.c_ulonglong):  # as a CUdeviceptr is declared
        address = address.value
    if isinstance(address, int | np.integer) and not isinstance(address, bool):
        return int(address), None, False
    if isinstance(address, ctypes.Array):
        return ctypes.addressof(address), ctypes.sizeof(address), False
    if isinstance(address, _BY_REFERENCE):  # a built-in type in some releases, so it has no record
        address = ctypes.cast(address, ctypes.c_void_p)
    if locate := _C.library_of(address).locate:
        return locate(address)
    raise TypeError(
        f"address is a {type(address).__name__}, but it must be an int, or a pointer of ctypes or "
        "cffi; pass int(address) for another library's pointer, and an array to as_tensor()"
    )


def _integers(values: Any, name: str) -> tuple[int, ...]:
    try:
        return tuple(map(operator.index, values if isinstance(values, Iterable) else [values]))
    except TypeError:
        raise TypeError(f"{name} is {values!r}, but it must be a sequence of integers") from None


def _dtype(dtype: Any) -> Any:
    if isinstance(dtype, torch.dtype) or any(dtype is t for t in (bool, int, float, complex)):
        return dtype
    if dtype is None:  # NumPy would take it for float64
        raise TypeError("dtype is None, but a pointer does not tell it; pass one of torch or NumPy")
    return np.dtype(dtype)


def from_pointer(
    address: object,
    shape: Iterable[int] | int,
    dtype: _DType | npt.DTypeLike,
    *,
    strides: Iterable[int] | None = None,
    owner: object = None,
    stream: object = None,
    readonly: bool = False,
    device: _Device | None = None,
) -> torch.Tensor:
    """Make a tensor of the memory at an address, on the host or on a CUDA device.

    The pointer tells the device. The memory is shared if `owner` is given and torch can describe
    the layout. Else it is copied, and without an owner the copy is done when the call returns.

    Args:
        address: An int, or a pointer or an array of ctypes or cffi. It is the first element's.
        shape: The lengths of the axes.
        dtype: A dtype of torch or NumPy.
        strides: In bytes, so a pitch is the first of them. By default those of C order.
        owner: What keeps the memory alive. It is held for as long as the memory is in use.
        stream: The CUDA stream that may still be writing. torch's current stream waits for it.
        readonly: Whether the memory must not be written to. A write then goes to a copy.
        device: Where the result is to be, if not where the memory is. That takes a copy.

    Raises:
        TypeError: An argument has the wrong type, or torch lacks the dtype.
        ValueError: The address is negative, or null although there are elements. A size overflows.
            An end of the array is in no memory. `stream` was given for host memory.
        RuntimeError: Device memory without an owner would be copied during a CUDA graph capture.

    Example:
        >>> import ctypes
        >>> memory = (ctypes.c_float * 8)(*range(8))
        >>> address = ctypes.addressof(memory)
        >>> tc.from_pointer(address, (2, 3), torch.float32, strides=(16, 4), owner=memory).tolist()
        [[0.0, 1.0, 2.0], [4.0, 5.0, 6.0]]
    """
    number, bounds, immutable = _locate(address)
    lengths = _integers(shape, "shape")
    if not 0 <= number < 1 << 64:
        raise ValueError(f"address is {number}, but it must be positive, and fit in 64 bits")
    if number == 0 and 0 not in lengths:
        raise ValueError(f"address is a null pointer, but the shape {lengths} has elements")
    return _C.from_pointer(
        number,
        lengths,
        _dtype(dtype),
        strides=None if strides is None else _integers(strides, "strides"),
        owner=owner,
        stream=None if stream is None else handle_of(stream),
        readonly=immutable or readonly,
        device=device,
        bounds=bounds,
    )
