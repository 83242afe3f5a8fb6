"""The containers among a wrapped call's arguments and results.

They are walked as by tc.tree, but a container in which nothing changes stays the same object, and
one that is held twice gets one copy.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .. import _C
from .._containers.kinds import Container, Entries, PlainEntries, kind_of
from .mirror import Mirror

_Function = Callable[[Any], Any]


def _open(value: object, is_one_tensor: bool) -> Container | None:
    kind = kind_of(value, True)
    # Opening a mapping that stands for a file would load all that the file holds.
    is_file = kind is Entries and hasattr(type(value), "close")
    return None if kind is None or is_file else kind(value)


def _open_output(value: object, is_one_tensor: bool) -> Container | None:
    """A container that makes a new tensor at each access, as a lazy stack does, loses a write."""
    container = _open(value, is_one_tensor)
    if container and not isinstance(value, tuple) and type(container) is not PlainEntries:
        pairs = zip(container.children(), type(container)(value).children(), strict=True)
        for position, (one, other) in enumerate(pairs):
            if one is not other and isinstance(one, torch.Tensor) and not one.is_set_to(other):
                raise ValueError(
                    f"this {type(value).__name__} makes a new tensor at each access to "
                    f"{container.step(position)}, so a write would be lost; pass a container that "
                    "holds its tensors, or give `writes` without this argument"
                )
    return container


def map_leaves(function: _Function, result: Any) -> Any:
    if kind_of(result, True) is None:
        return function(result)
    replacements: dict[int, Any] = {}
    tree, leaves = _C.flatten(result, _open, "result", "result", replacements)
    for leaf in leaves:
        replacements[id(leaf)] = function(leaf)
    return _C.unflatten(tree, [])


class Substitution:
    """What a function gets in place of the caller's tensors, and of the containers around them."""

    def __init__(self) -> None:
        # Each maps the id of an object to its counterpart, and so keeps the other's keys alive.
        self.handed: dict[int, Any] = {}
        self.given: dict[int, Any] = {}
        # The opened arguments, by their id. A container that computes its children would give other
        # objects if it were opened again.
        self.trees: dict[int, object] = {}
        self.mirrors: list[Mirror] = []

    def leaves_of(self, argument: Any, key: int | str, may_be_written: bool) -> list[Any]:
        if kind_of(argument, True) is None:
            return [argument]
        root = f"args[{key}]" if isinstance(key, int) else f"kwargs[{key!r}]"
        opener = _open_output if may_be_written else _open
        self.trees[id(argument)], leaves = _C.flatten(
            argument, opener, "argument", root, self.handed
        )
        return leaves

    def add(self, identity: int, given: object, handed: object) -> None:
        self.handed[identity], self.given[id(handed)] = handed, given

    def apply(self, argument: Any) -> Any:
        """For an argument that `leaves_of` has seen."""
        if id(argument) not in self.trees:
            return self.handed.get(id(argument), argument)
        copies: list[tuple[Any, Any]] = []
        handed = _C.unflatten(self.trees[id(argument)], copies)
        for original, copy in copies:
            self.given[id(copy)] = original
            if not isinstance(copy, tuple) or hasattr(copy, "__dict__"):
                self.mirrors += Mirror.all_of(original, copy, self.given)
        return handed

    def mirror_changes(self, convert: _Function) -> None:
        """Gives the caller's containers what the function has done to their copies."""
        changed = self.mirrors and [mirror for mirror in self.mirrors if mirror.has_changed()]
        if not changed:
            return
        # The library's own arrays that the caller has put into a container stay as they are.
        known = {id(item): item for mirror in self.mirrors for item in mirror.before} | self.given
        trees = []  # they keep alive the objects whose ids are in `known`

        def restore(item: Any) -> Any:
            tree, leaves = _C.flatten(item, _open, "argument", "new item", known)
            trees.append(tree)
            known.update((id(leaf), convert(leaf)) for leaf in leaves)
            return _C.unflatten(tree, [])

        for mirror in changed:
            mirror.replay(restore)
