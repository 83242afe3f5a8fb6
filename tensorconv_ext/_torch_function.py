"""The __torch_function__ that a registration attaches to a class, so that torch takes it."""

from __future__ import annotations

import abc
import contextlib
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import torch

from . import _C, _registry

_IMMUTABLE_TYPE = 1 << 8
_IN_PLACE_OPERATORS = {
    f"__i{name}__"
    for name in "add sub mul div truediv floordiv mod pow and or xor lshift rshift".split()
} | {"__setitem__"}
# Functions that write to an argument without saying so in their name.
_STATISTICS = ("running_mean", "running_var")


def _written(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int | str]:
    """The positions and the names of the arguments that the call writes to."""
    written: list[int | str] = ["out"]
    # torch.compile can slice and compare this name, but cannot trace endswith() on it.
    name = getattr(func, "__name__", "")
    if isinstance(func, torch._ops.OpOverload):
        for position, argument in enumerate(func._schema.arguments):
            if argument.alias_info is not None and argument.alias_info.is_write:
                written += [position, argument.name]
    elif name in _IN_PLACE_OPERATORS or kwargs.get("inplace") or (name[-1:] == "_" != name[-2:-1]):
        written += [0, "input", "tensor", "self"]
    elif name in ("batch_norm", "instance_norm"):
        functional = func.__module__ == "torch.nn.functional"
        flags = [kwargs.get("training"), kwargs.get("use_input_stats"), *args[5:6]]
        if any(flags):
            written += [*_STATISTICS, *((1, 2) if functional else (3, 4))]
    elif name in ("embedding", "embedding_bag") and kwargs.get("max_norm") is not None:
        written += [1, "weight"]
    return written


def reference(value: object) -> torch.Tensor:
    """The object's own tensor, to write to."""
    return _C.share_writable(value)[0]


def _replace(value: Any, as_ref: bool, done: list[tuple[object, bool, torch.Tensor]]) -> Any:
    if not _registry.is_registered(value):
        if isinstance(value, list | tuple):
            items = [_replace(item, as_ref, done) for item in value]
            if any(new is not old for new, old in zip(items, value, strict=True)):
                return items if isinstance(value, list) else tuple(items)
        return value
    # An object has one value within a call, however often it appears.
    for earlier, by_reference, tensor in done:
        if earlier is value and by_reference == as_ref:
            return tensor
    tensor = reference(value) if as_ref else _C.as_tensor(value, strict=True)
    done.append((value, as_ref, tensor))
    return tensor


def _torch_function(
    cls: type,
    func: Callable[..., Any],
    types: tuple[type, ...],
    args: tuple[Any, ...] = (),
    kwargs: dict[str, Any] | None = None,
) -> Any:
    kwargs = kwargs or {}
    # A subclass may inherit one of its own from a base that comes later.
    if not torch.compiler.is_compiling():
        for base in cls.__mro__:
            own = vars(base).get("__torch_function__", _HANDLER)
            if own is not _HANDLER:
                return own.__get__(None, cls)(func, types, args, kwargs)
    written = _written(func, args, kwargs)
    done: list[tuple[object, bool, torch.Tensor]] = []
    args = tuple(_replace(value, i in written, done) for i, value in enumerate(args))
    kwargs = {name: _replace(value, name in written, done) for name, value in kwargs.items()}
    return func(*args, **kwargs) if done else NotImplemented


_HANDLER: Any = classmethod(_torch_function)
_attached: weakref.WeakSet[type] = weakref.WeakSet()


def can_attach(cls: type) -> bool:
    return not cls.__flags__ & _IMMUTABLE_TYPE


def _virtual_subclasses(base: type) -> Iterator[type]:
    """These inherit nothing from the abstract class, and it does not list them."""
    pending, seen = [object], set()
    while pending:
        cls = pending.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            with contextlib.suppress(TypeError):
                if base not in cls.__mro__ and issubclass(cls, base):
                    yield cls
            pending += type.__subclasses__(cls)


def attach(base: type) -> None:
    virtual = list(_virtual_subclasses(base)) if isinstance(base, abc.ABCMeta) else []
    for cls in (base, *virtual):
        inherited = (vars(parent).get("__torch_function__", _HANDLER) for parent in cls.__mro__)
        if can_attach(cls) and all(found is _HANDLER for found in inherited):
            with contextlib.suppress(TypeError, AttributeError):
                cls.__torch_function__ = _HANDLER  # type: ignore[attr-defined]
                _attached.add(cls)


def detach_all_but(bases: tuple[type, ...]) -> None:
    needed = set(bases)
    abstract = tuple(base for base in bases if isinstance(base, abc.ABCMeta))
    for cls in list(_attached):
        if cls not in needed and not issubclass(cls, abstract):
            _attached.discard(cls)
            if vars(cls).get("__torch_function__") is _HANDLER:
                del cls.__torch_function__  # type: ignore[attr-defined]
