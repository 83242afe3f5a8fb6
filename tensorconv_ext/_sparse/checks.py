"""The invariants of sparse tensors. torch's kernels read and write out of bounds without them."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .._C import refuse_under_capture
from .._compat import is_fake


def can_read(tensor: torch.Tensor) -> bool:
    """False for a tensor without values. Raises under a graph capture, which a read would end."""
    if tensor.is_meta or is_fake(tensor):
        return False
    refuse_under_capture(
        tensor, "reading sparse indices", "give the size, and pass check_invariants=False"
    )
    return True


def _refuse_where(faulty: torch.Tensor, name: str, tensor: torch.Tensor, why: str) -> None:
    if faulty.any():
        position = faulty.nonzero()[0].tolist()
        raise ValueError(f"{name}{position} is {tensor[tuple(position)].item()}, {why}")


def check_size(size: Sequence[int]) -> None:
    if any(length < 0 for length in size):
        raise ValueError(f"size {tuple(size)} has a negative length")


def check_coo_shapes(
    indices: torch.Tensor, values: torch.Tensor, size: Sequence[int] | None
) -> None:
    if indices.ndim != 2 or values.ndim == 0 or indices.shape[1] != values.shape[0]:
        raise ValueError(
            f"indices have shape {tuple(indices.shape)} and values {tuple(values.shape)}, but they "
            "must be (sparse axes, entries) and (entries, *dense axes)"
        )
    if size is None:
        return
    check_size(size)
    if len(size) < len(indices) or tuple(size[len(indices) :]) != values.shape[1:]:
        raise ValueError(
            f"size is {tuple(size)}, but the indices have {len(indices)} sparse axes and the "
            f"values the dense axes {tuple(values.shape[1:])}"
        )


def check_coo_indices(indices: torch.Tensor, size: Sequence[int] | None, coalesced: bool) -> None:
    if indices.numel() == 0 or not can_read(indices):
        return
    _refuse_where(indices < 0, "indices", indices, "but an index cannot be negative")
    if size is not None:
        limits = torch.tensor(size[: len(indices)], device=indices.device)[:, None]
        _refuse_where(indices >= limits, "indices", indices, f"outside the size {tuple(size)}")
    if coalesced:
        steps = indices.diff(dim=1)
        first_change = (steps != 0).to(torch.uint8).argmax(0, keepdim=True)
        if (steps.gather(0, first_change) <= 0).any():
            raise ValueError("is_coalesced=True, but the indices are unsorted or repeated")


def check_csr_shapes(
    crow: torch.Tensor, col: torch.Tensor, values: torch.Tensor, size: Sequence[int] | None
) -> None:
    batch = crow.shape[:-1]
    if (
        crow.ndim == 0
        or crow.shape[-1] == 0
        or col.ndim == 0
        or col.shape[:-1] != batch
        or values.shape[: col.ndim] != col.shape
    ):
        raise ValueError(
            f"crow_indices, col_indices and values have shapes {tuple(crow.shape)}, "
            f"{tuple(col.shape)} and {tuple(values.shape)}, but they must be (*batch, rows + 1), "
            "(*batch, entries) and (*batch, entries, *dense axes)"
        )
    if size is None:
        return
    check_size(size)
    leading, dense = (*batch, crow.shape[-1] - 1), tuple(values.shape[col.ndim :])
    if len(size) <= crow.ndim or (*size[: crow.ndim], *size[crow.ndim + 1 :]) != leading + dense:
        expected = ", ".join(map(str, (*leading, "columns", *dense)))
        raise ValueError(f"size is {tuple(size)}, but the indices and values imply ({expected})")


def check_csr_bounds(crow: torch.Tensor, col: torch.Tensor, columns: int | None) -> None:
    if not can_read(crow):
        return
    entries = col.shape[-1]
    place = torch.arange(crow.shape[-1], device=crow.device)
    _refuse_where((place == 0) & (crow != 0), "crow_indices", crow, "but the first must be 0")
    _refuse_where(
        (place == place[-1]) & (crow != entries),
        "crow_indices",
        crow,
        f"but the last must be the number of entries, {entries}",
    )
    earlier = torch.cat([crow[..., :1], crow[..., :-1]], -1)
    _refuse_where(crow < earlier, "crow_indices", crow, "which is less than the one before")
    _refuse_where(col < 0, "col_indices", col, "but an index cannot be negative")
    if columns is not None and columns <= torch.iinfo(col.dtype).max:
        _refuse_where(col >= columns, "col_indices", col, f"outside the {columns} columns")


def out_of_order(crow: torch.Tensor, col: torch.Tensor) -> torch.Tensor:
    """Marks each entry whose column is not past the one before it in its row. Bounds must hold."""
    starts_row = col.new_zeros((*col.shape[:-1], col.shape[-1] + 1), dtype=torch.bool)
    starts_row.scatter_(-1, crow.long(), True)
    return (col <= col.roll(1, -1)) & ~starts_row[..., :-1]


def check_csr_indices(crow: torch.Tensor, col: torch.Tensor, size: Sequence[int] | None) -> None:
    check_csr_bounds(crow, col, None if size is None else size[crow.ndim])
    if can_read(crow):
        why = "but the columns of a row must be sorted and distinct"
        _refuse_where(out_of_order(crow, col), "col_indices", col, why)


def cast_needs_sums(coo: torch.Tensor, dtype: torch.dtype | None) -> bool:
    """Whether casting repeated entries one by one gives other values than casting their sum."""
    if dtype is None or dtype == coo.dtype or dtype.is_floating_point or dtype.is_complex:
        return False
    return coo.is_floating_point() or coo.is_complex() or (dtype == torch.bool and coo.is_signed())
