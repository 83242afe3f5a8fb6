"""The conversion and shape functions that users register for their own types."""

from __future__ import annotations

import abc
import inspect
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from . import _C, _torch_function

# The compiled module knows these by their position.
KEYWORDS = ("dtype", "device", "stride", "requires_grad", "as_ref")
_RESERVED = (torch.Tensor, bool, int, float, complex, list, tuple, range, str)

# For a type: its conversion functions and its shape functions, in order, each as (function,
# keywords, the keywords as bits).
_Calls = tuple[tuple[Callable[..., Any], tuple[str, ...], int], ...]
Functions = tuple[_Calls, _Calls]


@dataclass(frozen=True, eq=False)
class Entry:
    bases: tuple[type, ...]
    function: Callable[..., Any]
    keywords: tuple[str, ...]
    priority: float


class Table:
    """Readers take no lock: a change replaces the tuples whole."""

    def __init__(self) -> None:
        self.set(())

    def set(self, entries: tuple[Entry, ...]) -> None:
        self.entries = tuple(sorted(entries, key=lambda entry: entry.priority))
        self.bases = tuple(base for entry in entries for base in entry.bases)

    def calls_for(self, cls: type) -> _Calls:
        return tuple(
            (entry.function, entry.keywords, sum(1 << KEYWORDS.index(k) for k in entry.keywords))
            for entry in self.entries
            if issubclass(cls, entry.bases)
        )


CONVERSIONS, SHAPES = Table(), Table()
_changing = threading.RLock()


def functions_for(cls: type) -> Functions | None:
    """The compiled module asks once for each type."""
    functions = CONVERSIONS.calls_for(cls), SHAPES.calls_for(cls)
    return functions if any(functions) else None


def is_registered(value: object) -> bool:
    return not isinstance(value, torch.Tensor) and isinstance(value, CONVERSIONS.bases)


def expect_tensor(value: object, function: str) -> torch.Tensor:
    """For the functions that lead out of torch, where a registered object stands for its tensor."""
    if is_registered(value):
        return _C.as_tensor(value)
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"{function}() takes a tensor, not {type(value).__name__}; use as_tensor() first"
        )
    return value


def _update(table: Table, entries: tuple[Entry, ...]) -> None:
    table.set(entries)
    bases = CONVERSIONS.bases + SHAPES.bases
    _C.forget_types(bool(bases), any(isinstance(base, abc.ABCMeta) for base in bases))


class Registration:
    """The handle of a registered function."""

    def __init__(self, table: Table, entry: Entry) -> None:
        self._registered: tuple[Table, Entry] | None = table, entry

    def remove(self) -> None:
        """Undo the registration. A second call does nothing."""
        with _changing:
            if self._registered is None:
                return
            (table, entry), self._registered = self._registered, None
            _update(table, tuple(other for other in table.entries if other is not entry))
            _torch_function.detach_all_but(CONVERSIONS.bases)


def _checked_bases(base_type: object) -> tuple[type, ...]:
    bases = base_type if isinstance(base_type, tuple) else (base_type,)
    if not bases or not all(isinstance(base, type) for base in bases):
        raise TypeError(f"base_type is {base_type!r}, but it must be a type or a tuple of types")
    for base in bases:
        taken = [own for own in _RESERVED if issubclass(own, base)]
        if taken or issubclass(base, torch.Tensor):
            raise TypeError(
                f"base_type {base.__name__} would take over the conversion of "
                f"{(taken or [torch.Tensor])[0].__name__}; register a narrower type"
            )
    return bases


def _declared_keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in that does not tell
        return ()
    parameters = list(signature.parameters.values())
    named = {p.name for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        # as_ref is a promise, which only a parameter of that name makes.
        named |= set(KEYWORDS) - {"as_ref"}
    keywords = tuple(keyword for keyword in KEYWORDS if keyword in named)
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise TypeError(
            f"conversion_func must take the value and any of the keywords {KEYWORDS}: {error}"
        ) from None
    return keywords


def _register(table: Table, base_type: object, function: Any, priority: float) -> Registration:
    bases = _checked_bases(base_type)
    if not callable(function):
        raise TypeError(f"conversion_func is {function!r}, but it must be callable")
    if not isinstance(priority, int | float):
        raise TypeError(f"priority is {priority!r}, but it must be a number")
    converts = table is CONVERSIONS
    entry = Entry(bases, function, _declared_keywords(function) if converts else (), priority)
    for base in bases if converts else ():
        if not _torch_function.can_attach(base):
            warnings.warn(
                f"{base.__name__} takes no new attribute, so torch's functions will not accept it; "
                "those of tensorconv_ext will",
                stacklevel=3,
            )
    with _changing:
        _update(table, (*table.entries, entry))
        for base in bases if converts else ():
            _torch_function.attach(base)
    return Registration(table, entry)


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: float = 100
) -> Registration:
    """Make instances of `base_type` work as tensors, here and in torch's own functions.

    `conversion_func(value, dtype=None, device=None, stride=None, requires_grad=None)` may declare
    fewer of these keywords, and returns a tensor or NotImplemented. If it also declares `as_ref`,
    it gets True when the tensor will be written to, and must then return the object's own. A
    smaller priority runs first.
    """
    return _register(CONVERSIONS, base_type, conversion_func, priority)


def register_tensor_shape_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[[Any], Any], priority: float = 100
) -> Registration:
    """Give the shape of instances of `base_type` without converting them.

    `conversion_func(value)` returns a sequence of integers or NotImplemented.
    """
    return _register(SHAPES, base_type, conversion_func, priority)
