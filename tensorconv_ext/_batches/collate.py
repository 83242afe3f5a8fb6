"""collate(), a `collate_fn` for DataLoader."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from .. import _C, _compat
from .._containers.kinds import Container, Entries, Items, Kind
from .containers import open_for_tensors
from .decimals import may_hold_decimals, refuse_rounding
from .samples import are_array_lists, columns_of, common_role, may_have_axes, with_attributes_of_all
from .text import are_text_rows

_NUMBERS = frozenset({int, float, bool, *(np.dtype(code).type for code in "?bBhHiIlLefd")})
_NUMBERS_AND_ARRAYS = _NUMBERS | {torch.Tensor, np.ndarray}
_DOUBLES = (torch.float64, torch.complex128)
_WORTH_COUNTING = 1024  # containers


def allocate_shared(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A DataLoader's worker sends a tensor in shared memory to its parent without a copy."""
    storage = _compat.new_shared_storage(math.prod(shape) * dtype.itemsize)
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage).resize_(shape)


def _subclass_among(samples: Sequence[Any]) -> torch.Tensor | None:
    """A sample whose class decides in its __torch_function__ what a stack of it is."""
    if not torch.overrides.has_torch_function(samples):
        return None
    plain = (torch.Tensor, torch.nn.Parameter)
    return next((s for s in samples if isinstance(s, torch.Tensor) and type(s) not in plain), None)


def _is_python_float(sample: object) -> bool:
    return isinstance(sample, float) and not isinstance(sample, np.generic)


def _usual_values(value: Any, names: list[Any]) -> dict[Any, Any]:
    """Pad values to suggest. They are known only for the fields that a tokenizer makes."""
    if "input_ids" not in names or type(value) is not int:
        return {"attention_mask": 0}
    meant_for = "labels" if value < 0 else "input_ids"
    return {"attention_mask": 0, "token_type_ids": 0, "labels": -100, meant_for: value}


def _refuse_shared_value(value: Any, padded: list[tuple[str, Any]]) -> None:
    """A value such as a token's id is meant for one field. In a mask it would count as data."""
    names = list(dict.fromkeys(name for _, name in padded))
    usual = _usual_values(value, names)
    example = ", ".join(f"{name!r}: {usual.get(name, '...')}" for name in names)
    advice = f"give each its own value, as in pad={{{example}}}"
    if not usual.keys() >= set(names):
        advice += ", with a number in place of each ..."
    if len(names) < len(padded):
        advice += "; fields that share a key get one value, unless you give them different names"
    paths = ", ".join(path for path, _ in padded)
    raise ValueError(f"pad={value!r} would go into several fields: {paths}; {advice}")


