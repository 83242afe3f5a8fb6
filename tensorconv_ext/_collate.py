"""collate(), a `collate_fn` for DataLoader."""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from . import _C


def allocate_shared(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Called by the compiled module. A worker hands such a tensor over without a copy."""
    storage = torch.UntypedStorage._new_shared(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).resize_(shape)


def _rebuild(model: Any, fields: Any) -> Any:
    """The collated fields in the sample's own container, or as they are if that cannot be made."""
    try:
        if isinstance(model, MutableMapping | MutableSequence):
            # A copy keeps whatever else the container carries.
            result: Any = copy.copy(model)
            for key, value in fields.items() if isinstance(fields, dict) else enumerate(fields):
                result[key] = value
            return result
        return type(model)(fields)
    except TypeError:
        return fields


def _collate(samples: Sequence[Any], shared: bool, where: str) -> Any:
    first = samples[0]
    if isinstance(first, str | bytes):
        return samples
    if isinstance(first, Mapping) and not _C.is_tensor_like(first):
        fields = {
            key: _collate([sample[key] for sample in samples], shared, f"{where}[{key!r}]")
            for key in first
        }
        return fields if type(first) is dict else _rebuild(first, fields)
    if isinstance(first, Sequence) and not _C.is_tensor_like(first):
        if len(lengths := set(map(len, samples))) > 1:
            raise ValueError(
                f"ragged input: {where} has the lengths {sorted(lengths)} in one batch"
            )
        columns = [
            _collate(column, shared, f"{where}[{index}]")
            for index, column in enumerate(zip(*samples, strict=True))
        ]
        if isinstance(first, tuple):
            return type(first)(*columns) if hasattr(first, "_fields") else columns
        return _rebuild(first, columns)

    # As in default_collate, Python floats lose no digit.
    exact = isinstance(first, float) and not isinstance(first, np.generic)
    try:
        return _C.stack_batch(samples, torch.float64 if exact else None, shared)
    except (TypeError, ValueError, OverflowError) as error:
        if hasattr(error, "add_note"):
            error.add_note(f"while collating {where}; data[i] is that of the batch's sample i")
        raise


def collate(batch: Sequence[Any]) -> Any:
    """Stack a batch of samples field by field, as default_collate does, for any array-like.

    Dicts, tuples, named tuples and lists keep their structure, and strings are left alone. Inside a
    worker the result is written straight into shared memory.
    """
    if len(batch) == 0:
        raise ValueError("collate() needs at least one sample")
    return _collate(batch, get_worker_info() is not None, "sample")
