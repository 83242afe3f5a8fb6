"""What torch.compile traces in place of the compiled functions.

These cover tensors, ndarrays and Python data. On anything else, and wherever the real function
would raise, they break the graph, and the real function runs.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
import torch._dynamo

from . import _C, _registry

_Function = TypeVar("_Function", bound=Callable[..., Any])
_NUMBERS = (bool, int, float, complex)
_ARRAYS = (torch.Tensor, np.ndarray, np.generic)


def _stands_for(real: Callable[..., Any]) -> Callable[[_Function], _Function]:
    def register(traced: _Function) -> _Function:
        torch.compiler.substitute_in_graph(real, skip_signature_check=True)(traced)
        return traced

    return register


def _require(condition: bool) -> None:
    if not condition:
        torch._dynamo.graph_break()


def _from_registered(value: Any, dtype: Any, device: Any, as_ref: bool) -> Any:
    device = None if device is None else torch.device(device)
    offered = {"dtype": dtype, "device": device, "stride": None, "requires_grad": None}
    offered["as_ref"] = as_ref
    for entry in _registry.CONVERSIONS.entries:
        if isinstance(value, entry.bases):
            result = entry.function(value, **{name: offered[name] for name in entry.keywords})
            if result is not NotImplemented:
                _require(isinstance(result, torch.Tensor))
                _require("as_ref" in entry.keywords or not as_ref)
                declared = _declared_shape(value)
                _require(declared is None or declared == result.shape)
                return result
    _require(False)


def _declared_shape(value: Any) -> torch.Size | None:
    for entry in _registry.SHAPES.entries:
        if (
            isinstance(value, entry.bases)
            and (shape := entry.function(value)) is not NotImplemented
        ):
            return torch.Size(shape)
    return None


def _flatten(data: Any, leaves: list[Any]) -> tuple[int, ...]:
    """Collects the numbers and arrays, and returns the shape."""
    if _registry.is_registered(data):
        data = _from_registered(data, None, None, as_ref=False)
    if not isinstance(data, (list, tuple, range)):
        _require(isinstance(data, _NUMBERS + _ARRAYS))
        leaves.append(data)
        return tuple(data.shape) if isinstance(data, _ARRAYS) else ()
    shapes = [_flatten(item, leaves) for item in data]
    _require(all(shape == shapes[0] for shape in shapes))
    return (len(shapes), *shapes[0]) if shapes else (0,)


def _check_fit(numbers: list[Any], dtype: torch.dtype) -> None:
    if dtype == torch.bool or dtype.is_complex:
        return
    limits = torch.finfo(dtype) if dtype.is_floating_point else torch.iinfo(dtype)
    for number in numbers:
        _require(not isinstance(number, complex))
        if isinstance(number, int) or not dtype.is_floating_point:
            _require(limits.min <= number <= limits.max)


def _from_python(data: Any, dtype: Any, device: Any) -> torch.Tensor:
    leaves: list[Any] = []
    shape = _flatten(data, leaves)
    numbers = [leaf for leaf in leaves if not isinstance(leaf, _ARRAYS)]
    if len(numbers) == len(leaves):
        flat = torch.tensor(numbers, dtype=dtype, device=device)
        _check_fit(numbers, flat.dtype)
        return flat.reshape(shape)

    arrays = [torch.as_tensor(leaf) for leaf in leaves]
    if dtype is None:
        dtype = arrays[0].dtype
        for array in arrays:
            dtype = torch.promote_types(dtype, array.dtype)
    if device is None:
        devices = [array.device for array in arrays if array.device.type != "cpu"]
        _require(all(other == devices[0] for other in devices))
        device = devices[0] if devices else arrays[0].device
    parts = [torch.as_tensor(leaf, dtype=dtype, device=device).reshape(-1) for leaf in leaves]
    _check_fit(numbers, parts[0].dtype)
    return torch.cat(parts).reshape(shape)


@_stands_for(_C.as_tensor)
def as_tensor(
    data: Any,
    dtype: Any = None,
    device: Any = None,
    *,
    copy: bool | None = None,
    strict: bool = False,
    sync: bool = True,
    protect_readonly: bool = True,
    stride: Any = None,
) -> torch.Tensor:
    _require(stride is None)
    if _registry.is_registered(data):
        _require(copy is not False)
        data = _from_registered(data, dtype, device, as_ref=False)
    if not isinstance(data, _ARRAYS):
        _require(not strict and copy is not False)
        return _from_python(data, dtype, device)
    own = data if isinstance(data, torch.Tensor) else torch.as_tensor(data, device="cpu")
    if device is None and own.device.type != "cpu":
        device = own.device
    result = torch.as_tensor(own, dtype=dtype, device=device)
    _require(copy is not False or (result.dtype == own.dtype and result.device == own.device))
    if isinstance(data, torch.Tensor):
        return result.clone() if copy else result
    if copy or result.dtype != own.dtype:
        return result.clone(memory_format=torch.contiguous_format)
    return result


@_stands_for(_C.asarray)
def asarray(
    obj: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> torch.Tensor:
    result = as_tensor(obj, dtype, device, copy=copy)
    _require(not requires_grad or result.requires_grad)
    return result.detach() if requires_grad is False else result


@_stands_for(_C.tensor)
def tensor(
    data: Any,
    *,
    dtype: Any = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    names: Any = None,
) -> torch.Tensor:
    _require(not requires_grad and not pin_memory and names is None)
    return as_tensor(data, dtype, device, copy=True).detach()


@_stands_for(_C.new_tensor)
def new_tensor(
    like: torch.Tensor, data: Any, *, dtype: Any = None, device: Any = None, **options: Any
) -> torch.Tensor:
    dtype, device = (
        like.dtype if dtype is None else dtype,
        like.device if device is None else device,
    )
    return tensor(data, dtype=dtype, device=device, **options)


@_stands_for(_C.index_tensor)
def index_tensor(data: Any, device: Any = None) -> torch.Tensor:
    result = as_tensor(data, None, device)
    is_mask = result.dtype in (torch.bool, torch.uint8)
    return result if is_mask else as_tensor(data, torch.int64, device)


@_stands_for(_C.stack)
def stack(
    items: Any, dim: int = 0, *, dtype: Any = None, device: Any = None, pin_memory: bool = False
) -> torch.Tensor:
    _require(not pin_memory and not isinstance(items, _NUMBERS))
    result = as_tensor(items, dtype, device, copy=None if isinstance(items, torch.Tensor) else True)
    if dim in (0, -result.ndim):
        return result
    return result.movedim(0, dim).clone(memory_format=torch.contiguous_format)


@_stands_for(_C.from_numpy)
def from_numpy(a: Any) -> torch.Tensor:
    _require(isinstance(a, np.ndarray))
    return torch.from_numpy(a)


@_stands_for(_C.to_numpy)
def to_numpy(t: torch.Tensor, *, force: bool = False) -> Any:
    _require(isinstance(t, torch.Tensor))
    _require(force or (t.device.type == "cpu" and not t.requires_grad))
    return t.numpy(force=force)


@_stands_for(_C.is_tensor_like)
def is_tensor_like(x: Any) -> bool:
    if _registry.is_registered(x):
        return True
    _require(x is None or isinstance(x, (*_ARRAYS, *_NUMBERS, list, tuple)))
    return isinstance(x, _ARRAYS)


@_stands_for(_C.shape_of)
def shape_of(x: Any) -> torch.Size:
    declared = _declared_shape(x)
    return as_tensor(x).shape if declared is None else declared


@_stands_for(_C.share_writable)
def share_writable(x: Any) -> tuple[torch.Tensor, int, None]:
    return _from_registered(x, None, None, as_ref=True), 0, None
