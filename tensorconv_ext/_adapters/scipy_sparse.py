"""SciPy's sparse arrays and matrices."""

from __future__ import annotations

from typing import Any

import torch

from .. import _C
from .._sparse import checks, constructors
from .records import Adapted, Library

PROTOCOL = "scipy.sparse"
_CPU = torch.device("cpu")
_LAYOUTS = {"csr": torch.sparse_csr, "csc": torch.sparse_csc, "bsr": torch.sparse_bsr}


def _values(data: Any) -> tuple[torch.Tensor, bool]:
    """Also whether they had to be copied."""
    try:
        return _C.as_tensor(data, None, _CPU, copy=False), False
    except ValueError:
        return _C.as_tensor(data, None, _CPU), True


def _from_coo(matrix: Any, copied: bool, dtype: torch.dtype | None = None) -> Adapted:
    coordinates = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
    values, own = _values(matrix.data)
    tensor = constructors.sparse_coo_tensor(coordinates, values, matrix.shape, device=_CPU)
    if checks.cast_needs_sums(tensor, dtype):
        return Adapted(PROTOCOL, tensor.coalesce())
    return Adapted(PROTOCOL, tensor, copied or own)


def _from_compressed(matrix: Any, copied: bool) -> Adapted:
    values, own = _values(matrix.data)
    starts, indices = (
        _C.as_tensor(matrix.indptr, None, _CPU),
        _C.as_tensor(matrix.indices, None, _CPU),
    )
    tensor = _C.valid_compressed(starts, indices, values, matrix.shape, matrix.format == "csc")
    if tensor is None:
        return _from_any_compressed(matrix, copied)
    return Adapted(PROTOCOL, tensor, copied or own)


def _from_any_compressed(matrix: Any, copied: bool) -> Adapted:
    block = matrix.blocksize if matrix.format == "bsr" else (1, 1)
    grid = [length // side for length, side in zip(matrix.shape, block, strict=True)]
    lines, width = reversed(grid) if matrix.format == "csc" else grid
    narrow = matrix.indptr.itemsize == matrix.indices.itemsize == 4
    index_dtype = torch.int32 if narrow else torch.int64
    # SciPy may keep spare room behind the last entry.
    used = slice(int(matrix.indptr[-1]))
    starts = _C.as_tensor(matrix.indptr, index_dtype, "cpu").contiguous()
    indices = _C.as_tensor(matrix.indices[used], index_dtype, "cpu").contiguous()
    values, own = _values(matrix.data[used])
    checks.check_csr_shapes(starts, indices, values, (lines, width, *values.shape[1:]))
    checks.check_csr_bounds(starts, indices, width)
    # SciPy's own flags for this go stale when its arrays are written to.
    if checks.out_of_order(starts, indices).any():
        tidy = matrix.copy()
        tidy.has_sorted_indices = tidy.has_canonical_format = False
        tidy.sum_duplicates()
        return _from_compressed(tidy, copied=True)
    tensor = torch.sparse_compressed_tensor(
        starts,
        indices,
        values.contiguous(),
        matrix.shape,
        layout=_LAYOUTS[matrix.format],
        device="cpu",
        check_invariants=False,
    )
    return Adapted(PROTOCOL, tensor, copied or own or not values.is_contiguous())


def adapt(matrix: Any, dtype: torch.dtype | None) -> Adapted:
    """COO, CSR, CSC and BSR keep their format. The rest become CSR, and 1-D arrays COO."""
    try:
        if matrix.format == "coo":
            return _from_coo(matrix, False, dtype)
        if len(matrix.shape) != 2:
            return _from_coo(matrix.tocoo(copy=True), copied=True)
        if matrix.format in _LAYOUTS:
            return _from_compressed(matrix, copied=False)
        return _from_compressed(matrix.tocsr(), copied=True)
    except (TypeError, ValueError) as error:
        return Adapted(PROTOCOL, refusal=error)


LIBRARY = Library(adapt)
