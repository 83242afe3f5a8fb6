"""The kinds of container: how each is opened, how a step into it is spelled, and how it is rebuilt.

The compiled module's FlatTree walks the containers of a tree and of a wrapped call, and for speed
opens plain dicts, lists and tuples itself. collate() walks several samples side by side.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import dataclasses
import functools
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from .. import _C, _compat
from .rebuild import attributes_of, filled_copy


class Container:
    """A container that has been opened. Each subclass is one kind."""

    # collate() joins samples of different types only if their kinds have one structure.
    structure: ClassVar[str]
    keys: Sequence[Any]  # the key, position or attribute name of each child

    def __init__(self, value: Any) -> None:
        self.value = value

    def children(self) -> list[Any]:
        """A walk asks once, since a container may compute its children or load them."""
        return list(self.value)

    def step(self, position: int) -> str:
        """A child's part of a path: `['obs']`, `[2]` or `.image`."""
        return f"[{self.keys[position]!r}]"

    def rebuild(self, children: list[Any]) -> Any:
        """A container like `value` with other children. `value` is never written to."""
        raise NotImplementedError


class Items(Container):
    structure = "sequence"

    def __init__(self, value: Any) -> None:
        self.value, self.keys = value, range(len(value))

    def rebuild(self, children: list[Any]) -> Any:
        """The children stay a list if the type cannot hold them."""
        model = self.value
        if type(model) is collections.deque:  # assigning to its items would take quadratic time
            return collections.deque(children, model.maxlen)
        if isinstance(model, tuple) and not hasattr(model, "n_fields"):  # as a struct sequence has
            # A subclass's own __new__ may take other arguments, or check for the old items' types.
            clone: Any = tuple.__new__(type(model), children)
            if hasattr(model, "__dict__"):
                vars(clone).update(attributes_of(model))
            return clone
        if isinstance(model, MutableSequence):
            clone = filled_copy(model, list, enumerate(children))
            if clone is not None:
                return clone
        try:
            return type(model)(children)
        except TypeError:
            return children


class NamedItems(Items):
    """A named tuple."""

    def __init__(self, value: Any) -> None:
        self.value, self.keys = value, value._fields

    def step(self, position: int) -> str:
        return f".{self.keys[position]}"


class Entries(Container):
    structure = "mapping"

    def __init__(self, value: Any) -> None:
        self.value, self.keys = value, list(value.keys())

    def children(self) -> list[Any]:
        return [self.value[key] for key in self.keys]

    def rebuild(self, children: list[Any]) -> Any:
        """The result is a dict if the type cannot hold the children."""
        model, fields = self.value, dict(zip(self.keys, children))  # noqa: B905
        # Such a mapping stands for a file, to which a copy would write too.
        if hasattr(type(model), "close") and not isinstance(model, dict):
            return fields
        if isinstance(model, MutableMapping):
            clone = filled_copy(model, dict, fields.items())
            if clone is not None:
                return clone
        # The view of a file, such as an HDF5 group, takes no dict, and may say so with any error.
        with contextlib.suppress(Exception):
            made = type(model)(fields)
            if made.keys() == fields.keys():
                return made
        return fields


class PlainEntries(Entries):
    """A dict, or an OrderedDict that carries nothing but its items. Neither needs to be copied."""

    def children(self) -> list[Any]:
        return list(self.value.values())

    def rebuild(self, children: list[Any]) -> Any:
        return type(self.value)(zip(self.keys, children))  # noqa: B905


class EntriesAsDict(Entries):
    """A library's collection that cannot hold the converted children, and so becomes a dict."""

    def rebuild(self, children: list[Any]) -> Any:
        return dict(zip(self.keys, children, strict=True))


class Fields(Container):
    """A dataclass. A field that has not been set is no child."""

    structure = "record"

    def __init__(self, value: Any) -> None:
        self.value = value
        self.keys = [each.name for each in dataclasses.fields(value) if hasattr(value, each.name)]

    def children(self) -> list[Any]:
        return [getattr(self.value, name) for name in self.keys]

    def step(self, position: int) -> str:
        return f".{self.keys[position]}"

    def rebuild(self, children: list[Any]) -> Any:
        """No __init__ or __post_init__ runs, since those were written for the old values."""
        model = self.value
        cls: Any = type(model)
        is_bare = cls.__new__ is object.__new__ and not hasattr(cls, "__slots__")
        clone = object.__new__(cls) if is_bare or hasattr(cls, "__copy__") else copy.copy(model)
        for name, value in list(getattr(model, "__dict__", {}).items()):
            if isinstance(getattr(cls, name, None), functools.cached_property):
                vars(clone).pop(name, None)  # it was computed from the old fields
            else:
                vars(clone)[name] = value
        for name, value in zip(self.keys, children):  # noqa: B905
            object.__setattr__(clone, name, value)  # which a frozen class does not stop
        return clone


class PytreeNode(Container):
    """A type that is registered with torch's pytree. Its `context` is all but the children."""

    structure = "pytree"

    def __init__(self, value: Any) -> None:
        self.value, self.node = value, _compat.pytree_node(type(value))
        self.flattened, self.context = self.node.flatten_fn(value)

    @functools.cached_property
    def key_entries(self) -> list[Any]:
        if self.node.flatten_with_keys_fn is None:
            return []
        return [entry for entry, _ in self.node.flatten_with_keys_fn(self.value)[0]]

    @functools.cached_property
    def keys(self) -> Sequence[Any]:  # type: ignore[override]
        """A GetAttrKey has a `name`, and a MappingKey a `key`. All else goes by position."""
        entries = enumerate(self.key_entries or [None] * len(self.flattened))
        return [getattr(entry, "name", getattr(entry, "key", index)) for index, entry in entries]

    def children(self) -> list[Any]:
        return list(self.flattened)

    def step(self, position: int) -> str:
        return str(self.key_entries[position]) if self.key_entries else f"[{position}]"

    def rebuild(self, children: list[Any]) -> Any:
        return self.node.unflatten_fn(children, self.context)


Kind = type[Container]
_KINDS: dict[type, Kind | None] = {
    **{dict: PlainEntries, list: Items, tuple: Items},
    **dict.fromkeys((torch.Tensor, np.ndarray, int, float, bool, str, type(None))),
    torch.Size: None,  # it can hold only integers
}
_SEQUENCES = frozenset({list, collections.UserList, collections.deque})


def builtin_kind(value: object) -> Kind | None:
    """The kind that Python's own interfaces show, whatever is registered for the type."""
    if isinstance(value, tuple):
        return NamedItems if hasattr(value, "_fields") else Items
    if not _SEQUENCES.isdisjoint(type(value).__mro__):  # isinstance() is slow for UserList
        return Items
    if isinstance(value, Mapping):
        return Entries
    return Fields if hasattr(type(value), "__dataclass_fields__") else None


def kind_of(value: object, for_arrays: bool = False) -> Kind | None:
    """None for what is no container. `for_arrays` says that the new children will be no tensors."""
    cls = type(value)
    if cls in _KINDS:
        return _KINDS[cls]
    if _C.is_leaf(value):
        return None
    if librarys_kind := _C.library_of(value).container_kind:
        return librarys_kind(value, for_arrays)
    # A copy of a dict keeps more than its pytree functions do, such as keys that were added later.
    if isinstance(value, dict):
        return PlainEntries if cls is collections.OrderedDict and not vars(value) else Entries
    if _compat.pytree_node(cls) is None:
        return builtin_kind(value)
    return PytreeNode
