"""The __torch_function__ that a registration attaches to a class, so that torch takes it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import FunctionType
from typing import Any

import torch

from .. import _C, _compat
from .._kernels.staging import as_bytes
from . import tables, writes
from .references import keep_views_writable, reference


class _Converted:
    """The registered objects of one call. Each has one value, however often it appears."""

    def __init__(self) -> None:
        self.all: list[tuple[object, bool, torch.Tensor]] = []
        self._by_id: dict[tuple[int, bool], torch.Tensor] = {}

    def _tensor(self, value: object, as_ref: bool) -> torch.Tensor:
        # id() would tie a compiled graph to these very objects.
        traced = torch.compiler.is_dynamo_compiling()
        if traced:
            for earlier, by_reference, tensor in self.all:
                if earlier is value and by_reference == as_ref:
                    return tensor
        elif (known := self._by_id.get((id(value), as_ref))) is not None:
            return known
        tensor = reference(value) if as_ref else _C.as_tensor(value, strict=True)
        self.all.append((value, as_ref, tensor))
        if not traced:
            self._by_id[id(value), as_ref] = tensor
        return tensor

    def read_as(self, tensors: list[torch.Tensor]) -> None:
        """From now on these stand for the objects that are only read, in the order of `all`."""
        positions = [i for i, (_, as_ref, _) in enumerate(self.all) if not as_ref]
        for position, tensor in zip(positions, tensors, strict=True):
            value = self.all[position][0]
            self.all[position] = value, False, tensor
            if not torch.compiler.is_dynamo_compiling():
                self._by_id[id(value), False] = tensor

    def replace(self, value: Any, as_ref: bool) -> Any:
        if tables.is_registered(value):
            return self._tensor(value, as_ref)
        if isinstance(value, (list, tuple)):
            before = len(self.all)
            items = [self.replace(item, as_ref) for item in value]
            if len(self.all) > before or any(a is not b for a, b in zip(items, value, strict=True)):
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
    written, converted = writes.written(func, args, kwargs), _Converted()

    def replaced() -> tuple[list[Any], dict[str, Any]]:
        given = [converted.replace(value, i in written) for i, value in enumerate(args)]
        return given, {k: converted.replace(value, k in written) for k, value in kwargs.items()}

    arguments = replaced()
    if not converted.all:
        return NotImplemented
    values = [value for value, as_ref, _ in converted.all if not as_ref]
    read = [tensor for _, as_ref, tensor in converted.all if not as_ref]

    def call(tensors: list[torch.Tensor]) -> Any:
        if tensors is not read:
            converted.read_as(tensors)
        given, named = arguments if tensors is read else replaced()
        return func(*given, **named)

    if foreign:
        return _call_and_watch(call, values, list(map(_compat.with_version, read)), compare=True)
    name = getattr(func, "__name__", "")
    if traced:
        return call(read) if written else keep_views_writable(name, call, values, read)
    watched = functools.partial(_call_and_watch, call, values)
    return watched(read) if written else keep_views_writable(name, watched, values, read)


HANDLER: Any = classmethod(_torch_function)
