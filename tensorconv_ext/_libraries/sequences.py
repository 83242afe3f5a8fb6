"""Subclasses of collections.abc.Sequence, such as the lazy columns of Hugging Face's datasets.

Their items may each cost a look-up in a table, where a slice costs one for all of its items.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import torch

from .. import _C
from .records import Library

BLOCK_ELEMENTS = 1 << 18


def _has_item(block: Any, sequence: Sequence[Any], index: int) -> bool:
    # Each is copied before the next is fetched, which may refill the same buffer.
    first, second = (_C.tensor(items[index], device="cpu") for items in (block, sequence))
    return first.dtype == second.dtype and torch.equal(first, second)


def _is_plain(item: object) -> bool:
    """Whether the item can be converted twice, which an iterator or a stream cannot."""
    while type(item) is list and item:
        item = item[0]
    return type(item) in (bool, int, float, np.ndarray, torch.Tensor) or isinstance(item, np.number)


def blocks(sequence: Sequence[Any]) -> Iterable[object] | None:
    """A class need not support slices, or mean by them what a list does, so one is tried first."""
    length = len(sequence)
    try:
        if not _is_plain(first := sequence[0]):
            return None
        step = BLOCK_ELEMENTS // max(_C.shape_of(first).numel(), 1)
        if step < 2:
            return None
        block = sequence[0 : min(step, length)]
        last = min(step, length) - 1
        fits = type(block) in (list, tuple, np.ndarray, torch.Tensor) and len(block) == last + 1
        if not (fits and _has_item(block, sequence, 0) and _has_item(block, sequence, last)):
            return None
    except Exception:  # iterating raises it again, if it is the items' fault
        return None
    rest = (sequence[start : min(start + step, length)] for start in range(step, length, step))
    return itertools.chain([block], rest)


LIBRARY = Library(blocks=blocks, runs_user_code=True)
