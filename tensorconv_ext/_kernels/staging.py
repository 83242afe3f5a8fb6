"""A tensor in the layout that another library needs, and how that library's writes get back."""

from __future__ import annotations

import torch

from .. import _C, _compat


def as_bytes(t: torch.Tensor) -> torch.Tensor:
    """One row of bytes for each element. Unlike values, bytes compare equal for the same NaN."""
    dense = t.resolve_conj().resolve_neg().contiguous()
    return dense.as_strided((t.numel(), 1), (1, 1)).view(torch.uint8)


class Staged:
    """What a kernel or the consumer of lend() gets in place of the tensor `original`.

    `tensor` is C-contiguous, aligned, and has no conjugate or negative bit. It shares the memory
    of `original` where it can, and is a copy otherwise.
    """

    _before: torch.Tensor | None = None

    def __init__(self, original: torch.Tensor, alignment: int = 1) -> None:
        self.original, self.tensor = original, _C.fit_for_kernel(original, alignment)
        self.copied = self.tensor.data_ptr() != original.data_ptr() and original.numel() > 0

    def take_snapshot(self) -> None:
        """Call it before the other library may write. Without it, no change is found or kept."""
        # detach() fixes the destination, in case the caller reshapes `original` in place.
        self._destination, self._before = self.original.detach(), self.tensor.clone()

    def changed(self) -> bool:
        """Whether `tensor` differs from the snapshot. The host waits for the device."""
        before = self._before
        return before is not None and not torch.equal(as_bytes(self.tensor), as_bytes(before))

    def write_back(self) -> None:
        """Stores the elements that differ from the snapshot. It is safe to repeat.

        Storing the whole copy would undo what others have written to `original` meanwhile, and no
        version counter sees all such writes. The caller raises the autograd version.
        """
        if self._before is None:
            return
        to, after, before = self._destination, self.tensor, self._before
        if to.is_neg():
            to, after, before = _compat.negated_view(to), -after, -before
        if to.is_conj():
            to, after, before = to.conj(), after.conj_physical(), before.conj_physical()
        _C.write_changes(to, after, before)
