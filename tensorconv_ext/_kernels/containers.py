"""The tuples, lists and dicts among a wrapped call's arguments and results."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

_CONTAINERS = (tuple, list, dict)


def _with_items(container: Any, function: Callable[[Any], Any]) -> Any:
    """A container in which nothing changes stays the same object."""
    old = list(container.values()) if isinstance(container, dict) else container
    new = [function(item) for item in old]
    if all(map(operator.is_, old, new)):
        return container
    if isinstance(container, dict):
        changed = copy.copy(container)
        changed.update(zip(container, new, strict=True))
        return changed
    if isinstance(container, list):
        return new
    if hasattr(container, "_fields"):
        return type(container)(*new)
    # torch's named results, as from t.max(0), have `n_fields`.
    return type(container)(new) if hasattr(container, "n_fields") else tuple(new)


def map_leaves(function: Callable[[Any], Any], value: Any) -> Any:
    if not isinstance(value, _CONTAINERS):
        return function(value)
    return _with_items(value, lambda item: map_leaves(function, item))


def _contents(container: Any) -> list[Any]:
    return [*container, *container.values()] if isinstance(container, dict) else list(container)


class Substitution:
    """What a function gets in place of the caller's tensors, and of the containers around them."""

    def __init__(self) -> None:
        # Each maps the id of an object to its counterpart, and so keeps the other's keys alive.
        self.handed: dict[int, Any] = {}
        self.given: dict[int, Any] = {}
        self.mutable: list[tuple[Any, list[Any]]] = []  # the handed lists and dicts, and contents

    def add(self, identity: int, given: object, handed: object) -> None:
        self.handed[identity], self.given[id(handed)] = handed, given

    def apply(self, value: Any) -> Any:
        if id(value) in self.handed:
            return self.handed[id(value)]
        handed = _with_items(value, self.apply) if isinstance(value, _CONTAINERS) else value
        if handed is not value:
            self.add(id(value), value, handed)
            if not isinstance(handed, tuple):
                self.mutable.append((handed, _contents(handed)))
        return handed

    def _restore(self, convert: Callable[[Any], Any], value: Any) -> Any:
        if id(value) in self.given:
            return self.given[id(value)]
        if isinstance(value, _CONTAINERS):
            return _with_items(value, functools.partial(self._restore, convert))
        return convert(value)

    def mirror_changes(self, convert: Callable[[Any], Any]) -> None:
        """Gives the caller's lists and dicts what the function has done to their copies."""
        for handed, before in self.mutable:
            after = _contents(handed)
            if len(after) == len(before) and all(map(operator.is_, after, before)):
                continue
            # The library's own arrays that the caller has put there stay as they are.
            for item in before:
                self.given.setdefault(id(item), item)
            original = self.given[id(handed)]
            restored = _with_items(handed, functools.partial(self._restore, convert))
            original.clear()
            (original.update if isinstance(original, dict) else original.extend)(restored)
