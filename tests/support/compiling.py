"""Compares a program under torch.compile with its plain run."""

import numpy as np
import torch

from support.registering import Box


def arrays_in(data):
    if isinstance(data, list | tuple):
        return [array for item in data for array in arrays_in(item)]
    if isinstance(data, dict):
        return arrays_in(list(data.values()))
    if isinstance(data, Box):
        return arrays_in(data.value)
    return [data] if isinstance(data, np.ndarray | torch.Tensor) else []


def describe(value):
    if isinstance(value, torch.Tensor):
        values = None if value.is_meta else repr(value.tolist())
        facts = value.dtype, value.shape, value.device, value.requires_grad, value.is_contiguous()
        return type(value), values, *facts
    if isinstance(value, np.ndarray):
        return repr(value.tolist()), value.dtype, value.shape, value.flags.writeable
    if isinstance(value, list | tuple):
        return type(value), [describe(item) for item in value]
    if isinstance(value, dict):
        return type(value), {key: describe(item) for key, item in value.items()}
    return value


def outcome(program, data):
    """What it returns or raises, and what the data holds after the result has been overwritten."""
    try:
        result = program(data)
        seen = describe(result)
    except Exception as error:
        result, seen = None, (type(error), str(error))
    for array in arrays_in(result):
        if isinstance(array, torch.Tensor):
            array.detach().zero_()
        elif array.flags.writeable:
            array.fill(0)
    return seen, [describe(array) for array in arrays_in(data)]


def assert_compiled_equals_eager(program, *makers):
    """One compiled program gets the data of each maker in turn, so its guards are tested too."""
    torch.compiler.reset()
    compiled = torch.compile(program, backend="eager")
    for make in makers:
        assert outcome(compiled, make()) == outcome(program, make())
