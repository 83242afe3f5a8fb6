"""Which arguments a call of one of torch's functions writes to, by the operators' schemas."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Iterator
from typing import Any

import torch

from .. import _compat

# These are plain tuples, so that torch.compile can take them as constants. A position is -1 for an
# argument that has only a name.
Flag = tuple[int, str, bool]  # the argument that turns a write on: position, name and default
Write = tuple[int, str, bool, Flag]  # position, name, whether it is a list of tensors, flag
_ALWAYS: Flag = (-1, "", True)

ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
IN_PLACE_OPERATORS = ("__setitem__", *(f"__i{name}__" for name in ARITHMETIC))
# What torch's Python functions call the argument that the schemas call `self`.
_SELF = ("self", "input", "tensor", "x", "x1", "a")

# These operators update running statistics, and their schemas do not say so.
_UPDATE_STATISTICS = {
    f"aten::{name}"
    for name in """batch_norm instance_norm native_batch_norm cudnn_batch_norm miopen_batch_norm
    _batch_norm_impl_index batch_norm_update_stats batch_norm_gather_stats
    batch_norm_gather_stats_with_counts""".split()
}
_STATISTICS = ("running_mean", "running_var")
_TRAINING = ("training", "use_input_stats")

# Functions in Python have no schema. For each: its flag, and the arguments written if that is set.
_OF_PYTHON_FUNCTIONS = {
    "batch_norm": ("training", _STATISTICS),
    "instance_norm": ("use_input_stats", _STATISTICS),
    "embedding": ("max_norm", ("weight",)),
    "embedding_bag": ("max_norm", ("weight",)),
}


def _is_set(flag: object) -> bool:
    return flag is not None and flag is not False


def _tensor_or_list(position: int, names: tuple[str, ...], flag: Flag = _ALWAYS) -> list[Write]:
    return [(position, name, is_list, flag) for name in names for is_list in (False, True)]


def _by_convention(name: str) -> list[Write]:
    is_operator = name in IN_PLACE_OPERATORS or name == "__idiv__"  # torch's name for `/=`
    in_place = is_operator or (name.endswith("_") and not name.endswith("__"))
    return _tensor_or_list(-1, ("out",)) + (_tensor_or_list(0, _SELF) if in_place else [])


def _in_schema(schema: torch.FunctionSchema) -> Iterator[Write]:
    arguments = [(-1 if a.kwarg_only else i, a) for i, a in enumerate(schema.arguments)]
    flags = [(position, a.name, True) for position, a in arguments if a.name in _TRAINING]
    for position, argument in arguments:
        if argument.alias_info is not None and argument.alias_info.is_write:
            for name in _SELF if argument.name == "self" else (argument.name,):
                yield position, name, "List[" in str(argument.type), _ALWAYS
        elif schema.name in _UPDATE_STATISTICS and argument.name in _STATISTICS:
            yield position, argument.name, False, flags[0] if flags else _ALWAYS


@functools.lru_cache(maxsize=4096)
def _of_operator(operator: object, overloads: int) -> tuple[Write, ...]:
    """A library can add an overload at any time, so their number is part of the cache's key."""
    writes = (write for schema in _compat.schemas_of(operator) for write in _in_schema(schema))
    return tuple(dict.fromkeys(writes))


@functools.lru_cache(maxsize=4096)
def _of_built_in(name: str) -> tuple[Write, ...]:
    declared = _of_operator(_compat.aten_operator(name), 0)
    return tuple(dict.fromkeys([*declared, *_by_convention(name)]))


@functools.lru_cache(maxsize=256)
def _of_python_function(func: types.FunctionType) -> tuple[Write, ...]:
    parameters = inspect.signature(func).parameters
    positions = {
        p: -1 if v.kind is v.KEYWORD_ONLY else i for i, (p, v) in enumerate(parameters.items())
    }
    first = tuple(parameters)[:1]
    writes = _by_convention(func.__name__)
    switch, targets = _OF_PYTHON_FUNCTIONS.get(func.__name__, ("inplace", first))
    if switch in parameters:
        flag = positions[switch], switch, _is_set(parameters[switch].default)
        for target in filter(positions.__contains__, targets):
            writes += _tensor_or_list(positions[target], (target,), flag)
    return tuple(writes)


def possible_writes(func: object) -> tuple[Write, ...]:
    """Where overloads disagree the argument counts as written, since that can lose nothing."""
    if overloads := _compat.count_overloads(func):
        return _of_operator(func, overloads)
    if isinstance(func, types.FunctionType):
        return _of_python_function(func)
    return _of_built_in(getattr(func, "__name__", ""))


def by_method(name: str) -> bool:
    """Whether the tensor's method of that name writes to the tensor."""
    return any(position == 0 and not is_list for position, _, is_list, _ in _of_built_in(name))


def written(func: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[int | str]:
    """The positions and the names of the arguments that the call writes to."""
    found: list[int | str] = []
    for position, name, is_list, (flag_position, flag, default) in possible_writes(func):
        if 0 <= position < len(args):
            key: int | str = position
            value = args[position]
        elif name in kwargs:
            key, value = name, kwargs[name]
        else:
            continue
        setting = (
            args[flag_position] if 0 <= flag_position < len(args) else kwargs.get(flag, default)
        )
        # One name may stand for an operator on tensors and for one on lists, as `sort` does.
        if _is_set(setting) and isinstance(value, (list, tuple)) == is_list:
            found.append(key)
    return found
