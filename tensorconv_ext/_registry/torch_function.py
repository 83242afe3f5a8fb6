"""The __torch_function__ that a registration attaches to a class, so that torch takes it."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from .. import _C, _compat
from .._kernels.staging import as_bytes
from . import tables, writes
from .references import keep_views_writable, reference


class _Converted:
    """The registered objects that a call reads, or those that it writes. Each has one tensor."""

    def __init__(self, as_ref: bool) -> None:
        self.as_ref = as_ref
        self.values: list[object] = []
        self.tensors: list[torch.Tensor] = []
        self._by_id: dict[int, int] = {}

    def _position(self, value: object) -> int:
        """The object's place in `values`. A new object gets the place after the last."""
        if not torch.compiler.is_dynamo_compiling():
            return self._by_id.setdefault(id(value), len(self.values))
        # id() would tie a compiled graph to these very objects.
        for position, earlier in enumerate(self.values):
            if earlier is value:
                return position
        return len(self.values)

    def replace(self, value: Any) -> Any:
        if tables.is_registered(value):
            if (position := self._position(value)) == len(self.values):
                tensor = reference(value) if self.as_ref else _C.as_tensor(value, strict=True)
                self.values.append(value)
                self.tensors.append(tensor)
            return self.tensors[position]
        if isinstance(value, (list, tuple)):
            before = len(self.values)
            items = [self.replace(item) for item in value]
            if len(self.values) > before or any(map(operator.is_not, items, value)):
                return items if isinstance(value, list) else tuple(items)
        return value


def _is_foreign(func: object) -> bool:
    """Whether it is a library's Python function, which has no schema to tell what it writes."""
    return isinstance(func, FunctionType) and f"{func.__module__}.".partition(".")[0] != "torch"


def _snapshot(tensor: torch.Tensor) -> torch.Tensor | None:
    """A copy of a host tensor's bytes, since the version misses writes through `.data` or NumPy.

    A device tensor gets none, since comparing it would block the host.
    """
    dense = tensor.layout == torch.strided and not (tensor.is_nested or tensor.is_quantized)
    if not (
        type(tensor) is torch.Tensor and tensor.is_cpu and dense and _compat.has_memory(tensor)
    ):
        return None
    return as_bytes(tensor.detach()).clone()


def _call_and_watch(
    call: Callable[[list[torch.Tensor]], Any],
    values: list[object],
    tensors: list[torch.Tensor],
    *,
    compare: bool = False,
) -> Any:
    """Raises after a write that no schema told of, such as one in a library's Python function."""
    versions = [_compat.version_of(tensor) for tensor in tensors]
    snapshots = [_snapshot(tensor) if compare else None for tensor in tensors]
    result = call(tensors)
    for value, tensor, version, before in zip(values, tensors, versions, snapshots, strict=True):
        same = before is None or torch.equal(before, as_bytes(tensor.detach()))
        if same and _compat.version_of(tensor) == version:
            continue
        again = _C.as_tensor(value, strict=True)
        if _compat.memory_id(again) != _compat.memory_id(tensor):
            raise TypeError(
                f"a write to this {type(value).__name__} was lost, since the function does not "
                "declare it; pass the tensor that tensorconv_ext.borrow() gives for the object"
            )
    return result


def _torch_function(
    cls: type,
    func: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    kwargs = kwargs or {}
    traced = torch.compiler.is_dynamo_compiling()
    # A __torch_function__ of the user's on a later base class comes before ours.
    if not traced:
        for base in cls.__mro__:
            own = vars(base).get("__torch_function__", HANDLER)
            if own is not HANDLER:
                return own.__get__(None, cls)(func, types, args, kwargs)
    foreign = _is_foreign(func)
    if traced and foreign:  # a graph has no version counters
        return torch.compiler.disable(_torch_function)(cls, func, types, args, kwargs)
    written = writes.written(func, args, kwargs)
    read, own = _Converted(as_ref=False), _Converted(as_ref=True)

    def replaced() -> tuple[list[Any], dict[str, Any]]:
        given = [(own if i in written else read).replace(value) for i, value in enumerate(args)]
        return given, {k: (own if k in written else read).replace(v) for k, v in kwargs.items()}

    arguments = replaced()
    values, converted = read.values, read.tensors
    if not values and not own.values:
        return NotImplemented

    def call(tensors: list[torch.Tensor]) -> Any:
        read.tensors = tensors
        given, named = arguments if tensors is converted else replaced()
        return func(*given, **named)

    if foreign:
        versioned = list(map(_compat.with_version, converted))
        return _call_and_watch(call, values, versioned, compare=True)
    name = getattr(func, "__name__", "")
    watched = call if traced else functools.partial(_call_and_watch, call, values)
    return watched(converted) if written else keep_views_writable(name, watched, values, converted)


HANDLER: Any = classmethod(_torch_function)
