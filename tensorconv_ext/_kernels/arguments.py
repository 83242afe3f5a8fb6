"""The arguments of one wrapped call: checked, copied where they must be, and written back."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .. import _C
from .._registry import tables
from .containers import Substitution, map_leaves
from .layouts import overlaps_itself
from .overlaps import Outline, overlapping_pair
from .staging import Loan
from .streams import hand_all_back
from .target import Target
from .writes import Key, check_writable


class Argument:
    """A tensor of the call, and the copy that the kernel gets if it cannot take the original."""

    staged: torch.Tensor  # `home`, detached, or the copy
    copied: bool
    handed: Any  # the library's array over `staged`
    loan: Loan | None = None  # if a write to `staged` may have to be written back, or refused

    def __init__(self, given: object, key: Key) -> None:
        self.given, self.key, self.written = given, key, False
        self.taken = _C.take(given)
        self.home, self.shared = self.taken.tensor, self.taken.writable

    def declare_written(self, key: Key) -> None:
        subject = f"argument {key!r} is in writes"
        if tables.is_registered(self.given) and not self.written:
            self.taken = _C.share_writable(self.given)  # its function has to know of the write
            self.home, self.shared = self.taken.tensor, self.taken.writable
        if not self.shared:
            raise ValueError(
                f"{subject}, but this {type(self.given).__name__} is read-only or has to be "
                "copied, so the result would be lost; pass a tensor"
            )
        check_writable(self.home, subject)
        self.key, self.written = key, True

    def stage(self, alignment: int) -> None:
        try:
            self.staged = _C.fit_for_kernel(self.home, max(alignment, self.home.element_size()))
        except BufferError as error:
            raise BufferError(
                f"argument {self.key!r}: {error}. Under a transform or a tracer, call the kernel "
                "inside a torch.library.custom_op"
            ) from None
        self.copied = self.staged.data_ptr() != self.home.data_ptr() and self.home.numel() > 0

    def view(self) -> tuple[object, ...]:
        """Equal for two tensors whose elements are the same."""
        t = self.home
        return t.data_ptr(), t.dtype, t.shape, t.stride(), t.is_conj(), t.is_neg()

    def find_write(self) -> str | None:
        """For a call without `writes`. It tells why a write that it has found cannot be kept."""
        if self.loan is None or self.written or not self.loan.changed():
            return None
        if not self.shared:
            return f"a {type(self.given).__name__} that is read-only or had to be copied"
        if overlaps_itself(self.home):
            return "a tensor that overlaps itself"
        torch.autograd.graph.increment_version(self.home)
        self.written = True
        return None

    def as_result(self) -> torch.Tensor:
        """For a function that returns the array that it was given."""
        return self.home if self.written else self.staged


class Arguments:
    """Making it raises for all bad input, before anything is copied or launched.

    Without `written`, only the kernel knows its outputs, so the copies are compared afterwards.
    """

    def __init__(self, target: Target, given: dict[Key, Any], written: list[Key] | None) -> None:
        self.target, self.declared = target, written is not None
        self.tensors: dict[int, Argument] = {}  # by the id of what was given
        self.twins: list[Argument] = []  # those that use the copy of an equal view
        self.arrays: list[tuple[Key, _C.Taken]] = []  # the library's own, on a device
        self.written_arrays: list[tuple[Key, Any, _C.Taken | None]] = []  # the library's own
        self.substitution = Substitution()
        outputs = set(written or ())
        for key, value in given.items():
            self._collect(key, value, written=key in outputs)
        self.device = self._find_device()

    def _collect(self, key: Key, value: Any, *, written: bool) -> None:
        found = False

        def visit(leaf: Any) -> Any:
            nonlocal found
            if arrays := self.target.arrays_in(leaf):
                for array in arrays:
                    self._add_array(key, array, written)
            elif isinstance(leaf, torch.Tensor) or self.target.converts(leaf):
                if id(leaf) not in self.tensors:
                    self.tensors[id(leaf)] = Argument(leaf, key)
                if written:
                    self.tensors[id(leaf)].declare_written(key)
            else:
                return leaf
            found = True
            return leaf

        map_leaves(visit, value)
        if written and not found:
            raise ValueError(
                f"writes names argument {key!r}, but this {type(value).__name__} is no tensor and "
                "holds none"
            )

    def _add_array(self, key: Key, array: Any, written: bool) -> None:
        if written and isinstance(array, np.ndarray):
            if not array.flags.writeable:
                raise ValueError(f"argument {key!r} is in writes, but it is read-only; pass a copy")
            self.written_arrays.append((key, array, None))
        if (first_byte := self.target.first_byte(array)) is not None:
            self.arrays.append((key, taken := _C.take(first_byte)))
            if written:
                self.written_arrays.append((key, array, taken))

    def _find_device(self) -> int:
        target = self.target
        if target.device_type is None:
            return -1
        places = [(a.key, a.home.device) for a in self.tensors.values()]
        places += [(key, taken.tensor.device) for key, taken in self.arrays]
        for key, device in places:
            if device.type != target.device_type:
                raise ValueError(
                    f"argument {key!r} is on {device}, but {target.name} takes tensors on "
                    f"{target.device_type}; move it with {target.device_type}() first"
                )
            if device != places[0][1]:
                raise ValueError(
                    f"argument {places[0][0]!r} is on {places[0][1]} and argument {key!r} on "
                    f"{device}, but a kernel runs on one device; move one with to() first"
                )
        for argument in self.tensors.values():
            if argument.home.dtype not in target.dtypes:
                raise TypeError(
                    f"argument {argument.key!r} is {argument.home.dtype}, which {target.name} "
                    "cannot take; cast or view the tensor first"
                )
        if target.device_type == "cpu":
            return -1
        return places[0][1].index if places else torch.cuda.current_device()

    def stage(self) -> None:
        """Makes the copies and the library's arrays, and tells autograd of the writes."""
        copies: dict[tuple[object, ...], Argument] = {}
        # Of two equal views, the written one stands for both: the other may require grad.
        for identity, argument in sorted(self.tensors.items(), key=lambda p: not p[1].written):
            argument.stage(self.target.alignment)
            # A view that is given twice has one copy, so that the kernel sees its own writes.
            if argument.copied and argument.shared:
                first = copies.setdefault(argument.view(), argument)
                if first is not argument:
                    if argument.written:
                        torch.autograd.graph.increment_version(argument.home)
                    self.tensors[identity] = first
                    self.twins.append(argument)
        written = [argument for argument in self.distinct() if argument.written]
        self._refuse_lost_writes(written)
        for argument in self.distinct():
            may_be_written = argument.written or not self.declared
            if may_be_written and (argument.copied or not argument.shared):
                argument.loan = Loan(argument.home, argument.staged)
            argument.handed = self.target.hand_over(argument.staged)
        for identity, argument in self.tensors.items():
            self.substitution.add(identity, argument.given, argument.handed)
        torch.autograd.graph.increment_version([argument.home for argument in written])

    def _refuse_lost_writes(self, written: list[Argument]) -> None:
        copies = sum(argument.copied for argument in written)
        if not copies or len(written) + len(self.written_arrays) < 2:
            return
        written = sorted(written, key=lambda argument: not argument.copied)
        keys, outlines = [a.key for a in written], [Outline.of(a.home) for a in written]
        for key, array, first_byte in self.written_arrays:
            address = array.ctypes.data if first_byte is None else first_byte.tensor.data_ptr()
            keys.append(key)
            outlines.append(Outline(address, array.shape, array.strides, array.dtype.itemsize))
        if pair := overlapping_pair(outlines[:copies], outlines[copies:]):
            raise ValueError(
                f"the arguments {keys[pair[0]]!r} and {keys[pair[1]]!r} are in writes and overlap, "
                "but one has to be copied, and writing it back would undo the other; pass "
                "separate tensors"
            )

    def _finish(self) -> None:
        """Writes the copies back, whether the function has returned or raised."""
        arguments, lost = self.distinct(), None
        self.target.after_launch([argument.staged for argument in arguments])
        for argument in arguments:
            lost = argument.find_write() or lost
        for argument in arguments:
            if argument.loan is not None and argument.written:
                argument.loan.write_back()
        self.substitution.mirror_changes(self.target.from_result)
        if lost:
            raise ValueError(f"the kernel wrote to {lost}; pass a tensor of its own for an output")

    finish = _C.uninterrupted(_finish)

    def distinct(self) -> list[Argument]:
        return list(dict.fromkeys(self.tensors.values()))

    def substitute(self, value: Any) -> Any:
        """With the library's arrays in place of the tensors."""
        return self.substitution.apply(value)

    def _release(self) -> None:
        """Makes the streams of the arrays that were given wait for the call."""
        given = [argument.taken for argument in (*self.distinct(), *self.twins)]
        hand_all_back([*given, *(taken for _, taken in self.arrays)])

    release = _C.uninterrupted(_release)
