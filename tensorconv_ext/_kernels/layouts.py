"""Strides, and which elements they reach."""

from __future__ import annotations

import math
import types
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch


def c_strides(shape: Sequence[int], size: int = 1) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def as_bytes(t: torch.Tensor) -> torch.Tensor:
    """A row for each element. Unlike the values they tell NaNs apart, and any dtype has them."""
    dense = t.resolve_conj().resolve_neg().contiguous()
    return dense.as_strided((t.numel(), 1), (1, 1)).view(torch.uint8)


def overlaps_itself(t: torch.Tensor) -> bool:
    if t.is_contiguous():
        return False
    axes = sorted((step, length) for step, length in zip(t.stride(), t.shape, strict=True))
    axes = [(step, length) for step, length in axes if length > 1]
    reach, entangled = 0, 0
    for count, (step, length) in enumerate(axes, 1):
        if step <= reach:
            entangled = count
        reach += step * (length - 1)
    if t.numel() > reach + 1:
        return True
    # Axes that step into each other may still miss each other's elements.
    offsets = np.zeros(1, np.int64)
    for step, length in axes[:entangled]:
        offsets = np.add.outer(offsets, np.arange(length) * step).ravel()
    return len(np.unique(offsets)) < len(offsets)


def _outline(t: torch.Tensor | npt.NDArray[Any]) -> npt.NDArray[Any]:
    """An array with the tensor's addresses, which may be a device's and are never read."""
    if isinstance(t, np.ndarray):
        return t
    size = t.element_size()
    fields = {"version": 3, "shape": tuple(t.shape), "typestr": f"|V{size}"}
    fields |= {"data": (t.data_ptr(), True), "strides": tuple(step * size for step in t.stride())}
    return np.asarray(types.SimpleNamespace(__array_interface__=fields))


def overlap(a: torch.Tensor, b: torch.Tensor | npt.NDArray[Any]) -> bool:
    return 0 not in (*a.shape, *b.shape) and np.shares_memory(_outline(a), _outline(b))