class _Collator:
    """One call of collate(). Its methods take a field's `samples`, the first of each type as
    `kinds`, the field's path as `where`, and its pad value or None as `value`.
    """

    def __init__(self, pads: bool, values: Mapping[Any, Any]) -> None:
        self.pads = pads
        self.values = values  # by field name
        self.shared = get_worker_info() is not None
        self.trail: list[tuple[object, str]] = []  # the open containers of sample 0, with paths
        self.containers_entered = 0
        self.name: Any = None  # of the field at hand
        self.positions = 0  # the length of the outermost tuple around that field
        self.padded_fields: list[tuple[str, Any]] = []  # the paths and names of those with gaps

    def field(self, samples: Sequence[Any], where: str, value: Any, name: Any = None) -> Any:
        """`value` is inherited from the container around the field, unless `pad` has `name`."""
        self.name, value = name, self.values.get(name, value)
        kinds = _C.one_of_each_type(samples)
        only = type(kinds[0]) if len(kinds) == 1 else None
        if only is str:
            return samples
        if only in (_NUMBERS if self.pads else _NUMBERS_AND_ARRAYS):
            dtype = torch.float64 if only is float else None
            return _C.stack_batch(samples, where, dtype, self.shared)
        # With `pad`, an ndarray takes the long way, since one of text is left alone.
        if only is torch.Tensor and kinds[0].ndim:
            return self.padded(samples, kinds, where, value)
        if only is list and self.pads and _C.list_depth(kinds[0], False) > 0:
            return self.arrays(samples, kinds, where, value)
        if only is tuple or (only is list and not self.pads and not _C.is_tensor_like(kinds[0])):
            return self.fields(Items(kinds[0]), samples, kinds, where, value)
        if only is dict and not _C.is_tensor_like(kinds[0]):
            return self.mappings(where, value, samples, kinds)
        # Tuples are a structure, unless a list or an array stands beside them.
        has_rows = self.pads and not all(isinstance(k, tuple) for k in kinds)
        if has_rows and are_text_rows(samples):
            return samples
        role = common_role(samples, kinds, where)
        if role in ("text", "none"):
            return samples
        if isinstance(role, str):
            if role == "batch":
                return self.container(samples, kinds, Entries, where, value)
            return self.arrays(samples, kinds, where, value)
        # If each sample is a list of arrays, the keys of `pad` can only mean its positions.
        with_arrays = bool(self.trail) or not self.values
        if has_rows and role.structure == "sequence" and are_array_lists(samples, with_arrays):
            return self.arrays(samples, kinds, where, value)
        return self.container(samples, kinds, role, where, value)

    def container(
        self, samples: Sequence[Any], kinds: list[Any], kind: Kind, where: str, value: Any
    ) -> Any:
        for sample in kinds:
            if librarys_own := _C.library_of(sample).collate:
                return librarys_own(samples, partial(self.mappings, where, value), self.pads)
        first = kind(kinds[0])
        fields = self.fields(first, samples, kinds, where, value)
        if kind is Items and isinstance(first.value, tuple):
            return fields  # as in default_collate, a tuple without names becomes a list
        return with_attributes_of_all(first.rebuild(fields), samples)

    def mappings(
        self, where: str, value: Any, samples: Sequence[Any], kinds: list[Any] | None = None
    ) -> dict[Any, Any]:
        first = Entries(samples[0])
        fields = self.fields(first, samples, kinds or _C.one_of_each_type(samples), where, value)
        return dict(zip(first.keys, fields))  # noqa: B905

    def fields(
        self, first: Container, samples: Sequence[Any], kinds: list[Any], where: str, value: Any
    ) -> list[Any]:
        """The batch of each child of the samples, in the order of `first`."""
        self.trail.append((first.value, where))
        _C.check_nesting("sample", self.trail)
        self.containers_entered += 1
        if self.containers_entered == _WORTH_COUNTING:
            _C.check_tree_fits(self.trail[0][0], open_for_tensors, self.pads)
        outer, around = self.name, self.positions
        is_sequence = first.structure == "sequence"
        if is_sequence and not around:
            self.positions = len(first.keys)
        fields = []
        for position, column in enumerate(columns_of(first, samples, kinds, where)):
            name, own = first.keys[position], value
            if around:
                # In `pad`, a number means a position of the outermost tuple and no inner key.
                if isinstance(name, int) and (is_sequence or 0 <= name < around):
                    name = outer
            elif is_sequence and value is None:
                own = self.values.get(position)
            fields.append(self.field(column, where + first.step(position), own, name))
        self.positions = around
        self.trail.pop()
        return fields

    def arrays(
        self, samples: Sequence[Any], kinds: list[Any], where: str, value: Any
    ) -> torch.Tensor:
        if self.pads and (type(kinds[0]) is list or any(map(may_have_axes, kinds))):
            result = self.padded(samples, kinds, where, value)
        else:
            result = self.stacked(samples, kinds, where)
        may_be_decimal = len(kinds) > 1 or type(kinds[0]) not in _NUMBERS_AND_ARRAYS
        if may_be_decimal and result.dtype in _DOUBLES and any(map(may_hold_decimals, kinds)):
            refuse_rounding(samples, result, where)
        return result

    def stacked(self, samples: Sequence[Any], kinds: list[Any], where: str) -> torch.Tensor:
        """As in default_collate, Python floats lose no digit."""
        dtype = None
        if _is_python_float(kinds[0]) or (len(kinds) > 1 and any(map(_is_python_float, kinds))):
            real = len(kinds) == 1 or all(isinstance(each, int | float) for each in kinds)
            real = real or not _C.stack_batch(samples, where).is_complex()
            dtype = torch.float64 if real else torch.complex128
        return _C.stack_batch(samples, where, dtype, self.shared)

    def padded(
        self, samples: Sequence[Any], kinds: list[Any], where: str, value: Any
    ) -> torch.Tensor:
        model = _subclass_among(kinds)
        is_packed = type(kinds[0]) is torch.Tensor and kinds[0].dtype is torch.float4_e2m1fn_x2
        if (is_packed or model is not None) and len(set(map(_C.shape_of, samples))) == 1:
            return _C.stack_batch(samples, where, None, self.shared)
        padded = _C.pad_batch(samples, where, value, self.shared)
        if padded is None:  # a sample has turned out to be a single number
            return self.stacked(samples, kinds, where)
        result, has_gaps = padded
        if has_gaps:
            self.padded_fields.append((where, self.name))
        if model is None or type(result) is not torch.Tensor:
            return result
        return result.as_subclass(type(torch.stack([model])))


def collate(batch: Sequence[Any], *, pad: complex | Mapping[Any, complex] | None = None) -> Any:
    """Stack a batch of samples field by field, as default_collate does, for any array-like.

    Inside a DataLoader's worker the result is written straight into shared memory.

    Args:
        batch: The samples. Mappings, tuples, named tuples, lists, dataclasses, TensorDicts and
            types registered with torch's pytree keep their structure. Fields of strings, paths or
            None are left alone.
        pad: A value, or a dict from field name to value. With it, lists of numbers or of arrays
            count as arrays, and fields that differ in their first axis are padded on the right. A
            name also covers the fields inside its own, unless they are named too. The fields of the
            outermost tuple go by position. One value other than 0 may go into only one field.

    Raises:
        ValueError: The batch is empty; a field is ragged, and has no pad value or differs beyond
            its first axis; one value other than 0 would pad several fields; a sample holds itself
            or is too deep; float64 would round a whole number in a field with decimals.
        TypeError: The samples differ in their structure.
        KeyError: They differ in their keys.

        Any error of `tc.stack` or `tc.pad` for a field, with its path: `sample['obs'][2].image`.

    Example:
        >>> samples = [{"ids": [7, 8], "label": 1}, {"ids": [5], "label": 0}]
        >>> batch = tc.collate(samples, pad={"ids": -1})
        >>> batch["ids"].tolist(), batch["label"].tolist()
        ([[7, 8], [5, -1]], [1, 0])
    """
    if type(batch) is not list and _C.library_of(batch).is_batch:
        return batch  # a DataLoader indexes such a dataset with all of a batch's indices
    if len(batch) == 0:
        raise ValueError("collate() needs at least one sample")
    if type(batch[0]) in (str, torch.Tensor) and len(_C.one_of_each_type(batch)) == 1:
        if type(batch[0]) is str:
            return batch
        if pad is None:
            return _C.stack_batch(batch, "sample", None, get_worker_info() is not None)
    if pad is not None and isinstance(pad, Mapping):
        return _Collator(True, pad).field(batch, "sample", None)
    collator = _Collator(pad is not None, {})
    result = collator.field(batch, "sample", pad)
    if len(collator.padded_fields) > 1 and pad != 0:
        _refuse_shared_value(pad, collator.padded_fields)
    return result
