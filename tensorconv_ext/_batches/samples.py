"""What the samples of one field are, for collate(). No answer depends on their order.

`kinds` are the first sample of each type.
"""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NoReturn

import numpy as np
import torch

from .. import _C
from .._libraries import tensordict
from .containers import field_names, is_dataclass_instance
from .text import is_missing

Role = Literal["none", "text", "array", "tensordict", "mapping", "sequence", "record", "other"]

_SCALARS = (int, float, complex, np.number, np.bool_)
_ROLES: dict[type, Role] = {
    **dict.fromkeys((torch.Tensor, np.ndarray, int, float, bool), "array"),
    **{type(None): "none", str: "text", tuple: "sequence", list: "sequence"},
}


def _is_record(sample: object) -> bool:
    """Whether it is a dataclass that does not itself convert as a sequence or a number."""
    methods = [name for name in ("__len__", "__getitem__") if hasattr(sample, name)]
    is_number = hasattr(sample, "__float__") or hasattr(sample, "__index__")
    return is_dataclass_instance(sample) and len(methods) < 2 and not is_number


def _role_of(sample: object) -> Role:
    role = _ROLES.get(type(sample))
    if role == "array":
        return role
    if isinstance(sample, str | bytes):
        return "text"
    if _C.is_tensor_like(sample) or isinstance(sample, _SCALARS):
        return "array"
    if role is not None or type(sample) is dict:
        return role or "mapping"
    if isinstance(sample, os.PathLike):
        return "text"
    if tensordict.is_collection(sample):
        return "tensordict"
    if isinstance(sample, Mapping):
        return "mapping"
    if isinstance(sample, Sequence):
        return "sequence"
    return "record" if _is_record(sample) else "other"


def _refuse(samples: Sequence[Any], where: str, one: object, other: object) -> NoReturn:
    types = [type(sample) for sample in samples]
    first, second = sorted(types.index(type(sample)) for sample in (one, other))
    raise TypeError(
        f"{where} is a {types[first].__name__} in sample {first}, but a "
        f"{types[second].__name__} in sample {second}; give all samples one structure"
    )


def _names_of(sample: object, role: Role) -> object:
    return set(field_names(sample)) if role == "record" else getattr(sample, "_fields", None)


def common_role(samples: Sequence[Any], kinds: list[Any], where: str) -> Role:
    """What is no container or text is left to the conversion, which takes it or says why not."""
    if len(kinds) == 1:
        return _role_of(kinds[0])
    by_role = {_role_of(sample): sample for sample in kinds}
    if "text" in by_role:
        for sample in samples if "array" in by_role or "sequence" in by_role else ():
            is_data = _role_of(sample) == "array" or _C.list_depth(sample, True) > 0
            if is_data and not is_missing(sample):
                _refuse(samples, where, by_role["text"], sample)
        return "text"
    if "array" in by_role or "other" in by_role:
        return "array"
    role, *others = by_role
    if others:
        _refuse(samples, where, by_role[role], by_role[others[0]])
    named = [sample for sample in kinds if role != "mapping" and _names_of(sample, role)]
    for sample in named[1:]:
        if _names_of(sample, role) != _names_of(named[0], role):
            _refuse(samples, where, named[0], sample)
    return role


def are_array_lists(samples: Sequence[Any], with_arrays: bool) -> bool:
    """Whether one is a list of numbers, or of arrays if those count, or all lists are empty."""
    all_empty = True
    for sample in samples:
        depth = _C.list_depth(sample, with_arrays)
        if depth > 0:
            return True
        all_empty = all_empty and (depth == 0 or len(sample) == 0)
    return all_empty and any(isinstance(sample, list) for sample in samples)


def may_have_axes(sample: object) -> bool:
    """Other arrays tell only as they are read, which may be costly or possible only once."""
    if type(sample) is list:
        return True
    if isinstance(sample, (np.ndarray, torch.Tensor)):
        return sample.ndim > 0
    return not isinstance(sample, _SCALARS)


def check_keys(samples: Sequence[Any], kinds: list[Any], where: str) -> None:
    """Indexing finds a key that a later sample lacks, unless it adds it, as to a defaultdict."""
    is_plain = len(kinds) == 1 and type(kinds[0]) is dict
    may_add = not is_plain and any(hasattr(sample, "__missing__") for sample in kinds)
    if not may_add and sum(map(len, samples)) == len(samples) * len(kinds[0]):
        return
    keys = set(samples[0])
    for sample in samples:
        for key in keys.symmetric_difference(sample):
            raise missing_key(KeyError(key), f"{where}[{key!r}]")


def missing_key(error: KeyError, path: str) -> KeyError:
    add_note(error, f"not every sample of the batch has {path}")
    return error


def add_note(error: Exception, note: str) -> None:
    if hasattr(error, "add_note"):  # from Python 3.11 on
        error.add_note(note)
