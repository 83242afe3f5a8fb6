"""A container like a given one, with other contents. The given one is never written to."""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any


def _own_copy(model: Any, store: type) -> Any:
    """A copy that keeps whatever else the container carries. None if a write to the copy might
    reach the model. `store` is dict or list, which the container either is or wraps.
    """
    if isinstance(model, store) or hasattr(type(model), "__copy__"):
        clone: Any = copy.copy(model)
        if getattr(model, "__dict__", None) is model:  # its items double as its attributes
            clone.__dict__ = clone
        return None if clone is model else clone
    attributes = getattr(model, "__dict__", {}).items()
    stores = {name: held for name, held in attributes if isinstance(held, store)}
    # A container without its items in an attribute may keep them anywhere, even in a file.
    if not any(len(held) == len(model) for held in stores.values()):  # type: ignore[arg-type]
        return None
    clone = copy.copy(model)
    vars(clone).update({name: copy.copy(held) for name, held in stores.items()})
    return clone


def _filled_copy(model: Any, store: type, items: Iterable[tuple[Any, Any]]) -> Any:
    try:
        if (clone := _own_copy(model, store)) is not None:
            for key, value in items:
                clone[key] = value
    except TypeError:  # that is how a frozen subclass refuses
        return None
    return clone


def stands_for_file(mapping: object) -> bool:
    return hasattr(type(mapping), "close")


def mapping_like(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Any:
    """`fields` has the model's keys, and is the result if the model's type cannot hold them."""
    if stands_for_file(model):  # a copy would write to the file too
        return fields
    if isinstance(model, MutableMapping):
        clone = _filled_copy(model, dict, fields.items())
        if clone is not None:
            return clone
    # The view of a file, such as an HDF5 group, takes no dict, and may say so with any error.
    with contextlib.suppress(Exception):
        made = type(model)(fields)  # type: ignore[call-arg]
        if made.keys() == fields.keys():
            return made
    return fields


def sequence_like(model: Sequence[Any], items: list[Any]) -> Any:
    """There are as many items as the model has. They stay a list if its type cannot hold them."""
    if type(model) is collections.deque:  # assigning to its items would take quadratic time
        return collections.deque(items, model.maxlen)
    if isinstance(model, tuple) and not hasattr(model, "n_fields"):  # which a struct sequence has
        # A subclass's own __new__ may take other arguments, or check for the old items' types.
        clone = tuple.__new__(type(model), items)
        if hasattr(model, "__dict__"):
            vars(clone).update(attributes_of(model))
        return clone
    if isinstance(model, MutableSequence):
        clone = _filled_copy(model, list, enumerate(items))
        if clone is not None:
            return clone
    try:
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def attributes_of(value: Any) -> dict[str, Any]:
    """Those in its __dict__ and its slots. A cached property is left out: it is derived data."""
    cls = type(value)
    found = {
        name: held
        for name, held in getattr(value, "__dict__", {}).items()
        if not isinstance(getattr(cls, name, None), functools.cached_property)
    }
    for base in cls.__mro__ if hasattr(cls, "__slots__") else ():
        for name in vars(base).get("__slots__", ()):
            if not name.startswith("__") and hasattr(value, name):
                found[name] = getattr(value, name)
    return found


def dataclass_like(model: Any, fields: Iterable[tuple[str, Any]]) -> Any:
    """No __init__ or __post_init__ runs, since those were written for the model's values."""
    cls: Any = type(model)
    is_only_dict = cls.__new__ is object.__new__ and not hasattr(cls, "__slots__")
    clone = object.__new__(cls) if is_only_dict or hasattr(cls, "__copy__") else copy.copy(model)
    for name, value in list(getattr(model, "__dict__", {}).items()):
        if isinstance(getattr(cls, name, None), functools.cached_property):
            vars(clone).pop(name, None)  # it was computed from the old fields
        else:
            vars(clone)[name] = value
    for name, value in fields:
        object.__setattr__(clone, name, value)  # which a frozen class does not stop
    return clone
