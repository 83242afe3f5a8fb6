"""A wrapped function gets a copy of a container. Its changes to the copy reach the caller's."""

from __future__ import annotations

import contextlib
import operator
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence
from typing import Any

from .._containers.rebuild import attributes_of


class Mirror:
    """A container of the caller, its copy, and what the copy held when the function got it."""

    def __init__(self, original: Any, copy: Any) -> None:
        self.original, self.copy = original, copy
        self.items, self.entries, self.attributes, self.before = _read(copy)

    @classmethod
    def all_of(cls, original: Any, copy: Any, mirrored: Mapping[int, Any]) -> list[Mirror]:
        """The copy's own, and one for each list or dict among its attributes that is a copy too."""
        found = [cls(original, copy)]
        for name, held in found[0].attributes.items():
            if isinstance(held, list | dict) and id(held) not in mirrored:
                source = getattr(original, name, None)
                if source is not held and type(source) is type(held):
                    found.append(cls(source, held))
        return found

    def has_changed(self) -> bool:
        return not _are_same(self.before, _read(self.copy)[-1])

    def replay(self, restore: Callable[[Any], Any]) -> None:
        """`restore` maps the function's objects to the caller's. Ctrl-C may make this run twice."""
        original = self.original
        items, entries, attributes, _ = _read(self.copy)

        def assign(before: dict[Any, Any], after: dict[Any, Any], put: Any, remove: Any) -> None:
            for key in before.keys() - after.keys():
                with contextlib.suppress(KeyError, AttributeError):
                    remove(original, key)
            for key, value in after.items():
                if key not in before or before[key] is not value:
                    put(original, key, restore(value))

        if not _are_same(self.items, items):
            items = list(map(restore, items))
            original.clear()
            original.extend(items)
        if isinstance(original, Mapping):
            assign(self.entries, entries, operator.setitem, operator.delitem)
            if isinstance(original, dict) and entries and list(original) != list(entries):
                for key in entries:  # the function has changed their order
                    original[key] = original.pop(key)
        else:  # a record that cannot hold arrays has a dict for its copy
            assign(self.entries, entries, setattr, delattr)
        assign(self.attributes, attributes, object.__setattr__, object.__delattr__)


def _read(copy: Any) -> tuple[list[Any], dict[Any, Any], dict[str, Any], list[Any]]:
    """The copy's items as a sequence and as a mapping, its attributes, and a list of them all."""
    if type(copy) is list:
        items = list(copy)
        return items, {}, {}, items
    if type(copy) is dict:
        return [], dict(copy), {}, [*copy, *copy.values()]
    items = list(copy) if isinstance(copy, MutableSequence) else []
    entries = dict(copy.items()) if isinstance(copy, MutableMapping) else {}
    attributes = attributes_of(copy)
    everything = [*items, *entries, *entries.values(), *attributes, *attributes.values()]
    return items, entries, attributes, everything


def _are_same(first: list[Any], second: list[Any]) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))
