"""Whether an array overlaps itself, and which of many arrays overlap each other."""

from __future__ import annotations

import itertools
import math
import types
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch


class Outline:
    """The addresses of an array's bytes. They may be a device's, and are never read."""

    def __init__(
        self, address: int, shape: Sequence[int], strides: Sequence[int], size: int
    ) -> None:
        self.empty = 0 in shape
        axes = [(step, count) for step, count in zip(strides, shape, strict=True) if count > 1]
        self.start = address + sum(step * (count - 1) for step, count in axes if step < 0)
        self.axes = sorted(((abs(step), count) for step, count in axes if step), reverse=True)
        self.run = size  # how many consecutive bytes the array has at each index of `axes`
        while self.axes and self.axes[-1][0] <= self.run:
            step, count = self.axes.pop()
            self.run += step * (count - 1)

    @classmethod
    def of(cls, t: torch.Tensor) -> Outline:
        size = t.element_size()
        return cls(t.data_ptr(), t.shape, [step * size for step in t.stride()], size)

    def span(self, period: int) -> tuple[int, int]:
        """An interval that covers all addresses modulo `period`. A period of 0 means no modulo."""
        axes = ((step % period if period else step, count) for step, count in self.axes)
        start = self.start % period if period else self.start
        return start, start + self.run + sum(step * (count - 1) for step, count in axes)


def _unread_array(address: int, axes: Sequence[tuple[int, int]]) -> npt.NDArray[Any]:
    """An ndarray of bytes with those strides and lengths. np.shares_memory never reads it."""
    strides, shape = zip(*axes, strict=True)
    fields = {"version": 3, "shape": shape, "strides": strides, "typestr": "|u1"}
    fields["data"] = address, True
    return np.asarray(types.SimpleNamespace(__array_interface__=fields))


def overlaps_itself(t: torch.Tensor) -> bool:
    """Whether two indices lead to the same element. The answer is exact."""
    if t.is_contiguous():
        return False
    axes = sorted(axis for axis in zip(t.stride(), t.shape, strict=True) if axis[1] > 1)
    reach = 0  # the largest offset along the axes with smaller strides
    for count, (step, length) in enumerate(axes, 1):
        if step <= reach:  # this axis steps in among the others, but may still miss their elements
            array = _unread_array(1, axes[:count])
            if np.shares_memory(array[..., :1], array[..., 1:]):
                return True
        reach += step * (length - 1)
    return False


def _split(group: dict[int, Outline], period: int) -> list[dict[int, Outline]]:
    """Splits the group into parts whose spans are disjoint, so no two parts can overlap."""
    parts: list[dict[int, Outline]] = []
    starts, reach = [], -1
    for (start, end), key in sorted((outline.span(period), key) for key, outline in group.items()):
        if start >= reach:
            parts.append({})
            starts.append(start)
        parts[-1][key], reach = group[key], max(reach, end)
    # Modulo the period, the last part may wrap around to 0. It then absorbs the parts it reaches.
    reached = sum(start < reach - period for start in starts[:-1]) if period else 0
    for part in parts[:reached]:
        parts[-1].update(part)
    return parts[reached:]


def _periods(group: dict[int, Outline]) -> Iterator[int]:
    """The periods by which to try to split the group.

    The spans of a matrix's columns all overlap, but modulo the stride of a row they are disjoint.
    """
    yield 0
    period = 0
    for axes in itertools.zip_longest(*(outline.axes for outline in group.values())):
        yield (period := math.gcd(period, *(axis[0] for axis in axes if axis)))


def overlapping_pair(copied: Sequence[Outline], others: Sequence[Outline]) -> list[int]:
    """The positions in `[*copied, *others]` of two that overlap, of which one is in `copied`.

    It is empty if there are none. Comparing every pair would take quadratic time, so only the
    arrays that no period separates are compared.
    """
    pending = [{key: o for key, o in enumerate((*copied, *others)) if not o.empty}]
    while pending:
        group = pending.pop()
        if len(group) < 2 or min(group) >= len(copied):
            continue
        splits = (_split(group, period) for period in _periods(group))
        if parts := next((parts for parts in splits if len(parts) > 1), None):
            pending += parts
            continue
        arrays = [(k, _unread_array(o.start, [*o.axes, (1, o.run)])) for k, o in group.items()]
        for (first, a), (second, b) in itertools.combinations(sorted(arrays), 2):
            if first >= len(copied):
                break
            if np.shares_memory(a, b):
                return [first, second]
    return []
