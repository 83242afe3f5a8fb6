"""Apache TVM. It is imported only when one of these functions is called."""

from __future__ import annotations

import functools
import importlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from . import _C, _registry
from ._streams import LEGACY_STREAM, handle_of

__all__ = ["wrap"]

_ALIGNMENT = 64  # TVM's kernels assume it without checking
_TORCH_DEVICES = {1: "cpu", 2: "cuda"}  # by DLPack's numbers


@functools.cache
def _ffi() -> Any:
    try:
        importlib.import_module("tvm")  # gives tvm_ffi's tensors their TVM class
        return importlib.import_module("tvm_ffi")
    except ModuleNotFoundError as error:
        raise ImportError("this needs Apache TVM; install the package apache-tvm") from error


def _tvm_device(device: Any) -> Any:
    if isinstance(device, torch.device):
        return _ffi().device(device.type, device.index or 0)
    return _ffi().device(device) if isinstance(device, str) else device


def _torch_device(device: Any) -> torch.device | None:
    """None for a device that only TVM has."""
    kind = _TORCH_DEVICES.get(device.dlpack_device_type())
    return None if kind is None else torch.device(kind, device.index)


def _obstacle(t: torch.Tensor) -> str | None:
    if t.is_conj() or t.is_neg():
        return "it has a conjugate or negative bit"
    if not t.is_contiguous():
        return "it is not contiguous"
    if t.data_ptr() % _ALIGNMENT:
        return f"its address is not aligned to {_ALIGNMENT} bytes"
    return None


def _fit(t: torch.Tensor, copy: bool | None) -> torch.Tensor:
    """The tensor as a kernel can take it: itself, detached, or else a copy."""
    t = t.detach()
    if t.layout != torch.strided or t.is_meta:
        _C.export(t)  # raises, and says why
    why = _obstacle(t)
    if why and copy is False:
        raise ValueError(f"copy=False, but TVM needs a copy of this tensor: {why}")
    return t.clone(memory_format=torch.contiguous_format) if why or copy else t


def _through_numpy(t: torch.Tensor, device: Any) -> Any:
    return importlib.import_module("tvm").runtime.tensor(_C.to_numpy(t, force=True), device)


def _hand_over(t: torch.Tensor, copy: bool | None) -> Any:
    exported = _C.export(t)
    try:
        return _ffi().from_dlpack(exported)
    except (TypeError, ValueError, RuntimeError, BufferError):
        pass  # some releases take only a capsule
    try:
        return _ffi().from_dlpack(exported.__dlpack__())
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        if copy is False:
            raise ValueError(f"copy=False, but TVM cannot share this tensor: {error}") from error
        warnings.warn(f"TVM cannot share this tensor ({error}), so it is copied", stacklevel=3)
    return _through_numpy(t, _tvm_device(t.device))


def _to_tvm(x: Any, device: Any, copy: bool | None) -> Any:
    """All of to_tvm() but its fast path."""
    target = _tvm_device(device)
    if target is not None and not isinstance(target, _ffi().Device):
        raise TypeError(f"device is {device!r}, but it must be a device of TVM or torch, or a name")
    if isinstance(x, _ffi().Tensor):
        moves = target is not None and target != x.device
        if moves and copy is False:
            raise ValueError(f"copy=False, but this tensor is on {x.device}, not on {target}")
        return x.copyto(target if moves else x.device) if moves or copy else x

    if copy is False and not isinstance(x, torch.Tensor) and not _registry.is_registered(x):
        x = _C.share_writable(x)[0]  # read-only memory would be copied on its way out
    plain = not _C.is_tensor_like(x) or isinstance(x, np.generic)
    place = None if target is None else _torch_device(target)
    dtype = torch.float32 if plain else None
    t = _fit(_C.as_tensor(x, dtype, place, copy=False if copy is False else None), copy)
    if target is None or place is not None:
        return _hand_over(t, copy)
    if copy is False:
        raise ValueError(f"copy=False, but torch cannot share memory on {target}")
    return _through_numpy(t, target)


def _from_container(x: Any) -> Any:
    """from_tvm() of anything but one tensor."""
    if not isinstance(x, list | tuple | _ffi().Array):
        raise TypeError(f"from_tvm() takes TVM tensors, not {type(x).__name__}")
    return (tuple if isinstance(x, tuple) else list)(map(_C.from_tvm, x))


def _from_result(result: Any) -> Any:
    if isinstance(result, _ffi().Tensor):
        return _C.from_tvm(result)
    if isinstance(result, list | tuple | _ffi().Array):
        return (tuple if isinstance(result, tuple) else list)(map(_from_result, result))
    return result


def _bytes(t: torch.Tensor) -> torch.Tensor:
    return t.resolve_conj().resolve_neg().contiguous().view(-1).view(torch.uint8)


class _Argument:
    """A tensor argument, and the copy that the kernel gets if it cannot take the original."""

    def __init__(self, given: object) -> None:
        self.given = given
        self.home = _C.as_tensor(given).detach()
        self.staged = _fit(self.home, None)
        self.shared = isinstance(given, torch.Tensor) or _C.explain(given).action == "alias"
        # Only the kernel knows which arguments are its outputs, so changes are looked for.
        self.before = self.home if self.shared else self.home.clone()
        self.handed = _hand_over(self.staged, None)

    def write_back(self) -> None:
        if self.shared and self.staged.data_ptr() == self.home.data_ptr():
            return
        if torch.equal(_bytes(self.staged), _bytes(self.before)):
            return
        if not self.shared:
            raise ValueError(
                f"the kernel wrote to a {type(self.given).__name__} that had to be copied; pass a "
                "tensor for an output"
            )
        self.home.copy_(self.staged)


def wrap(func: Callable[..., Any]) -> Callable[..., Any]:
    """Make a compiled TVM function take and return torch tensors, in-place outputs included."""

    def call(*args: Any) -> Any:
        arguments: dict[int, _Argument] = {}

        def convert(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return [convert(item) for item in value]
            passes = (_ffi().Tensor, np.generic, bytes)
            if isinstance(value, passes) or not _C.is_tensor_like(value):
                return value
            if id(value) not in arguments:
                arguments[id(value)] = _Argument(value)
            return arguments[id(value)].handed

        result = func(*map(convert, args))
        _order_after_tvm([argument.staged for argument in arguments.values()])
        for argument in arguments.values():
            argument.write_back()
        return _from_result(result)

    return call


def _order_after_tvm(tensors: Sequence[torch.Tensor]) -> None:
    """TVM launches on the legacy default stream, unless it was told to use torch's."""
    for t in {t.device: t for t in tensors if t.is_cuda}.values():
        _C.order(t, LEGACY_STREAM, handle_of(torch.cuda.current_stream(t.device)))
