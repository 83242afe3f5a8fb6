"""The memory that lend() hands out, and how a copy gets back without undoing other writes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from .. import _C
from .._compat import version_of
from .layouts import as_bytes, c_strides, overlap

_OPEN: set[Loan] = set()


@contextlib.contextmanager
def _own_step() -> Iterator[list[Loan]]:
    """Views share a version, and what a loan adds to it is no sign of a write to the others."""
    loans = list(_OPEN)
    for loan in loans:
        loan.contested |= version_of(loan.home) != loan.version
    yield loans
    for loan in loans:
        loan.version = version_of(loan.home)


class Loan:
    def __init__(self, home: torch.Tensor) -> None:
        self.home = home
        staged = _C.fit_for_kernel(home, home.element_size())
        # torch leaves any stride on an axis of length 1, and a consumer may take that for a gap.
        self.staged = staged.as_strided(home.shape, c_strides(home.shape))
        copied = staged.data_ptr() != home.data_ptr() and home.numel() > 0
        self.before = self.staged.clone() if copied else None
        self.contested = False  # whether anyone but the consumer may have written to `home`
        self.version: int | None = None

    def open(self) -> None:
        with _own_step() as others:
            for other in others:
                has_copy = self.before is not None or other.before is not None
                if has_copy and overlap(self.home, other.home):
                    self.contested = other.contested = True
            torch.autograd.graph.increment_version(self.home)
        self.version = version_of(self.home)
        _OPEN.add(self)

    def close(self) -> None:
        with _own_step():
            _OPEN.remove(self)
            torch.autograd.graph.increment_version(self.home)
            if self.before is not None:
                self.home.detach().copy_(self._merged(self.before))

    def _merged(self, before: torch.Tensor) -> torch.Tensor:
        """The elements that the consumer has changed, and the tensor's own for the rest."""
        if not self.contested:
            return self.staged
        theirs, ours = as_bytes(self.staged), as_bytes(self.home.detach())
        changed = (theirs != as_bytes(before)).any(dim=1, keepdim=True)
        return torch.where(changed, theirs, ours).view(self.home.dtype).view(self.home.shape)
