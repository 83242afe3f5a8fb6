"""The kinds of container: how each is opened, how a step into it is spelled, and how it is rebuilt.

The compiled module's FlatTree walks the containers of a tree and of a wrapped call, and for speed
opens plain dicts, lists and tuples itself. collate() walks several samples side by side.
"""

from __future__ import annotations

import collections
import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch

from .. import _C, _compat
from .rebuild import dataclass_like, mapping_like, sequence_like


class Container:
    """A container that has been opened. Each subclass is one kind."""

    # collate() joins samples of different types only if their kinds have one structure.
    structure: ClassVar[str]
    keys: Sequence[Any]  # the key, position or attribute name of each child

    def __init__(self, value: Any) -> None:
        self.value = value

    def children(self) -> list[Any]:
        """A walk asks once, since a container may compute its children or load them."""
        raise NotImplementedError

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

    def children(self) -> list[Any]:
        return list(self.value)

    def rebuild(self, children: list[Any]) -> Any:
        cls = type(self.value)
        return cls(children) if cls is list or cls is tuple else sequence_like(self.value, children)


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
        return mapping_like(self.value, dict(zip(self.keys, children)))  # noqa: B905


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
        return dataclass_like(self.value, zip(self.keys, children))  # noqa: B905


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
