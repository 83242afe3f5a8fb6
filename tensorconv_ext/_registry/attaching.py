"""Puts our __torch_function__ on registered classes, and takes it off again."""

from __future__ import annotations

import abc
import contextlib
import weakref
from collections.abc import Callable, Iterable, Iterator

from .. import _compat
from .torch_function import HANDLER

Attached = list[weakref.ref[type]]
# For each class that carries the handler, the number of registrations that need it there.
_needs: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()


def _reachable(start: type, neighbours: Callable[[type], Iterable[type]]) -> Iterator[type]:
    pending, seen = [start], set()
    while pending:
        cls = pending.pop()
        if id(cls) not in seen:
            seen.add(id(cls))
            yield cls
            pending += neighbours(cls)


def _judges_by_code(cls: type) -> bool:
    """Whether an abstract class can have subclasses that nobody has declared to it."""
    hooks = any("__subclasshook__" in vars(parent) for parent in cls.__mro__[:-1])
    return hooks or type(cls).__subclasscheck__ is not abc.ABCMeta.__subclasscheck__


def _virtual_subclasses(base: type) -> Iterator[type]:
    """Those of an abstract class that inherit nothing from it, and so need a handler each."""
    if not isinstance(base, abc.ABCMeta):
        return
    known = list(_reachable(base, lambda cls: type.__subclasses__(cls) + _compat.declared_to(cls)))
    if any(isinstance(cls, abc.ABCMeta) and _judges_by_code(cls) for cls in known):
        known = list(_reachable(object, type.__subclasses__))
    for cls in known:
        with contextlib.suppress(TypeError):
            if base not in cls.__mro__ and issubclass(cls, base):
                yield cls


def attach(bases: tuple[type, ...]) -> Attached:
    attached: Attached = []
    for cls in [cls for base in bases for cls in (base, *_virtual_subclasses(base))]:
        inherited = (vars(parent).get("__torch_function__", HANDLER) for parent in cls.__mro__)
        if all(found is HANDLER for found in inherited):
            with contextlib.suppress(TypeError, AttributeError):  # a class of C is immutable
                cls.__torch_function__ = HANDLER  # type: ignore[attr-defined]
                _needs[cls] = _needs.get(cls, 0) + 1
                attached.append(weakref.ref(cls))
    return attached


def detach(attached: Attached) -> None:
    for reference in attached:
        if (cls := reference()) is None:
            continue
        _needs[cls] -= 1
        if _needs[cls] == 0:
            del _needs[cls]
            if vars(cls).get("__torch_function__") is HANDLER:
                del cls.__torch_function__  # type: ignore[attr-defined]
