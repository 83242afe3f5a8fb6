"""Memory that another library writes to for a while, and how its writes get back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

import torch

from .. import _C, _compat
from .layouts import as_bytes

_Value = TypeVar("_Value")


class Loan:
    """A contiguous copy that is written to in place of the tensor `home`.

    Anyone may write to `home` meanwhile, and no version counter sees every such write. So only
    the elements that differ from a snapshot of the copy are written back.
    """

    def __init__(self, home: torch.Tensor, copy: torch.Tensor) -> None:
        # The alias keeps its place in memory, whatever happens to the given tensor's shape.
        self.home, self.copy, self.before = home.detach(), copy, copy.clone()

    def changed(self) -> bool:
        """It makes the host wait for the device."""
        return not torch.equal(as_bytes(self.copy), as_bytes(self.before))

    def write_back(self) -> None:
        """It is safe to repeat, and leaves the autograd version to the caller."""
        home, after, before = self.home, self.copy, self.before
        if home.is_neg():
            home, after, before = _compat.negated_view(home), -after, -before
        if home.is_conj():
            home, after, before = home.conj(), after.conj_physical(), before.conj_physical()
        _C.write_changes(home, after, before)


class Block(Generic[_Value]):
    """A context manager whose exit is carried out even if Ctrl-C arrives during it.

    `begin` gives the value for `as`, and the function for the exit, which must be safe to repeat.
    It must leave nothing to undo, since an interrupt may come before the block is entered.
    """

    def __init__(self, begin: Callable[[], tuple[_Value, Callable[[], None]]]) -> None:
        self._begin: Callable[[], tuple[_Value, Callable[[], None]]] | None = begin
        self._end: Callable[[], None] | None = None

    def __enter__(self) -> _Value:
        begin, self._begin = self._begin, None
        if begin is None:
            raise RuntimeError("this block was entered before; call lend() or borrow() again")
        value, self._end = begin()
        return value

    def _exit(self, *exception: object) -> None:
        if self._end is not None:
            self._end()
            self._end = None

    __exit__ = _C.uninterrupted(_exit)
