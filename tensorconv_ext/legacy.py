"""torch's legacy constructors, `torch.Tensor(...)` and `tensor.new(...)`."""

from __future__ import annotations

import numbers
from typing import TYPE_CHECKING, Any

import torch

from . import _C, _compat
from ._sparse.checks import check_size
from ._sparse.constructors import sparse_coo_tensor

if TYPE_CHECKING:
    from ._C import _Device

__all__ = ["Tensor", "new"]


def _sizes(args: tuple[Any, ...]) -> tuple[int, ...] | None:
    """None unless the arguments are sizes. A list or a plain tuple is data."""
    if len(args) == 1 and isinstance(args[0], torch.Size):
        args = tuple(args[0])
    elif len(args) == 1 and isinstance(args[0], list):
        return None
    elif {*map(type, args)} == {int} and min(args) >= 0:
        return args
    elif not args:
        args = (0,)
    elif not all(isinstance(n, numbers.Integral) and not isinstance(n, bool) for n in args):
        return None
    sizes = tuple(map(int, args))
    check_size(sizes)
    return sizes


def _target(like: torch.Tensor, device: _Device | None) -> torch.device:
    chosen = like.device if device is None else torch.device(device)
    if chosen.type != like.device.type:
        raise ValueError(
            f"a legacy constructor of {like.device.type} tensors cannot make one on {chosen}; "
            "use tensor()"
        )
    return chosen


def _check_kind(what: str, dtype: torch.dtype, device: torch.device, like: torch.Tensor) -> None:
    if dtype != like.dtype or device.type != like.device.type:
        raise TypeError(
            f"expected a {what} of {like.dtype} on {like.device.type}, but got one of {dtype} on "
            f"{device.type}; use as_tensor() to convert it"
        )


def _alias(tensor: torch.Tensor, device: _Device | None) -> torch.Tensor:
    if device is not None:
        raise TypeError("a legacy constructor takes no device with a tensor; use as_tensor()")
    aliased: torch.Tensor = torch.ops.aten.alias(tensor)
    return aliased


def _dense(like: torch.Tensor, args: tuple[Any, ...], device: _Device | None) -> torch.Tensor:
    target = _target(like, device)
    if (sizes := _sizes(args)) is not None:
        try:
            return torch.empty(sizes, dtype=like.dtype, device=target)
        except RuntimeError as error:
            _C.raise_if_out_of_memory(error)
            raise
    if len(args) > 1:
        raise TypeError("a legacy constructor takes integer sizes or one argument with the data")
    data = args[0]
    if isinstance(data, torch.Tensor):
        if data.layout != torch.strided:
            raise TypeError(f"expected a dense tensor, but got {data.layout}; call to_dense()")
        _check_kind("tensor", data.dtype, data.device, like)
        return _alias(data, device)
    if isinstance(data, torch.TypedStorage | torch.UntypedStorage):
        dtype = data.dtype if isinstance(data, torch.TypedStorage) else like.dtype
        shared = _C.as_tensor(data, dtype, _compat.untyped(data).device)
        _check_kind("storage", dtype, shared.device, like)
        return shared
    if isinstance(data, numbers.Number):
        raise TypeError(
            f"a legacy constructor takes sizes or a sequence, not the {type(data).__name__} "
            f"{data}; use tensor() for a scalar"
        )
    return _C.as_tensor(data, like.dtype, target).detach()


def _coo(like: torch.Tensor, args: tuple[Any, ...], device: _Device | None) -> torch.Tensor:
    target = _target(like, device)
    if (sizes := _sizes(args)) is not None:
        return sparse_coo_tensor(size=sizes, dtype=like.dtype, device=target)
    if len(args) not in (2, 3) or not all(isinstance(part, torch.Tensor) for part in args[:2]):
        raise TypeError(
            "new() of a sparse tensor takes sizes, or the tensors indices and values and perhaps a "
            "size; use sparse_coo_tensor() for other data"
        )
    if args[0].dtype != torch.int64:
        raise TypeError(f"indices must be torch.int64, not {args[0].dtype}")
    return sparse_coo_tensor(*args, device=args[1].device if device is None else target)


def _spelled_out(args: tuple[Any, ...], size: Any, data: Any) -> tuple[Any, ...]:
    if size is None and data is None:
        return args
    return (*args, *([] if data is None else [data]), *([] if size is None else [torch.Size(size)]))


def new(
    like: torch.Tensor,
    *args: Any,
    device: _Device | None = None,
    size: Any = None,
    data: Any = None,
) -> torch.Tensor:
    """`like.new(...)`: a tensor with the dtype, device and layout of `like`.

    Args:
        like: A dense or COO tensor.
        *args: Nothing, sizes, data, a storage or a tensor to alias. For COO: sizes, or indices,
            values and perhaps a size.
        device: Another device of the same type.
        size, data: The sizes or the data, by name.

    Raises:
        TypeError: The arguments fit no form, or a tensor or storage has another dtype or device.
        ValueError: A size is negative, the data is ragged, or the device is of another type.

    Example:
        >>> tc.legacy.new(torch.ones(1), [1, 2])
        tensor([1., 2.])
    """
    if not isinstance(like, torch.Tensor):
        raise TypeError(f"like must be a tensor, not {type(like).__name__}")
    if like.layout not in (torch.strided, torch.sparse_coo):
        raise TypeError(f"{like.layout} has no legacy constructor; use sparse_csr_tensor()")
    return (_coo if like.is_sparse else _dense)(like, _spelled_out(args, size, data), device)


def Tensor(  # noqa: N802
    *args: Any, device: _Device | None = None, size: Any = None, data: Any = None
) -> torch.Tensor:
    """`torch.Tensor(...)`: as new() on the default tensor type, but it aliases any tensor.

    Args:
        *args: Nothing, sizes, data, a storage or a tensor to alias.
        device: Another device of the same type.
        size, data: The sizes or the data, by name.

    Raises:
        TypeError: The arguments fit no form, or a tensor or storage has another dtype or device.
        ValueError: A size is negative, the data is ragged, or the device is of another type.

    Example:
        >>> tc.legacy.Tensor(2, 3).shape, tc.legacy.Tensor([2, 3])
        (torch.Size([2, 3]), tensor([2., 3.]))
    """
    args = _spelled_out(args, size, data)
    if len(args) == 1 and isinstance(args[0], torch.Tensor):
        return _alias(args[0], device)
    if device is None and {*map(type, args)} == {int} and min(args) >= 0:
        try:
            return torch.Tensor(*args)
        except RuntimeError as error:
            _C.raise_if_out_of_memory(error)
            raise
    return _dense(torch.Tensor(), args, device)
