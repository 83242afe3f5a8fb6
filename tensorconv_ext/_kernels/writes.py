"""The `writes` option, and which tensors another library may write to."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch

from .. import _C
from .overlaps import overlaps_itself

Key: TypeAlias = int | str  # an argument's position or keyword
WritesOption: TypeAlias = Key | Iterable[Key]


def positional_names(function: Any) -> list[str]:
    """The parameters that may be passed by position. Empty if the function has no signature."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _parse_key(entry: Any) -> Key:
    if isinstance(entry, str):
        return entry
    if isinstance(entry, bool) or not isinstance(entry, int | np.integer):
        raise TypeError(
            f"writes has a {type(entry).__name__}, but it takes the positions and keywords of the "
            "arguments that are written to; pass () if there are none"
        )
    if entry < 0:
        raise ValueError(f"writes has the position {entry}, but positions count from 0")
    return operator.index(entry)


class Writes:
    """The arguments that are written to.

    `names` are the function's positional parameters. Those may be listed and passed either way.
    """

    def __init__(self, option: WritesOption, names: Sequence[str] = ()) -> None:
        many = isinstance(option, Iterable) and not isinstance(option, str | torch.Tensor)
        entries: Any = option if many else [option]
        self.names = list(names)
        positions: dict[Key, int] = {name: position for position, name in enumerate(names)}
        self.keys = list(dict.fromkeys(positions.get(key, key) for key in map(_parse_key, entries)))

    def keys_in(self, args: Sequence[object], kwargs: Mapping[str, object]) -> list[Key]:
        """The position or the keyword by which this call passes each written argument."""
        found = []
        for key in self.keys:
            if isinstance(key, int) and len(args) <= key < len(self.names):
                key = self.names[key]
            if not (key in kwargs if isinstance(key, str) else key < len(args)):
                raise ValueError(
                    f"writes names argument {key!r}, but this call has no such tensor: it has "
                    f"{len(args)} positional arguments and the keywords {list(kwargs)}"
                )
            found.append(key)
        return found


def check_writable(t: torch.Tensor, subject: str) -> None:
    """`subject` starts the error's message, and says which tensor is written to."""
    if obstacle := _C.why_not_writable(t):
        raise ValueError(f"{subject}, but {obstacle}")
    if t.layout == torch.strided and not t.is_nested and overlaps_itself(t):
        raise ValueError(
            f"{subject}, but it overlaps itself (shape {tuple(t.shape)}, strides {t.stride()}); "
            "call contiguous() first"
        )
