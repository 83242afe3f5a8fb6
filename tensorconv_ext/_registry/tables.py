"""The functions that are registered, and the look-ups in them."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch

from .. import _C

KEYWORDS = ("dtype", "device", "stride", "requires_grad", "as_ref")
NEVER_REGISTERED = (torch.Tensor, bool, int, float, complex, list, tuple, range, str)
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Entry:
    bases: tuple[type, ...]
    function: Callable[..., Any]
    keywords: tuple[str, ...]  # those of KEYWORDS that the function declares
    priority: float
    serial: int = field(default_factory=_serials.__next__)


class Functions(NamedTuple):
    """The entries that apply to one type, in the order in which they are tried."""

    conversions: tuple[Entry, ...]
    shapes: tuple[Entry, ...]


def _decides_its_subclasses(base: type) -> bool:
    """True for an abstract base class, which need not be in the MRO of its subclasses."""
    return type(base).__subclasscheck__ is not type.__subclasscheck__


class Table:
    """A change costs the same whatever else is registered.

    Look-ups take no lock. They copy a dict before they walk it, which is one step under the GIL.
    """

    def __init__(self) -> None:
        self.entries: dict[int, Entry] = {}  # by serial, as are the two below
        self.abstract: dict[int, Entry] = {}
        self.by_base: dict[int, dict[int, Entry]] = {}  # by the id of the base
        # torch.compile guards on this string. It would turn a changing int into a graph input.
        self.revision = ""

    def add(self, entry: Entry) -> None:
        self.entries[entry.serial] = entry
        if any(map(_decides_its_subclasses, entry.bases)):
            self.abstract[entry.serial] = entry
        for base in entry.bases:
            self.by_base.setdefault(id(base), {})[entry.serial] = entry
        self.revision = str(next(_serials))

    def remove(self, entry: Entry) -> None:
        del self.entries[entry.serial]
        self.abstract.pop(entry.serial, None)
        for key in set(map(id, entry.bases)):
            del self.by_base[key][entry.serial]
            if not self.by_base[key]:
                del self.by_base[key]
        self.revision = str(next(_serials))

    def entries_for(self, cls: type) -> tuple[Entry, ...]:
        found: dict[int, Entry] = {}
        for base in cls.__mro__:
            if entries := self.by_base.get(id(base)):
                found.update(entries)
        for serial, entry in self.abstract.copy().items():
            if issubclass(cls, entry.bases):
                found[serial] = entry
        return tuple(sorted(found.values(), key=lambda entry: (entry.priority, entry.serial)))


CONVERSIONS, SHAPES = Table(), Table()


def functions_for(cls: type) -> Functions | None:
    """The compiled module asks once for each type."""
    functions = Functions(CONVERSIONS.entries_for(cls), SHAPES.entries_for(cls))
    return functions if any(functions) else None


def publish() -> None:
    """Makes the compiled module forget what it knows of the tables."""
    in_use = bool(CONVERSIONS.entries or SHAPES.entries)
    _C.forget_types(in_use, bool(CONVERSIONS.abstract or SHAPES.abstract))


def serials_for(cls: type, shapes: bool, revision: str) -> tuple[int, ...]:
    """For torch.compile, which takes the result as a constant while `revision` stays the same."""
    return tuple(entry.serial for entry in (SHAPES if shapes else CONVERSIONS).entries_for(cls))


def is_registered(value: object) -> bool:
    cls = type(value)
    if cls in NEVER_REGISTERED or isinstance(value, torch.Tensor):
        return False
    if torch.compiler.is_dynamo_compiling():
        return len(serials_for(cls, False, CONVERSIONS.revision)) > 0
    if not CONVERSIONS.by_base.keys().isdisjoint(map(id, cls.__mro__)):
        return True
    return bool(CONVERSIONS.abstract and CONVERSIONS.entries_for(cls))


def expect_tensor(value: object, function: str) -> torch.Tensor:
    """For the functions that lead out of torch, where a registered object stands for its tensor."""
    if is_registered(value):
        return _C.as_tensor(value)
    if not isinstance(value, torch.Tensor):
        raise TypeError(
            f"{function}() takes a tensor, not {type(value).__name__}; use as_tensor() first"
        )
    return value
