"""collate(), a `collate_fn` for DataLoader."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from .. import _C, _compat
from .._adapters import tensordicts
from .containers import field_names, is_dataclass_instance, open_for_tensors
from .rebuild import dataclass_like, mapping_like, sequence_like
from .text import are_text_rows

_STRINGS = (str, bytes)
_SCALARS = (int, float, np.number, np.bool_)
_PLAIN_STACKED = frozenset({torch.Tensor, np.ndarray, int, float, bool})
_PLAIN_CONTAINERS = frozenset({dict, tuple, list})
_DEEPEST = 128
_WORTH_COUNTING = 1024  # containers


def allocate_shared(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A worker hands such a tensor over without a copy."""
    storage = _compat.new_shared_storage(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).resize_(shape)


def _is_record(sample: object) -> bool:
    """Whether it is a dataclass that does not itself convert as a sequence or a number."""
    methods = [name for name in ("__len__", "__getitem__") if hasattr(sample, name)]
    is_number = hasattr(sample, "__float__") or hasattr(sample, "__index__")
    return is_dataclass_instance(sample) and len(methods) < 2 and not is_number


def _subclass_among(samples: Sequence[Any]) -> torch.Tensor | None:
    """A sample whose class decides in its __torch_function__ what a stack of it is."""
    if not torch.overrides.has_torch_function(samples):
        return None
    plain = (torch.Tensor, torch.nn.Parameter)
    return next((s for s in samples if isinstance(s, torch.Tensor) and type(s) not in plain), None)


def _is_empty_list(sample: object) -> bool:
    return isinstance(sample, list) and not sample


def _has_axes(sample: object) -> bool:
    if isinstance(sample, np.ndarray | torch.Tensor):
        return sample.ndim > 0
    # Only reading a stream would tell its shape.
    if isinstance(sample, list) or hasattr(type(sample), "__arrow_c_stream__"):
        return True
    return _C.is_tensor_like(sample) and len(_C.shape_of(sample)) > 0


def _note(error: Exception, note: str) -> None:
    if hasattr(error, "add_note"):  # from Python 3.11 on
        error.add_note(note)


def _refuse_mixed_types(samples: Sequence[Any], where: str) -> None:
    """For a container that could not be taken apart."""
    for index, sample in enumerate(samples):
        if type(sample) is not type(samples[0]):
            raise TypeError(
                f"{where} is a {type(samples[0]).__name__} in sample 0, but a "
                f"{type(sample).__name__} in sample {index}; give all samples one structure"
            ) from None


