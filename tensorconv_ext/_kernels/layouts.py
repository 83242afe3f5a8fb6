"""Strides, and which elements they reach."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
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
