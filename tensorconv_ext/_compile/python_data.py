"""Numbers, and nested sequences of numbers and arrays, in a traced graph."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .._registry import tables
from . import registered
from .checks import PLAIN_DTYPES, require, require_plain_cast

NUMBERS = (bool, int, float, complex)
ARRAYS = (torch.Tensor, np.ndarray, np.generic)
_PROTOCOLS = (
    *("__array__", "__array_interface__", "__array_struct__", "__cuda_array_interface__"),
    *("__dlpack__", "__arrow_c_array__", "__arrow_c_stream__", "__buffer__"),
)


def is_sequence(data: Any) -> bool:
    if type(data) in (list, tuple, range):
        return True
    return isinstance(data, (list, tuple)) and not any(hasattr(data, name) for name in _PROTOCOLS)


def _flatten(data: Any, hints: dict[str, Any], leaves: list[Any]) -> tuple[int, ...]:
    """Collects arrays, and rows of numbers, and returns the shape.

    The compiler takes milliseconds for each call that it traces, so a row is handled as a whole.
    """
    if tables.is_registered(data):
        data = registered.convert(data, hints)
    if isinstance(data, ARRAYS):
        # The result of a subclass is the subclass's to choose.
        require(
            not isinstance(data, torch.Tensor) or type(data) in (torch.Tensor, torch.nn.Parameter)
        )
        leaves.append(data)
        return tuple(data.shape)
    if type(data) in NUMBERS:
        leaves.append([data])
        return ()
    require(is_sequence(data))
    if len(data) == 0:
        return (0,)
    if isinstance(data, range) or set(map(type, data)) <= set(NUMBERS):
        leaves.append(data)
        return (len(data),)
    shapes = [_flatten(item, hints, leaves) for item in data]
    require(all(shape == shapes[0] for shape in shapes))
    return (len(shapes), *shapes[0])


def _natural_dtype(leaf: Any) -> torch.dtype:
    if isinstance(leaf, ARRAYS):
        return torch.as_tensor(leaf).dtype
    kinds = {int} if isinstance(leaf, range) else set(map(type, leaf))
    real = torch.get_default_dtype()
    if complex in kinds:
        require(real in (torch.float32, torch.float64))
        return torch.complex64 if real == torch.float32 else torch.complex128
    return real if float in kinds else torch.int64 if int in kinds else torch.bool


def _require_fit(row: Any, dtype: torch.dtype) -> None:
    """torch would wrap around, or fail in another way than the real function."""
    require(dtype in PLAIN_DTYPES)
    kinds = set(map(type, row))
    require(dtype.is_complex or complex not in kinds)
    low, high = -(2**63), 2**63 - 1
    if dtype == torch.float16:
        low, high = -65504, 65504
    elif not (dtype.is_floating_point or dtype.is_complex or dtype == torch.bool):
        low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
        # The upper bound of int64 is no float, and every comparison with NaN is false.
        require(float not in kinds or all(low <= number < high for number in row))
    if int in kinds:
        integers = row if len(kinds) == 1 else [number for number in row if type(number) is int]
        require(low <= min(integers) and max(integers) <= high)


def _from_row(row: Any, dtype: torch.dtype, device: Any) -> torch.Tensor:
    if not isinstance(row, range):
        _require_fit(row, dtype)
        return torch.as_tensor(torch.tensor(list(row), dtype=dtype, device="cpu"), device=device)
    _require_fit([row[0], row[-1]], dtype)
    # Larger integers would be rounded in another way, and a longer range may not fit in memory.
    require(max(abs(row[0]), abs(row[-1]), abs(row.step)) < 2**24)
    return (torch.arange(len(row), device=device) * row.step + row.start).to(dtype)


def _common_dtype(leaves: list[Any]) -> torch.dtype:
    dtypes = [_natural_dtype(leaf) for leaf in leaves]
    common = dtypes[0] if dtypes else torch.get_default_dtype()
    for dtype in set(dtypes):
        if dtype != common:
            require(dtype in PLAIN_DTYPES and common in PLAIN_DTYPES)
            common = torch.promote_types(common, dtype)
    return common


def _from_array(array: Any, dtype: torch.dtype, device: Any) -> torch.Tensor:
    if not isinstance(array, torch.Tensor):
        array = torch.as_tensor(array, device="cpu")
        require_plain_cast(array, dtype)
    require(not array.is_meta or (device is not None and torch.device(device).type == "meta"))
    return torch.as_tensor(array, dtype=dtype, device=device).reshape(-1)


def convert(data: Any, hints: dict[str, Any]) -> torch.Tensor:
    leaves: list[Any] = []
    shape = _flatten(data, hints, leaves)
    dtype, device = hints["dtype"], hints["device"]
    if dtype is None:
        dtype = _common_dtype(leaves)
    if device is None:
        devices = [leaf.device for leaf in leaves if isinstance(leaf, torch.Tensor)]
        devices = [other for other in devices if other.type != "cpu"]
        require(all(other == devices[0] for other in devices))
        device = devices[0] if devices else None
    if not leaves:
        return torch.empty(shape, dtype=dtype, device=device)
    parts = [
        (_from_array if isinstance(leaf, ARRAYS) else _from_row)(leaf, dtype, device)
        for leaf in leaves
    ]
    return torch.cat(parts).reshape(shape)
