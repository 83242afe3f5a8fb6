"""The sparse constructors."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch

from .. import _C, _compat
from .._memory_errors import raises_memory_error
from . import checks

if TYPE_CHECKING:
    from .._C import _Device, _DType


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


def _coo(
    indices: object,
    entries: torch.Tensor,
    size: Any,
    is_coalesced: bool | None,
    trusted: bool = False,
) -> torch.Tensor:
    """The compiled module makes it from valid host parts. Python checks all others."""
    positions = _C.as_tensor(indices, torch.int64, entries.device)
    if (valid := _C.valid_coo(positions, entries, size, is_coalesced, trusted)) is not None:
        return valid
    if _dense("values", entries).ndim == 0:
        entries = entries.expand(1)
    lengths = None if size is None else _size(size)
    checks.check_coo_shapes(_dense("indices", positions), entries, lengths)
    if not trusted:
        checks.check_coo_indices(positions, lengths, bool(is_coalesced))
    elif lengths is None:
        checks.can_read(positions)  # torch reads the indices to find the size
    given: dict[str, Any] = {} if lengths is None else {"size": lengths}
    result = torch.sparse_coo_tensor(
        positions, entries, **given, device=entries.device, check_invariants=False
    )
    if is_coalesced is not None:
        _compat.set_coalesced(result, is_coalesced)
    return result


def _csr(
    starts: object, columns: object, entries: torch.Tensor, size: Any, trusted: bool = False
) -> torch.Tensor:
    where = entries.device
    crow = _C.as_tensor(starts, None if _C.is_tensor_like(starts) else torch.int64, where)
    col = _C.as_tensor(columns, None if _C.is_tensor_like(columns) else torch.int64, where)
    if (valid := _C.valid_compressed(crow, col, entries, size, False, trusted)) is not None:
        return valid
    _dense("values", entries)
    common = torch.int32 if crow.dtype == col.dtype == torch.int32 else torch.int64
    crow = _dense("crow_indices", crow).to(common).contiguous()
    col = _dense("col_indices", col).to(common).contiguous()
    lengths = None if size is None else _size(size)
    checks.check_csr_shapes(crow, col, entries, lengths)
    if not trusted:
        checks.check_csr_indices(crow, col, lengths)
    elif lengths is None:
        checks.can_read(col)  # torch reads the indices to find the size
    given: dict[str, Any] = {} if lengths is None else {"size": lengths}
    return torch.sparse_csr_tensor(
        crow, col, entries.contiguous(), **given, device=where, check_invariants=False
    )


def _finish(result: torch.Tensor, requires_grad: bool, pin_memory: bool) -> torch.Tensor:
    if pin_memory and result.is_cpu:
        result = result.pin_memory()
    if requires_grad and not (result.is_floating_point() or result.is_complex()):
        raise TypeError(
            f"requires_grad=True, but {result.dtype} has no gradients; pass a floating point or "
            "complex dtype"
        )
    return result.requires_grad_() if requires_grad else result


@raises_memory_error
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
    """Build a COO tensor from any array-likes, or an empty one from a size alone.

    Args:
        indices: The positions, of shape (sparse axes, entries).
        values: The entries, of shape (entries, *dense axes).
        size: The shape of the tensor. By default the least that holds the indices.
        dtype, device: Those of the values. The indices follow their device.
        pin_memory: Whether a host result is page-locked.
        requires_grad: Whether autograd records what is done with the result.
        check_invariants: False trusts the indices. On a device the check waits for its work.
        is_coalesced: Whether the positions are sorted and distinct.

    Raises:
        TypeError: A part cannot be converted, or is not dense.
        ValueError: The shapes disagree, or an index is invalid. The message names it.

    Example:
        >>> tc.sparse_coo_tensor([[0, 2]], [5, 7]).to_dense().tolist()
        [5, 0, 7]
    """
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
    else:
        entries = _C.as_tensor(values, dtype, device)
        result = _coo(indices, entries, size, is_coalesced, check_invariants is False)
    return _finish(result, requires_grad, pin_memory)


@raises_memory_error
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
    """Build a CSR tensor from any array-likes. Indices stay int32 if both are.

    Args:
        crow_indices: Where each row's entries start, and where the last ones end.
        col_indices: The column of each entry, rising within a row.
        values: The entries.
        size: The shape of the tensor. By default the least that holds the indices.
        dtype, device: Those of the values. The indices follow their device.
        pin_memory: Whether a host result is page-locked.
        requires_grad: Whether autograd records what is done with the result.
        check_invariants: False trusts the indices. On a device the check waits for its work.

    Raises:
        TypeError: A part cannot be converted, or is not dense.
        ValueError: The shapes disagree, or an index is invalid. The message names it.

    Example:
        >>> tc.sparse_csr_tensor([0, 1, 2], [1, 0], [5, 7]).to_dense().tolist()
        [[0, 5], [7, 0]]
    """
    entries = _C.as_tensor(values, dtype, device)
    result = _csr(crow_indices, col_indices, entries, size, check_invariants is False)
    return _finish(result, requires_grad, pin_memory)


@raises_memory_error
def validate_sparse_coo_args(
    indices: object, values: object, size: Iterable[int], is_coalesced: bool | None = None
) -> None:
    """Raise unless these make a valid COO tensor.

    Args:
        indices: The positions, of shape (sparse axes, entries).
        values: The entries, of shape (entries, *dense axes).
        size: The shape of the tensor.
        is_coalesced: Whether the positions are sorted and distinct.

    Raises:
        TypeError: A part cannot be converted, or is not dense.
        ValueError: The shapes disagree, or an index is invalid. The message names it.

    Example:
        >>> tc.validate_sparse_coo_args([[0, 3]], [5, 7], (3,))
        Traceback (most recent call last):
        ValueError: indices[0, 1] is 3, outside the size (3,)
    """
    _coo(indices, _C.as_tensor(values), _size(size), is_coalesced)


@raises_memory_error
def validate_sparse_csr_args(
    crow_indices: object, col_indices: object, values: object, size: Iterable[int]
) -> None:
    """Raise unless these make a valid CSR tensor.

    Args:
        crow_indices: Where each row's entries start, and where the last ones end.
        col_indices: The column of each entry, rising within a row.
        values: The entries.
        size: The shape of the tensor.

    Raises:
        TypeError: A part cannot be converted, or is not dense.
        ValueError: The shapes disagree, or an index is invalid. The message names it.

    Example:
        >>> tc.validate_sparse_csr_args([0, 1], [2], [5], (1, 2))
        Traceback (most recent call last):
        ValueError: col_indices[0] is 2, outside the 2 columns
    """
    _csr(crow_indices, col_indices, _C.as_tensor(values), _size(size))
