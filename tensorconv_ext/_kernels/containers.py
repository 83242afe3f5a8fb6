"""The containers among a wrapped call's arguments and results.

They are walked as by tc.tree, but a container in which nothing changes stays the same object, and
one that is held twice gets one copy.
"""

from __future__ import annotations

import gc
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from .. import _C
from .._containers.kinds import (
    Container,
    Entries,
    Fields,
    Items,
    PlainEntries,
    PytreeNode,
    builtin_kind,
    kind_of,
)
from .._containers.rebuild import attributes_of
from .mirror import Mirror
from .target import Target

_Function = Callable[[Any], Any]
_BUILT_IN = (dict, list, tuple)


def _holds_arrays(target: Target, value: object) -> bool:
    """Whether it is an array of the call, or refers to one through containers.

    Only references are followed. Asking for the items would load a lazy mapping or a file's group.
    """
    level = [value]
    seen: set[int] = set()
    while level:
        containers = set()
        for item in _C.one_of_each_type(level):
            if isinstance(item, torch.Tensor) or target.arrays_in(item):
                return True
            if kind_of(item, True):
                containers.add(type(item))
            elif target.converts(item):
                return True
        found = {id(item): item for item in level if type(item) in containers} if containers else {}
        level = gc.get_referents(*(found[identity] for identity in found.keys() - seen))
        seen.update(found)
    return False


def _open(target: Target, value: object, is_one_tensor: bool) -> Container | None:
    kind = kind_of(value, True)
    # The children of a type that is only a pytree need not be its attributes.
    own_kind = builtin_kind(value) if kind is PytreeNode else kind
    if own_kind not in (Entries, Items, Fields) or isinstance(value, _BUILT_IN):
        return kind(value) if kind else None
    # A copy's __del__ would release what the caller's object still uses.
    is_safe = not hasattr(type(value), "__del__")
    return kind(value) if kind and is_safe and _holds_arrays(target, value) else None


def _open_output(target: Target, value: object, is_one_tensor: bool) -> Container | None:
    """A container that makes a new tensor at each access, as a lazy stack does, loses a write."""
    container = _open(target, value, is_one_tensor)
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


def _converted(function: _Function, leaf: Any) -> Any:
    """An ndarray of text, dates or records stays in its container."""
    try:
        return function(leaf)
    except TypeError:
        if isinstance(leaf, np.ndarray):
            return leaf
        raise


def map_leaves(target: Target, function: _Function, result: Any) -> Any:
    if kind_of(result, True) is None:
        return function(result)
    replacements: dict[int, Any] = {}
    tree, leaves = _C.flatten(result, partial(_open, target), "result", "result", replacements)
    for leaf in leaves:
        replacements[id(leaf)] = _converted(function, leaf)
    return _C.unflatten(tree, [])


class Substitution:
    """What a function gets in place of the caller's tensors, and of the containers around them."""

    def __init__(self, target: Target) -> None:
        self.target = target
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
        opener = partial(_open_output if may_be_written else _open, self.target)
        self.trees[id(argument)], leaves = _C.flatten(
            argument, opener, "argument", root, self.handed
        )
        return leaves

    def path_to(self, leaf: object) -> str | None:
        """None for an argument that is in no container."""
        return next(filter(None, (_C.path_to(tree, leaf) for tree in self.trees.values())), None)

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
            if type(copy) not in _BUILT_IN and kind_of(copy, True) in (Fields, PytreeNode):
                # A copy lacks the cached properties, and what a pytree's functions leave out.
                for name, held in attributes_of(original, with_cached=True).items():
                    if not _holds_arrays(self.target, held):
                        object.__setattr__(copy, name, held)
            if not isinstance(copy, tuple) or hasattr(copy, "__dict__"):
                self.mirrors += Mirror.all_of(original, copy, self.given)
        return handed

    def mirror_changes(self) -> None:
        """Gives the caller's containers what the function has done to their copies."""
        changed = self.mirrors and [mirror for mirror in self.mirrors if mirror.has_changed()]
        if not changed:
            return
        # The library's own arrays that the caller has put into a container stay as they are.
        known = {id(item): item for mirror in self.mirrors for item in mirror.before} | self.given
        trees = []  # they keep alive the objects whose ids are in `known`

        def restore(item: Any) -> Any:
            tree, leaves = _C.flatten(
                item, partial(_open, self.target), "argument", "new item", known
            )
            trees.append(tree)
            known.update((id(leaf), _converted(self.target.from_result, leaf)) for leaf in leaves)
            return _C.unflatten(tree, [])

        for mirror in changed:
            mirror.replay(restore)