class _Collator:
    """In its methods, `where` is the field's path, and `value` its pad value or None."""

    def __init__(self, pads: bool, values: Mapping[Any, Any]) -> None:
        self.pads = pads
        self.values = values  # by field name
        self.shared = get_worker_info() is not None
        self.open_containers: list[tuple[object, str]] = []
        self.containers_entered = 0

    def field(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        first = samples[0]
        if self.pads and type(first) is np.ndarray and are_text_rows(samples):
            return samples
        if type(first) in _PLAIN_STACKED:
            return self.arrays(samples, where, value)
        if first is None:
            first = next((sample for sample in samples if sample is not None), "")
        if isinstance(first, _STRINGS):
            return samples
        if _C.is_tensor_like(first) or isinstance(first, _SCALARS):
            return self.arrays(samples, where, value)
        if type(first) not in _PLAIN_CONTAINERS and isinstance(first, os.PathLike):
            return samples
        if self.pads and isinstance(first, list):
            if any(map(_C.is_number_list, samples)) or all(map(_is_empty_list, samples)):
                return self.arrays(samples, where, value)
            if are_text_rows(samples):
                return samples
        return self.container(samples, where, value)

    def container(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        first = samples[0]
        self.enter(first, where)
        result: Any
        if type(first) is dict:
            result = self.by_key(samples, where, value)
        elif type(first) in _PLAIN_CONTAINERS:
            result = self.by_position(samples, where, value)
        elif tensordicts.is_collection(first):
            result = self.tensordicts(samples, where, value)
        elif isinstance(first, Mapping):
            result = mapping_like(first, self.by_key(samples, where, value))
        elif isinstance(first, Sequence):
            result = self.by_position(samples, where, value)
        elif _is_record(first):
            result = self.by_attribute(samples, where, value)
        else:
            result = self.arrays(samples, where, value)
        self.open_containers.pop()
        return result

    def enter(self, container: object, where: str) -> None:
        for outer, path in self.open_containers:
            if outer is container:
                raise ValueError(f"the sample holds itself: {where} is {path}; leave that item out")
        if len(self.open_containers) == _DEEPEST:
            raise ValueError(
                f"the sample is nested more than {_DEEPEST} levels deep, below "
                f"{self.open_containers[1][1]}; flatten that part, or leave it out"
            )
        self.open_containers.append((container, where))
        self.containers_entered += 1
        if self.containers_entered == _WORTH_COUNTING:
            _C.check_tree_fits(self.open_containers[0][0], open_for_tensors, self.pads)

    def by_key(self, samples: Sequence[Any], where: str, value: Any) -> dict[Any, Any]:
        fields = {}
        for key in samples[0]:
            path = f"{where}[{key!r}]"
            try:
                column = [sample[key] for sample in samples]
            except KeyError as error:
                _note(error, f"not every sample of the batch has {path}")
                raise
            except TypeError:
                _refuse_mixed_types(samples, where)
                raise
            fields[key] = self.field(column, path, self.values.get(key, value))
        return fields

    def by_position(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        first = samples[0]
        try:
            lengths = set(map(len, samples))
        except TypeError:
            _refuse_mixed_types(samples, where)
            raise
        if len(lengths) > 1:
            raise ValueError(
                f"ragged input: {where} has the lengths {sorted(lengths)} in one batch; pad= pads "
                "arrays and lists of numbers, and nothing else"
            )
        names = getattr(first, "_fields", None) if isinstance(first, tuple) else None
        columns = [
            self.field(
                column,
                f"{where}.{names[index]}" if names else f"{where}[{index}]",
                self.values.get(names[index] if names else index, value),
            )
            for index, column in enumerate(zip(*samples, strict=True))
        ]
        # As in default_collate, a plain tuple becomes a list.
        plain = type(first) is list or (isinstance(first, tuple) and names is None)
        return columns if plain else sequence_like(first, columns)

    def by_attribute(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        fields = {}
        for name in field_names(samples[0]):
            try:
                column = [getattr(sample, name) for sample in samples]
            except AttributeError:
                _refuse_mixed_types(samples, where)
                raise
            fields[name] = self.field(column, f"{where}.{name}", self.values.get(name, value))
        return dataclass_like(samples[0], fields)

    def tensordicts(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        """The library stacks them, since it knows their batch size, names and other entries."""
        if not self.pads or tensordicts.is_text(samples[0]):
            return tensordicts.stack(samples)
        entries = [dict(sample.items()) for sample in samples]
        return tensordicts.from_padded(samples, self.by_key(entries, where, value))

    def arrays(self, samples: Sequence[Any], where: str, value: Any) -> torch.Tensor:
        first = samples[0]
        try:
            if self.pads and _has_axes(first):
                return self.padded(samples, where, value)
            # As in default_collate, Python floats lose no digit.
            exact = isinstance(first, float) and not isinstance(first, np.generic)
            return _C.stack_batch(samples, where, torch.float64 if exact else None, self.shared)
        except Exception as error:
            if where not in str(error):
                _note(error, f"while collating {where}")
            raise

    def padded(self, samples: Sequence[Any], where: str, value: Any) -> torch.Tensor:
        model = _subclass_among(samples)
        if model is not None and len(set(map(_C.shape_of, samples))) == 1:
            return _C.stack_batch(samples, where, None, self.shared)
        result = _C.pad_batch(samples, where, value, self.shared)
        if model is None or type(result) is not torch.Tensor:
            return result
        return result.as_subclass(type(torch.stack([model])))


def collate(batch: Sequence[Any], *, pad: complex | Mapping[Any, complex] | None = None) -> Any:
    """Stack a batch of samples field by field, as default_collate does, for any array-like.

    Inside a DataLoader's worker the result is written straight into shared memory.

    Args:
        batch: The samples. Dicts, tuples, named tuples, lists, dataclasses and TensorDicts keep
            their structure. Fields of strings, paths or None are left alone.
        pad: A value, or a dict from field name to value. With it, lists of numbers count as
            arrays, and fields that differ in their first axis are padded on the right. A name also
            covers the fields inside its own, and a tuple's fields are named by their position.

    Raises:
        ValueError: The batch is empty; a field is ragged, and has no pad value or differs beyond
            its first axis; a sample holds itself or is too deep.

        Any error of `tc.stack` or `tc.pad` for a field, with its path: `sample['obs'][2].image`.

    Example:
        >>> samples = [{"ids": [7, 8], "label": 1}, {"ids": [5], "label": 0}]
        >>> batch = tc.collate(samples, pad={"ids": -1})
        >>> batch["ids"].tolist(), batch["label"].tolist()
        ([[7, 8], [5, -1]], [1, 0])
    """
    if type(batch) is not list and tensordicts.is_collection(batch):
        return batch  # a DataLoader reads a whole batch of one at once
    if len(batch) == 0:
        raise ValueError("collate() needs at least one sample")
    if type(batch[0]) is str:
        return batch
    if pad is None and type(batch[0]) is torch.Tensor:
        return _C.stack_batch(batch, "sample", None, get_worker_info() is not None)
    if pad is not None and isinstance(pad, Mapping):
        return _Collator(True, pad).field(batch, "sample", None)
    return _Collator(pad is not None, {}).field(batch, "sample", pad)
