"""SciPy's sparse arrays and matrices."""

from __future__ import annotations

from typing import Any

import torch

from .. import _C, _sparse
from .. import _sparse_checks as checks
from . import Adapted

PROTOCOL = "scipy.sparse"
_LAYOUTS = {"csr": torch.sparse_csr, "csc": torch.sparse_csc, "bsr": torch.sparse_bsr}


def _copies(values: Any) -> bool:
    return _C.explain(values, device="cpu").action != "alias"


def _from_coo(matrix: Any, copied: bool) -> Adapted:
    coordinates = matrix.coords if hasattr(matrix, "coords") else (matrix.row, matrix.col)
    tensor = _sparse.sparse_coo_tensor(coordinates, matrix.data, matrix.shape, device="cpu")
    return Adapted(PROTOCOL, tensor, copied or _copies(matrix.data))


def _from_compressed(matrix: Any, copied: bool) -> Adapted:
    block = matrix.blocksize if matrix.format == "bsr" else (1, 1)
    grid = [length // side for length, side in zip(matrix.shape, block, strict=True)]
    lines, width = reversed(grid) if matrix.format == "csc" else grid
    narrow = matrix.indptr.itemsize == matrix.indices.itemsize == 4
    index_dtype = torch.int32 if narrow else torch.int64
    # SciPy may keep spare room behind the last entry.
    used = slice(int(matrix.indptr[-1]))
    data = matrix.data[used]
    starts = _C.as_tensor(matrix.indptr, index_dtype, "cpu").contiguous()
    indices = _C.as_tensor(matrix.indices[used], index_dtype, "cpu").contiguous()
    values = _C.as_tensor(data, device="cpu")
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
    return Adapted(PROTOCOL, tensor, copied or _copies(data) or not values.is_contiguous())


def adapt(matrix: Any, dtype: torch.dtype | None, skip_values: bool) -> Adapted:
    """COO, CSR, CSC and BSR keep their format. The rest become CSR, and 1-D arrays COO."""
    try:
        if matrix.format == "coo":
            return _from_coo(matrix, copied=False)
        if len(matrix.shape) != 2:
            return _from_coo(matrix.tocoo(copy=True), copied=True)
        if matrix.format in _LAYOUTS:
            return _from_compressed(matrix, copied=False)
        return _from_compressed(matrix.tocsr(), copied=True)
    except (TypeError, ValueError) as error:
        return Adapted(PROTOCOL, refusal=error)
