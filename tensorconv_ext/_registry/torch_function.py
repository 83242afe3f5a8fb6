"""The __torch_function__ that a registration attaches to a class, so that torch takes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import _C, _compat
from . import tables, writes


def reference(value: object) -> torch.Tensor:
    """The object's own tensor, to write to."""
    return _C.share_writable(value)[0]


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

    def replace(self, value: Any, as_ref: bool) -> Any:
        if tables.is_registered(value):
            return self._tensor(value, as_ref)
        if isinstance(value, (list, tuple)):
            before = len(self.all)
            items = [self.replace(item, as_ref) for item in value]
            if len(self.all) > before or any(a is not b for a, b in zip(items, value, strict=True)):
                return items if isinstance(value, list) else tuple(items)
        return value


def _call_and_watch(call: Callable[[], Any], converted: _Converted) -> Any:
    """Raises after a write that no schema told of, such as one in a library's Python function."""
    read = [(value, t, _compat.version_of(t)) for value, as_ref, t in converted.all if not as_ref]
    result = call()
    for value, tensor, version in read:
        if _compat.version_of(tensor) == version:
            continue
        if not _compat.share_memory(tensor, _C.as_tensor(value, strict=True)):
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
    # A subclass may inherit one of its own from a base that comes later.
    if not traced:
        for base in cls.__mro__:
            own = vars(base).get("__torch_function__", HANDLER)
            if own is not HANDLER:
                return own.__get__(None, cls)(func, types, args, kwargs)
    written, converted = writes.written(func, args, kwargs), _Converted()
    given = [converted.replace(value, i in written) for i, value in enumerate(args)]
    named = {name: converted.replace(value, name in written) for name, value in kwargs.items()}
    if not converted.all:
        return NotImplemented
    if traced:
        return func(*given, **named)
    return _call_and_watch(lambda: func(*given, **named), converted)


HANDLER: Any = classmethod(_torch_function)
