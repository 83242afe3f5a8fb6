"""What tc.tree opens: all containers, and the objects that only a tree looks into."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from .. import _C
from .._containers.kinds import Container, NamedItems, kind_of
from . import movable


class _ObjectArray(Container):
    """The array itself stays if no item has changed."""

    def children(self) -> list[Any]:
        return list(self.value.flat)

    def step(self, position: int) -> str:
        return str([int(index) for index in np.unravel_index(position, self.value.shape)])

    def rebuild(self, children: list[Any]) -> Any:
        if not any(map(_has_changed, children, self.value.flat)):
            return self.value
        return np.fromiter(children, object, len(children)).reshape(self.value.shape)


def _has_changed(new: object, old: object) -> bool:
    """A tree builds a list or a dict anew even if that is empty or holds only strings."""
    if type(old) is list and all(isinstance(item, str) for item in old):
        return False
    return new is not old and not (type(old) is dict and not old)


class _Packed(NamedItems):
    """The batch sizes of a PackedSequence have to stay on the host, so the tree sees None there."""

    def children(self) -> list[Any]:
        return list(self.value._replace(batch_sizes=None))

    def rebuild(self, children: list[Any]) -> Any:
        sizes = self.value.batch_sizes  # an ndarray after to_numpy()
        children[self.keys.index("batch_sizes")] = _C.as_tensor(sizes, None, "cpu")
        return super().rebuild(children)


class _Movable(Container):
    """An object that moves itself counts as a container without children."""

    def __init__(self, value: Any, device: Any, pin_memory: bool) -> None:
        self.value, self.device, self.pin_memory = value, device, pin_memory

    def children(self) -> list[Any]:
        return []

    def rebuild(self, children: list[Any]) -> Any:
        return movable.moved(self.value, self.device, self.pin_memory)


def open_for_tensors(value: Any, is_one_tensor: bool = False) -> Container | None:
    """`is_one_tensor` says that `value` is an array of objects which form one tensor."""
    if kind := kind_of(value):
        return _Packed(value) if isinstance(value, PackedSequence) else kind(value)
    return _ObjectArray(value) if isinstance(value, np.ndarray) and not is_one_tensor else None


def open_for_moving(
    device: Any, pin_memory: bool, value: Any, is_one_tensor: bool = False
) -> Container | None:
    container = open_for_tensors(value, is_one_tensor)
    if container or not movable.can_move(value, device, pin_memory):
        return container
    return _Movable(value, device, pin_memory)


def open_for_arrays(value: Any, is_one_tensor: bool = False) -> Container | None:
    if kind := kind_of(value, True):
        return kind(value)
    if not isinstance(value, np.ndarray):
        return None
    stays = is_one_tensor and not any(map(torch.is_tensor, value.flat))
    return None if stays else _ObjectArray(value)
