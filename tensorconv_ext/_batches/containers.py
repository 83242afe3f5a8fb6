"""Opens the containers of a tree. The compiled module opens plain dicts, lists and tuples."""

from __future__ import annotations

import collections
import dataclasses
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import torch
from torch.nn.utils.rnn import PackedSequence

from .. import _C, _compat
from .._containers.rebuild import dataclass_like, mapping_like, sequence_like
from .._libraries import tensordict
from . import movable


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
        if tensordict.is_collection(value):
            tensordict.keep_device(value, result)
        return result

    return Container(list(children), step, rebuild)


def _open_objects(array: npt.NDArray[Any]) -> Container:
    items = list(array.flat)

    def rebuild(values: list[Any]) -> Any:
        if not any(map(_has_changed, values, items)):
            return array
        return np.fromiter(values, object, len(values)).reshape(array.shape)

    def step(position: int) -> str:
        return str([int(index) for index in np.unravel_index(position, array.shape)])

    return Container(items, step, rebuild)


def _has_changed(new: object, old: object) -> bool:
    """A list or a dict is built anew even if it is empty or holds only strings."""
    if type(old) is list and all(isinstance(item, str) for item in old):
        return False
    return new is not old and not (type(old) is dict and not old)


def _is_store(value: object) -> bool:
    """Whether it is a library's collection of named arrays, which cannot hold tensors."""
    for library, name in (("zarr", "Group"), ("xarray", "Dataset"), ("xarray", "DataTree")):
        if isinstance(value, getattr(sys.modules.get(library), name, ())):
            return True
    return False


def _open_store(store: Any) -> Container:
    return _open_mapping({key: store[key] for key in store.keys()})  # noqa: SIM118


def _open(value: Any) -> Container | None:
    """None for what is no container."""
    if type(value) is collections.OrderedDict and not vars(value):
        return _open_ordered_dict(value)
    if isinstance(value, np.ndarray):  # of objects
        return _open_objects(value)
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
    if _is_store(value):  # some are mappings, and some dataclasses
        return None
    if isinstance(value, Mapping):
        return _open_mapping(value)
    return _open_dataclass(value) if is_dataclass_instance(value) else None


def open_for_tensors(value: Any, else_leaf: bool = False) -> Container | None:
    """`else_leaf` says that it has a protocol, or is an object array that makes one tensor."""
    if else_leaf:
        return _open_store(value) if _is_store(value) else None
    if isinstance(value, PackedSequence):  # its batch sizes have to stay on the host
        if not isinstance(value.batch_sizes, torch.Tensor):  # as to_numpy() leaves them
            value = value._replace(batch_sizes=_C.as_tensor(value.batch_sizes, None, "cpu"))
        return _open_named_tuple(value, [name for name in value._fields if name != "batch_sizes"])
    return _open(value) or (_open_store(value) if _is_store(value) else None)


def open_for_moving(
    device: Any, pin_memory: bool, value: Any, else_leaf: bool = False
) -> Container | None:
    """An object that moves itself counts as a container without children."""
    container = open_for_tensors(value, else_leaf)
    if container or not movable.can_move(value, device, pin_memory):
        return container
    return Container([], str, lambda _: movable.moved(value, device, pin_memory))


def open_for_arrays(value: Any, else_leaf: bool = False) -> Container | None:
    if else_leaf:
        has_tensors = isinstance(value, np.ndarray) and any(map(torch.is_tensor, value.flat))
        return _open_objects(value) if has_tensors else None
    if tensordict.is_collection(value):
        return _open_mapping(tensordict.entries(value))
    return _open(value)
