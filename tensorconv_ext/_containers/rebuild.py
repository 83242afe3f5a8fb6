"""A container like a given one, with other contents. The given one is never written to."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Iterable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any


def _own_copy(model: Any, store: type) -> Any:
    """A copy that keeps whatever else the container carries. None if it might share the items.

    `store` is dict or list, which the container either is or wraps.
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
    with contextlib.suppress(TypeError):  # that is how a frozen subclass refuses
        if (clone := _own_copy(model, store)) is not None:
            for key, value in items:
                clone[key] = value
            return clone
    return None


def mapping_like(model: Mapping[Any, Any], fields: dict[Any, Any]) -> Any:
    """`fields` has the model's keys. It is the result itself if no such mapping can hold them."""
    if hasattr(type(model), "close"):  # it stands for a file, to which a copy would write too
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
    if isinstance(model, tuple) and hasattr(model, "_fields"):
        return type(model)(*items)
    if isinstance(model, MutableSequence):
        clone = _filled_copy(model, list, enumerate(items))
        if clone is not None:
            return clone
    try:
        return type(model)(items)  # type: ignore[call-arg]
    except TypeError:
        return items


def _are_equal(first: Any, second: Any) -> bool:
    try:
        return first is second or (first == second) is True
    except (ValueError, RuntimeError):  # they hold arrays
        return False


def with_attributes_of_all(batch: Any, samples: Sequence[Any]) -> Any:
    """`batch` is a copy of the first sample. A public attribute that differs becomes a list."""
    attributes = getattr(batch, "__dict__", None)
    if attributes and attributes is not batch:
        inherited = getattr(samples[0], "__dict__", {})
        for name, value in list(attributes.items()):
            if name in inherited and inherited[name] is value and not name.startswith("_"):
                values = [getattr(sample, name, None) for sample in samples]
                if not all(_are_equal(value, each) for each in values):
                    attributes[name] = values
    return batch


def dataclass_like(model: Any, fields: dict[str, Any]) -> Any:
    """No __init__ or __post_init__ runs: they were written for the values that it was made from."""
    cls = type(model)
    clone = object.__new__(cls) if hasattr(cls, "__copy__") else copy.copy(model)
    for name, value in list(getattr(model, "__dict__", {}).items()):
        if isinstance(getattr(cls, name, None), functools.cached_property):
            vars(clone).pop(name, None)  # it was computed from the old fields
        else:
            vars(clone)[name] = value
    for name, value in fields.items():
        object.__setattr__(clone, name, value)  # which a frozen class does not stop
    return clone
