"""Copies of containers that keep all that they carry beside their children."""

from __future__ import annotations

import copy
import functools
import types
from collections.abc import Iterable
from typing import Any


def _has_same_items(store: Any, model: Any) -> bool:
    if isinstance(store, dict):
        store, model = store.values(), model.values()
    return len(store) == len(model) and set(map(id, store)) == set(map(id, model))


def _own_copy(model: Any, store: type) -> Any:
    """None if a write to the copy might reach the model."""
    if isinstance(model, store) or hasattr(type(model), "__copy__"):
        clone: Any = copy.copy(model)
        if getattr(model, "__dict__", None) is model:  # its items double as its attributes
            clone.__dict__ = clone
        return None if clone is model else clone
    attributes = getattr(model, "__dict__", {}).items()
    stores = {name: held for name, held in attributes if isinstance(held, store)}
    # A container without its items in an attribute may keep them anywhere, even in a file.
    if not any(_has_same_items(held, model) for held in stores.values()):
        return None
    clone = copy.copy(model)
    vars(clone).update({name: copy.copy(held) for name, held in stores.items()})
    return clone


def filled_copy(model: Any, store: type, items: Iterable[tuple[Any, Any]]) -> Any:
    """None if no copy can take the items. The model is or wraps a `store`: a dict or a list."""
    try:
        if (clone := _own_copy(model, store)) is not None:
            for key, value in items:
                clone[key] = value
    except (TypeError, RuntimeError, AttributeError):  # a frozen subclass refuses with one of these
        return None
    # A mapping that changes each key as it is set has gained items.
    return clone if clone is not None and len(clone) == len(model) else None


def attributes_of(value: Any, with_cached: bool = False) -> dict[str, Any]:
    """Those in __dict__ and in slots. A cached property may go stale in a copy."""
    cls = type(value)
    found = {
        name: held
        for name, held in getattr(value, "__dict__", {}).items()
        if with_cached or not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    for base in cls.__mro__ if hasattr(cls, "__slots__") else ():
        for name, slot in vars(base).items() if vars(base).get("__slots__") else ():
            if isinstance(slot, types.MemberDescriptorType) and hasattr(value, name):
                found[name] = getattr(value, name)
    return found
