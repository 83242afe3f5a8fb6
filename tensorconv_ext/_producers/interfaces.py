"""NumPy's protocols, the CUDA array interface, the buffer protocol and Arrow."""

from __future__ import annotations

import ctypes
import math
import types
from typing import Any

import numpy as np

from .. import _C
from .capsules import pointer_of
from .description import Declined, Description, Fault, c_strides, dtype_name

CUDA_INTERFACE, ARROW = "__cuda_array_interface__", "__arrow_c_array__"
_NATIVE, _WRITEABLE = 0x200, 0x400  # flags of __array_struct__


def _is_int(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _integers(fields: dict[str, Any], key: str) -> tuple[int, ...]:
    value = fields[key]
    if not isinstance(value, tuple) or not all(map(_is_int, value)):
        raise Fault(f"its {key} is {value!r}, but it must be a tuple of integers")
    return tuple(map(int, value))


def _read_layout(fields: Any, versions: range) -> Description:
    if not hasattr(fields, "keys"):
        raise Fault(f"it is a {type(fields).__name__}, but it must be a dict")
    if missing := [key for key in ("version", "shape", "typestr") if key not in fields]:
        raise Fault(f"it lacks the fields {missing}")
    if not _is_int(fields["version"]) or fields["version"] not in versions:
        raise Fault(f"its version is {fields['version']!r}, but it must be one of {list(versions)}")
    shape, typestr = _integers(fields, "shape"), fields["typestr"]
    if min(shape, default=0) < 0:
        raise Fault(f"its shape {shape} has a negative length")
    try:
        if not isinstance(typestr, str) or typestr[:1] not in ("<", ">", "|"):
            raise TypeError
        dtype = np.dtype(typestr)
    except (TypeError, ValueError):
        raise Fault(
            f"its typestr is {typestr!r}, but it must be a byte order, a kind and a size, as '<f4'"
        ) from None
    if fields.get("descr") is not None and np.dtype(fields["descr"]).itemsize != dtype.itemsize:
        raise Fault(f"its descr {fields['descr']!r} has another size than its typestr {typestr!r}")
    strides = c_strides(shape, dtype.itemsize)
    if fields.get("strides") is not None:
        strides = _integers(fields, "strides")
    if len(strides) != len(shape):
        raise Fault(f"its strides {strides} do not match its shape {shape}")
    return Description(0, shape, strides, dtype_name(dtype), dtype.itemsize)


def _read_pointer(found: Description, data: Any) -> None:
    if not isinstance(data, tuple) or len(data) != 2 or not _is_int(data[0]) or data[0] < 0:
        raise Fault(f"its data is {data!r}, but it must be (address, read-only flag)")
    if not isinstance(data[1], int | np.bool_) or data[1] not in (0, 1):
        raise Fault(f"its read-only flag is {data[1]!r}, but it must be a bool")
    found.address, found.readonly = int(data[0]), bool(data[1])


def read_array_interface(array: Any) -> Description:
    fields = array.__array_interface__
    found = _read_layout(fields, range(3, 4))
    data = fields.get("data")
    if isinstance(data, tuple):
        _read_pointer(found, data)
        found.owner = fields
        return found
    try:
        memory = np.frombuffer(memoryview(array if data is None else data), np.uint8)
    except TypeError:
        raise Fault(f"its data is {data!r}, which is no (address, flag) and no buffer") from None
    found.address, found.owner = memory.ctypes.data + (fields.get("offset") or 0), memory
    found.readonly = not memory.flags.writeable
    found.shares = not isinstance(data, bytes)  # which a producer often makes on the spot
    begin, end = found.extent()
    if not found.empty and not 0 <= begin - memory.ctypes.data <= memory.size - (end - begin):
        raise Fault(f"its shape, strides and offset reach outside the {memory.size} bytes of data")
    return found


def read_cuda_interface(array: Any) -> Description:
    fields = array.__cuda_array_interface__
    found = _read_layout(fields, range(4))
    _read_pointer(found, fields.get("data"))
    found.on_device, found.stream = True, fields.get("stream")
    if found.empty and found.address and fields["version"] >= 2:
        raise Fault("the array is empty, so its data pointer must be 0")
    stream = found.stream
    if stream is not None and not (_is_int(stream) and (stream in (1, 2) or stream >= 4096)):
        raise Fault(
            f"its stream is {stream!r}, but it must be None, 1 (legacy default stream), 2 "
            "(per-thread) or a stream's handle"
        )
    if fields.get("mask") is not None and not hasattr(fields["mask"], CUDA_INTERFACE):
        raise Fault(f"its mask is {fields['mask']!r}, but it must be None or a device array")
    return found


class _ArrayStruct(ctypes.Structure):
    _fields_ = (
        ("two", ctypes.c_int),
        ("nd", ctypes.c_int),
        ("typekind", ctypes.c_char),
        ("itemsize", ctypes.c_int),
        ("flags", ctypes.c_int),
        ("shape", ctypes.POINTER(ctypes.c_ssize_t)),
        ("strides", ctypes.POINTER(ctypes.c_ssize_t)),
        ("data", ctypes.c_size_t),
    )


def read_array_struct(array: Any) -> Description:
    capsule = array.__array_struct__
    struct = _ArrayStruct.from_address(pointer_of(capsule))
    if struct.two != 2 or not 0 <= struct.nd <= 128 or (struct.nd and not struct.shape):
        raise Fault(f"it is no PyArrayInterface: two is {struct.two}, and nd {struct.nd}")
    shape, size, kind = tuple(struct.shape[: struct.nd]), struct.itemsize, struct.typekind.decode()
    strides = tuple(struct.strides[: struct.nd]) if struct.strides else c_strides(shape, size)
    # The struct has no room for a time's unit, and NumPy clears the flags of an array of records.
    name, readonly = None, None if kind == "V" else not struct.flags & _WRITEABLE
    if kind in "biufc":
        dtype = np.dtype(f"{kind}{size}")
        name = dtype_name(dtype if struct.flags & _NATIVE else dtype.newbyteorder())
    return Description(struct.data, shape, strides, name, size, readonly, owner=capsule)


def read_buffer(array: Any) -> Description:
    try:
        memory = memoryview(array)
    except (TypeError, ValueError) as error:  # NumPy declines a dtype with ValueError
        raise Declined from error
    if memory.nbytes != memory.itemsize * math.prod(memory.shape or ()):
        raise Fault(f"its length of {memory.nbytes} bytes does not match its shape {memory.shape}")
    return Description.of_ndarray(np.asarray(memory), readonly=memory.readonly)


def read_array_method(array: Any) -> Description:
    try:
        result = array.__array__()
    except TypeError as error:  # how a device array refuses a silent copy to the host
        raise Declined from error
    if not isinstance(result, np.ndarray):
        raise Fault(f"it returns a {type(result).__name__}, but it must return an ndarray")
    return Description.of_ndarray(result, shares=False)


def read_arrow(array: Any) -> Description:
    try:
        capsules = array.__arrow_c_array__()
    except (TypeError, ValueError, NotImplementedError) as error:  # Arrow lacks the type or shape
        raise Declined from error
    if not isinstance(capsules, tuple) or len(capsules) != 2:
        raise Fault(f"it returns {capsules!r}, but it must return a schema and an array")
    for capsule, name in zip(capsules, ("arrow_schema", "arrow_array"), strict=True):
        pointer_of(capsule, name)
    # null_count is the struct's second field. Null elements have no values to compare.
    has_nulls = ctypes.c_int64.from_address(pointer_of(capsules[1]) + 8).value != 0
    offer = types.SimpleNamespace(__arrow_c_array__=lambda requested_schema=None: capsules)
    try:
        values = _C.to_numpy(_C.take(offer).tensor)
    except TypeError as error:  # it holds no numbers
        raise Declined from error
    except ValueError as error:
        if has_nulls:
            raise Declined from error
        raise
    return Description.of_ndarray(values, shares=False)
