"""collate(), a `collate_fn` for DataLoader."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import get_worker_info

from .. import _C, _compat
from .._containers.rebuild import (
    dataclass_like,
    mapping_like,
    sequence_like,
    with_attributes_of_all,
)
from .._libraries import tensordict, transformers
from .containers import field_names, open_for_tensors
from .decimals import may_hold_decimals, refuse_rounding
from .samples import (
    Role,
    are_array_lists,
    check_keys,
    common_role,
    may_have_axes,
    missing_key,
)
from .text import are_text_rows

_SURE_ARRAYS = frozenset({torch.Tensor, int, float, bool})
_SURE_ARRAYS_WITHOUT_PAD = _SURE_ARRAYS | {np.ndarray}  # with it, arrays of text are left alone
_DOUBLES = (torch.float64, torch.complex128)
_WORTH_COUNTING = 1024  # containers


def allocate_shared(shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """A worker hands such a tensor over without a copy."""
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
    """Only a tokenizer's names tell what a field is for. A guess for another could be harmful."""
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
    """In its methods, `where` is the field's path, and `value` its pad value or None.

    `kinds` are the field's first sample of each type.
    """

    def __init__(self, pads: bool, values: Mapping[Any, Any]) -> None:
        self.pads = pads
        self.values = values  # by field name
        self.shared = get_worker_info() is not None
        self.open_containers: list[tuple[object, str]] = []
        self.containers_entered = 0
        self.name: Any = None  # of the field at hand
        self.positions = 0  # the length of the outermost tuple around that field
        self.padded_fields: list[tuple[str, Any]] = []  # the paths and names of those with gaps

    def field(self, samples: Sequence[Any], where: str, value: Any, name: Any = None) -> Any:
        """`value` is that of the container around the field."""
        self.name, value = name, self.values.get(name, value)
        kinds = _C.one_of_each_type(samples)
        only = type(kinds[0]) if len(kinds) == 1 else None
        if only is str:
            return samples
        if only in (_SURE_ARRAYS if self.pads else _SURE_ARRAYS_WITHOUT_PAD) or (
            only is list and self.pads and _C.list_depth(kinds[0], False) > 0
        ):
            return self.arrays(samples, kinds, where, value)
        if only is tuple:
            return self.container(samples, kinds, "sequence", where, value)
        # Tuples are a structure, unless a list or an array stands beside them.
        has_rows = self.pads and only is not dict and not all(isinstance(k, tuple) for k in kinds)
        if has_rows and are_text_rows(samples):
            return samples
        role = common_role(samples, kinds, where)
        if role in ("text", "none"):
            return samples
        # A dict of values cannot name the sample itself, so it means the items of that list.
        with_arrays = bool(self.open_containers) or not self.values
        if role in ("array", "other") or (
            role == "sequence" and has_rows and are_array_lists(samples, with_arrays)
        ):
            return self.arrays(samples, kinds, where, value)
        return self.container(samples, kinds, role, where, value)

    def container(
        self, samples: Sequence[Any], kinds: list[Any], role: Role, where: str, value: Any
    ) -> Any:
        first = kinds[0]
        self.enter(first, where)
        result: Any
        if role == "mapping":
            result = self.by_key(samples, kinds, where, value)
            is_plain = type(first) is dict
            if (len(kinds) > 1 or not is_plain) and any(map(transformers.is_encoding, kinds)):
                result = transformers.from_fields(samples, result)
            elif not is_plain:
                result = with_attributes_of_all(mapping_like(first, result), samples)
        elif role == "sequence":
            result = self.by_position(samples, where, value)
        elif role == "tensordict":
            result = self.tensordicts(samples, where, value)
        else:
            result = self.by_attribute(samples, where, value)
        self.open_containers.pop()
        return result

    def enter(self, container: object, where: str) -> None:
        for outer, path in self.open_containers:
            if outer is container:
                raise ValueError(f"the sample holds itself: {where} is {path}; leave that item out")
        if len(self.open_containers) == _C.max_depth:
            raise ValueError(
                f"the sample is nested more than {_C.max_depth} levels deep, below "
                f"{self.open_containers[1][1]}; flatten that part, or leave it out"
            )
        self.open_containers.append((container, where))
        self.containers_entered += 1
        if self.containers_entered == _WORTH_COUNTING:
            _C.check_tree_fits(self.open_containers[0][0], open_for_tensors, self.pads)

    def by_key(
        self, samples: Sequence[Any], kinds: list[Any], where: str, value: Any
    ) -> dict[Any, Any]:
        check_keys(samples, kinds, where)
        fields, outer = {}, self.name
        for key in samples[0]:
            path = f"{where}[{key!r}]"
            try:
                column = [sample[key] for sample in samples]
            except KeyError as error:
                raise missing_key(error, path) from None
            if self.positions and isinstance(key, int) and 0 <= key < self.positions:
                # In `pad`, that number means a position of the tuple.
                fields[key] = self.field(column, path, value, outer)
            else:
                fields[key] = self.field(column, path, value, key)
        return fields

    def by_position(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        first = samples[0]
        lengths = set(map(len, samples))
        if len(lengths) > 1:
            raise ValueError(
                f"ragged input: {where} has the lengths {sorted(lengths)} in one batch; pad= pads "
                "arrays, and lists of numbers or of arrays, and nothing else"
            )
        names = getattr(first, "_fields", None) if isinstance(first, tuple) else None
        outer, around = self.name, self.positions
        self.positions = around or len(first)
        columns = []
        for index, column in enumerate(zip(*samples, strict=True)):
            if names:
                own = self.values.get(index) if value is None and not around else value
                columns.append(self.field(column, f"{where}.{names[index]}", own, names[index]))
            else:
                name = outer if around else index
                columns.append(self.field(column, f"{where}[{index}]", value, name))
        self.positions = around
        # As in default_collate, a plain tuple becomes a list.
        plain = type(first) is list or (isinstance(first, tuple) and names is None)
        return columns if plain else sequence_like(first, columns)

    def by_attribute(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        fields = {}
        for name in field_names(samples[0]):
            column = [getattr(sample, name) for sample in samples]
            fields[name] = self.field(column, f"{where}.{name}", value, name)
        return with_attributes_of_all(dataclass_like(samples[0], fields), samples)

    def tensordicts(self, samples: Sequence[Any], where: str, value: Any) -> Any:
        """The library stacks them, since it knows their batch size, names and other entries."""
        if not self.pads or tensordict.is_text(samples[0]):
            return tensordict.stack(samples)
        entries = [dict(sample.items()) for sample in samples]
        return tensordict.from_padded(samples, self.by_key(entries, entries[:1], where, value))

    def arrays(
        self, samples: Sequence[Any], kinds: list[Any], where: str, value: Any
    ) -> torch.Tensor:
        if self.pads and any(map(may_have_axes, kinds)):
            result = self.padded(samples, kinds, where, value)
        else:
            result = self.stacked(samples, kinds, where)
        may_be_decimal = len(kinds) > 1 or type(kinds[0]) not in _SURE_ARRAYS_WITHOUT_PAD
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
        model = _subclass_among(samples)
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
        batch: The samples. Dicts, tuples, named tuples, lists, dataclasses and TensorDicts keep
            their structure. Fields of strings, paths or None are left alone.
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
    if type(batch) is not list and tensordict.is_collection(batch):
        return batch  # a DataLoader reads a whole batch of one at once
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
