"""Opens the containers of a tree. The compiled module opens plain dicts, lists and tuples."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch.nn.utils.rnn import PackedSequence

from .. import _C, _compat
from .._adapters import tensordicts
from .rebuild import dataclass_like, mapping_like, sequence_like


class Container(NamedTuple):
    """The compiled module reads the fields by their position."""

    children: list[Any]
    step: Callable[[int], str]  # from a child's position to its part of a path: "['obs']"
    rebuild: Callable[[list[Any]], Any]


def field_names(record: Any) -> list[str]:
    """Those of a dataclass instance that are set."""
    return [field.name for field in dataclasses.fields(record) if hasattr(record, field.name)]


def is_dataclass_instance(value: object) -> bool:
    return hasattr(type(value), "__dataclass_fields__")


def _open_mapping(mapping: Mapping[Any, Any]) -> Container:
    keys = list(mapping.keys())
    return Container(
        [mapping[key] for key in keys],
        lambda position: f"[{keys[position]!r}]",
        lambda values: mapping_like(mapping, dict(zip(keys, values, strict=True))),
    )


def _open_ordered_dict(mapping: Mapping[Any, Any]) -> Container:
    """For one that carries nothing but its items, as an environment's observations do."""
    keys = list(mapping)
    return Container(
        list(mapping.values()),
        lambda position: f"[{keys[position]!r}]",
        lambda values: collections.OrderedDict(zip(keys, values, strict=True)),
    )


def _open_sequence(sequence: Sequence[Any]) -> Container:
    return Container(list(sequence), "[{}]".format, lambda values: sequence_like(sequence, values))


def _open_named_tuple(record: Any, names: Sequence[str]) -> Container:
    """As with a dataclass, no constructor runs: it may check for the old values' types."""

    def rebuild(values: list[Any]) -> Any:
        result = record._replace(**dict(zip(names, values, strict=True)))
        getattr(result, "__dict__", {}).update(getattr(record, "__dict__", {}))
        return result

    items = dict(zip(record._fields, record, strict=True))
    return Container([items[n] for n in names], lambda position: f".{names[position]}", rebuild)


def _open_dataclass(record: Any) -> Container:
    names = field_names(record)
    return Container(
        [getattr(record, name) for name in names],
        lambda position: f".{names[position]}",
        lambda values: dataclass_like(record, dict(zip(names, values, strict=True))),
    )


def _open_registered(value: Any, node: Any) -> Container:
    children, context = node.flatten_fn(value)

    def step(position: int) -> str:
        if node.flatten_with_keys_fn is None:
            return f"[{position}]"
        return str(list(node.flatten_with_keys_fn(value)[0])[position][0])

    def rebuild(values: list[Any]) -> Any:
        result = node.unflatten_fn(values, context)
        if tensordicts.is_collection(value):
            tensordicts.keep_device(value, result)
        return result

    return Container(list(children), step, rebuild)


def _open(value: Any) -> Container | None:
    """None for what is no container."""
    if type(value) is collections.OrderedDict and not vars(value):
        return _open_ordered_dict(value)
    if isinstance(value, torch.Size):  # it can hold only integers
        return None
    # A copy of a dict keeps more than its pytree functions do, such as a ModelOutput's added keys.
    if isinstance(value, dict):
        return _open_mapping(value)
    if (node := _compat.pytree_node(type(value))) is not None:
        return _open_registered(value, node)
    if isinstance(value, tuple) and hasattr(value, "_fields") and hasattr(value, "_replace"):
        return _open_named_tuple(value, value._fields)
    if isinstance(value, tuple | list | collections.UserList):
        return _open_sequence(value)
    if isinstance(value, Mapping):
        return _open_mapping(value)
    return _open_dataclass(value) if is_dataclass_instance(value) else None


def open_for_tensors(value: Any) -> Container | None:
    if isinstance(value, PackedSequence):  # its batch sizes have to stay on the host
        if not isinstance(value.batch_sizes, torch.Tensor):  # as to_numpy() leaves them
            value = value._replace(batch_sizes=_C.as_tensor(value.batch_sizes, None, "cpu"))
        return _open_named_tuple(value, [name for name in value._fields if name != "batch_sizes"])
    return _open(value)


def open_for_arrays(value: Any) -> Container | None:
    if tensordicts.is_collection(value):
        return _open_mapping(tensordicts.entries(value))
    return _open(value)
