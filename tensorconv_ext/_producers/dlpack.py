"""DLPack, as a consumer that counts the calls of the deleter."""

from __future__ import annotations

import contextlib
import ctypes as c
from collections.abc import Iterator
from typing import Any

from .capsules import name_of, pointer_of, set_name
from .description import Declined, Description, Fault, c_strides

PROTOCOL = "__dlpack__"
_LEGACY, _VERSIONED = "dltensor", "dltensor_versioned"
_USED = {_LEGACY: b"used_dltensor", _VERSIONED: b"used_dltensor_versioned"}
_VERSION = (1, 0)
_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13
_READ_ONLY, _COPIED = 1, 2
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex"}
_BOOL, _LAST_CODE = 6, 17
# PYFUNCTYPE keeps the GIL. Some deleters need it, although the specification forbids that.
_Deleter = c.PYFUNCTYPE(None, c.c_void_p)


class _Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_size_t),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


class _Legacy(c.Structure):
    _fields_ = (("tensor", _Tensor), ("context", c.c_void_p), ("deleter", c.c_void_p))


class _Versioned(c.Structure):
    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", c.c_void_p),
        ("flags", c.c_uint64),
        ("tensor", _Tensor),
    )


def _struct_of(capsule: object) -> Any:
    address = pointer_of(capsule, _LEGACY, _VERSIONED)
    return (_Legacy if name_of(capsule) == _LEGACY else _Versioned).from_address(address)


# A capsule that the producer has kept calls our counting deleter later, so that must stay alive.
_WAITING_COUNTERS: list[object] = []


class _Owned:
    """The only reference to a capsule. For a consumed capsule it also calls the deleter."""

    def __init__(self, capsule: object, *, consumed: bool) -> None:
        self.capsule: object = None  # for __del__, in case the next line raises
        self.struct, self.consumed = _struct_of(capsule), consumed
        self.capsule = capsule
        if consumed:
            set_name(c.py_object(capsule), _USED[str(name_of(capsule))])

    def drop(self) -> int | None:
        """How often the capsule calls its deleter as it dies, or None if there is no deleter.

        The real deleter runs once at the most.
        """
        if self.capsule is None or not self.struct.deleter:
            return None
        struct, real, calls = self.struct, self.struct.deleter, list[int]()

        def count(address: int) -> None:
            calls.append(address)
            if len(calls) == 1:
                _Deleter(real)(address)

        counter = _Deleter(count)
        struct.deleter = c.cast(counter, c.c_void_p).value
        self.capsule = None
        if not calls and self.consumed:
            struct.deleter = real
            _Deleter(real)(c.addressof(struct))
        elif not calls:
            _WAITING_COUNTERS.append(counter)
        return len(calls)

    def __del__(self) -> None:
        self.drop()


def _ask(array: Any, *, versioned: bool = True, **options: Any) -> object:
    try:
        if versioned:
            with contextlib.suppress(TypeError):  # a producer from before version 1
                return array.__dlpack__(max_version=_VERSION, **options)
        return array.__dlpack__(**options)
    except BufferError as error:
        raise Declined from error


def _declared_device(array: Any) -> tuple[int, int]:
    if not hasattr(array, "__dlpack_device__"):
        raise Fault("the array has no __dlpack_device__, which has to come with it")
    device = array.__dlpack_device__()
    if not isinstance(device, tuple) or [isinstance(n, int) for n in device] != [True, True]:
        raise Fault(f"__dlpack_device__ gives {device!r}, but it must give (device type, index)")
    return int(device[0]), int(device[1])


def _describe(tensor: _Tensor) -> Description:
    if not 0 <= tensor.ndim <= 128 or (tensor.ndim and not tensor.shape):
        raise Fault(f"its ndim is {tensor.ndim}, and it has no such shape")
    if tensor.code > _LAST_CODE or not tensor.bits or not tensor.lanes:
        raise Fault(f"its dtype (code {tensor.code}, {tensor.bits} x {tensor.lanes} bits) is none")
    shape, size = tuple(tensor.shape[: tensor.ndim]), -(-tensor.bits * tensor.lanes // 8)
    if min(shape, default=0) < 0:
        raise Fault(f"its shape {shape} has a negative length")
    strides = c_strides(shape, size)
    if tensor.strides:  # addresses wrap around, which CuPy's negative strides rely on
        strides = tuple(c.c_int64(step * size).value for step in tensor.strides[: tensor.ndim])
    name = f"{_KINDS[tensor.code]}{tensor.bits}" if tensor.code in _KINDS else None
    name = "bool" if tensor.code == _BOOL else name
    if name and tensor.lanes != 1:
        name += f" in {tensor.lanes} lanes"
    found = Description(tensor.data + tensor.byte_offset, shape, strides, name, size)
    found.on_device = tensor.device_type != _CPU
    found.device = tensor.device_id if tensor.device_type == _CUDA else None
    return found


def read(array: Any, *, versioned: bool = True, **options: Any) -> Description:
    declared = _declared_device(array)
    capsule = _ask(array, versioned=versioned, **options)
    if str(name_of(capsule)).startswith("used_"):
        raise Fault("it gives a capsule that has been consumed already; each call needs a new one")
    struct = _struct_of(capsule)
    if isinstance(struct, _Versioned) and not versioned:
        raise Fault("it gives a versioned capsule to a consumer that passes no max_version")
    if isinstance(struct, _Versioned) and struct.major != _VERSION[0]:
        raise Fault(f"its version is {struct.major}.{struct.minor}, but max_version was {_VERSION}")
    tensor = struct.tensor
    if (tensor.device_type, tensor.device_id) != declared:
        raise Fault(
            f"its capsule is on the device {tensor.device_type, tensor.device_id}, but "
            f"__dlpack_device__ says {declared}"
        )
    if tensor.device_type not in (_CPU, _CUDA, _PINNED, _MANAGED):
        raise Fault(f"its device type is {tensor.device_type}; only CPU and CUDA can be checked")
    found = _describe(tensor)
    if isinstance(struct, _Versioned):
        found.readonly, found.shares = bool(struct.flags & _READ_ONLY), not struct.flags & _COPIED
        if struct.minor >= 2 and tensor.ndim and not tensor.strides:
            raise Fault("its strides are null, which DLPack forbids from version 1.2 on")
    found.owner = _Owned(capsule, consumed=True)
    return found


def check_deleter(array: Any, *, versioned: bool) -> Iterator[str]:
    first, second = _ask(array, versioned=versioned), _ask(array, versioned=versioned)
    if pointer_of(first) == pointer_of(second):
        yield "two calls give the same tensor, whose deleter would then run twice"
        return
    untouched, consumed = _Owned(first, consumed=False), _Owned(second, consumed=True)
    del first, second
    calls = untouched.drop()
    if calls not in (None, 1):
        yield f"a capsule that nobody consumes calls its deleter {calls} times, but must do so once"
    if consumed.drop():
        yield "a consumed capsule calls its deleter, which the consumer will call again"


def check_copy_option(array: Any, shared: Description) -> Iterator[str]:
    for copy in (False, True):
        try:
            found = read(array, copy=copy)
        except (Declined, TypeError):  # a producer may refuse, or be too old for the option
            continue
        if copy and found.address == shared.address and shared.shares and not found.empty:
            yield "with copy=True it gives the array's own memory"
        if not copy and not found.shares:
            yield "with copy=False it gives a copy"
