"""The sparse constructors."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from . import _C
from . import _sparse_checks as checks

if TYPE_CHECKING:
    from ._C import _Device, _DType


def _size(size: Any) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, size))
    except TypeError:
        raise TypeError(f"size is {size!r}, but it must be a sequence of integers") from None
    checks.check_size(lengths)
    return lengths


def _dense(name: str, tensor: torch.Tensor) -> torch.Tensor:
    if tensor.layout != torch.strided:
        raise TypeError(f"{name} must be dense, but has the layout {tensor.layout}")
    return tensor


def _coo_parts(
    indices: object, values: object, size: Any, dtype: _DType | None, device: _Device | None
) -> tuple[torch.Tensor, torch.Tensor, tuple[int, ...] | None]:
    entries = _dense("values", _C.as_tensor(values, dtype, device))
    if entries.ndim == 0:
        entries = entries.expand(1)
    positions = _dense("indices", _C.as_tensor(indices, torch.int64, entries.device))
    lengths = None if size is None else _size(size)
    checks.check_coo_shapes(positions, entries, lengths)
    return positions, entries, lengths


def _csr_parts(
    crow_indices: object,
    col_indices: object,
    values: object,
    size: Any,
    dtype: _DType | None,
    device: _Device | None,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, tuple[int, ...] | None]:
    entries = _dense("values", _C.as_tensor(values, dtype, device))
    crow, col = (
        _C.as_tensor(data, None if _C.is_tensor_like(data) else torch.int64, entries.device)
        for data in (crow_indices, col_indices)
    )
    common = torch.int32 if crow.dtype == col.dtype == torch.int32 else torch.int64
    crow = _dense("crow_indices", crow).to(common).contiguous()
    col = _dense("col_indices", col).to(common).contiguous()
    lengths = None if size is None else _size(size)
    checks.check_csr_shapes(crow, col, entries, lengths)
    return crow, col, entries, lengths


def _finish(result: torch.Tensor, requires_grad: bool, pin_memory: bool) -> torch.Tensor:
    if pin_memory and result.is_cpu:
        result = result.pin_memory()
    if requires_grad and not (result.is_floating_point() or result.is_complex()):
        raise TypeError(
            f"requires_grad=True, but {result.dtype} has no gradients; pass a floating point or "
            "complex dtype"
        )
    return result.requires_grad_() if requires_grad else result


def sparse_coo_tensor(
    indices: object = None,
    values: object = None,
    size: Iterable[int] | None = None,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = True,
    is_coalesced: bool | None = None,
) -> torch.Tensor:
    """Build a COO tensor from any array-likes, or an empty one from a size alone."""
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError("sparse_coo_tensor() takes indices and values, or a size alone")
        like = _C.as_tensor((), dtype, device)
        result = torch.empty(
            _size(indices if size is None else size),
            dtype=like.dtype,
            device=like.device,
            layout=torch.sparse_coo,
        )
        return _finish(result, requires_grad, pin_memory)

    positions, entries, lengths = _coo_parts(indices, values, size, dtype, device)
    if check_invariants is not False:
        checks.check_coo_indices(positions, lengths, bool(is_coalesced))
    given: dict[str, Any] = {} if lengths is None else {"size": lengths}
    result = torch.sparse_coo_tensor(
        positions, entries, **given, device=entries.device, check_invariants=False
    )
    if is_coalesced is not None:
        result._coalesced_(is_coalesced)
    return _finish(result, requires_grad, pin_memory)


def sparse_csr_tensor(
    crow_indices: object,
    col_indices: object,
    values: object,
    size: Iterable[int] | None = None,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    pin_memory: bool = False,
    requires_grad: bool = False,
    check_invariants: bool | None = True,
) -> torch.Tensor:
    """Build a CSR tensor from any array-likes."""
    crow, col, entries, lengths = _csr_parts(crow_indices, col_indices, values, size, dtype, device)
    if check_invariants is not False:
        checks.check_csr_indices(crow, col, lengths)
    given: dict[str, Any] = {} if lengths is None else {"size": lengths}
    result = torch.sparse_csr_tensor(
        crow, col, entries.contiguous(), **given, device=entries.device, check_invariants=False
    )
    return _finish(result, requires_grad, pin_memory)


def validate_sparse_coo_args(
    indices: object, values: object, size: Iterable[int], is_coalesced: bool | None = None
) -> None:
    """Raise ValueError unless these make a valid COO tensor."""
    positions, _, lengths = _coo_parts(indices, values, _size(size), None, None)
    checks.check_coo_indices(positions, lengths, bool(is_coalesced))


def validate_sparse_csr_args(
    crow_indices: object, col_indices: object, values: object, size: Iterable[int]
) -> None:
    """Raise ValueError unless these make a valid CSR tensor."""
    crow, col, _, lengths = _csr_parts(crow_indices, col_indices, values, _size(size), None, None)
    checks.check_csr_indices(crow, col, lengths)
