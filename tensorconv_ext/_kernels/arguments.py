"""The arguments of one wrapped call: checked, copied where they must be, and written back."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch

from .. import _C
from .._registry import tables
from .containers import Substitution
from .overlaps import Outline, overlapping_pair, overlaps_itself
from .staging import Staged
from .streams import hand_all_back
from .target import Target
from .writes import Key, check_writable


def _advise_custom_op(kind: str, words: str) -> str:
    advice = "under a transform or a tracer, call the kernel inside a torch.library.custom_op"
    return f"{words}, or {advice}" if words else advice


class Argument:
    """A tensor of the call, or an object that stands for one."""

    staged: Staged
    array: Any  # the library's array over `staged.tensor`

    def __init__(self, given: object, key: Key) -> None:
        self.given, self.key, self.written = given, key, False
        self.taken = _C.take(given)

    def declare_written(self, key: Key) -> None:
        subject = f"argument {key!r} is in writes"
        if tables.is_registered(self.given) and not self.written:
            # The registered function has to be told that its result is written to.
            self.taken = _C.share_writable(self.given)
        if not self.taken.writable:
            raise ValueError(
                f"{subject}, but this {type(self.given).__name__} is read-only or has to be "
                "copied, so the result would be lost; pass a tensor"
            )
        check_writable(self.taken.tensor, subject)
        self.key, self.written = key, True

    def stage(self, alignment: int) -> None:
        try:
            self.staged = Staged(self.taken.tensor, alignment)
        except BufferError as error:
            _C.locate_error(error, f"argument {self.key!r}", _advise_custom_op)
            raise

    def view(self) -> tuple[object, ...]:
        """A key that is equal for two tensors with the same elements in the same order."""
        t = self.taken.tensor
        return t.data_ptr(), t.dtype, t.shape, t.stride(), t.is_conj(), t.is_neg()

    def find_write(self) -> str | None:
        """For a call without `writes`: sets `written` if the kernel has changed the staged tensor.

        If that change cannot be written back, it returns a description of the argument instead.
        """
        if self.written or not self.staged.changed():
            return None
        if not self.taken.writable:
            return f"a {type(self.given).__name__} that is read-only or had to be copied"
        if overlaps_itself(self.taken.tensor):
            return "a tensor that overlaps itself"
        torch.autograd.graph.increment_version(self.taken.tensor)
        self.written = True
        return None

    def as_result(self) -> torch.Tensor:
        """What the caller gets if the function returns `array`."""
        return self.staged.original if self.written else self.staged.tensor


class Arguments:
    """All arguments of a call. The constructor checks them, and copies and launches nothing.

    `written` is None if only the kernel knows its outputs. Each copy is then compared with its
    snapshot after the call.
    """

    def __init__(self, target: Target, given: dict[Key, Any], written: list[Key] | None) -> None:
        self.target, self.declared = target, written is not None
        self.tensors: dict[int, Argument] = {}  # by the id of what was given
        self.distinct: list[Argument] = []  # those that get an array of their own
        # The library's own arrays are passed as they are. These are on a device, or are outputs.
        self.arrays: list[tuple[Key, _C.Taken]] = []
        self.written_arrays: list[tuple[Key, Any, _C.Taken | None]] = []
        self.substitution = Substitution(target)
        outputs = set(written or ())
        for key, value in given.items():
            self._collect(key, value, written=key in outputs)
        self.device = self._find_device()

    def _collect(self, key: Key, value: Any, *, written: bool) -> None:
        found = False
        for leaf in self.substitution.leaves_of(value, key, written or not self.declared):
            if arrays := self.target.arrays_in(leaf):
                for array in arrays:
                    self._add_array(key, array, written)
            elif isinstance(leaf, torch.Tensor) or self.target.converts(leaf):
                if id(leaf) not in self.tensors:
                    self.tensors[id(leaf)] = Argument(leaf, key)
                if written:
                    self.tensors[id(leaf)].declare_written(key)
            else:
                continue
            found = True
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

    def _name(self, key: Key, given: object) -> str:
        path = given is not None and self.substitution.path_to(given)
        return f"argument {key!r} ({path})" if path else f"argument {key!r}"

    def _find_device(self) -> int:
        target = self.target
        if target.device_type is None:
            return -1
        places = [(a.key, a.given, a.taken.tensor.device) for a in self.tensors.values()]
        places += [(key, None, taken.tensor.device) for key, taken in self.arrays]
        for key, given, device in places:
            if device.type != target.device_type:
                raise ValueError(
                    f"{self._name(key, given)} is on {device}, but {target.name} takes tensors on "
                    f"{target.device_type}; move it with {target.device_type}() first"
                )
            if device != places[0][2]:
                raise ValueError(
                    f"{self._name(*places[0][:2])} is on {places[0][2]} and "
                    f"{self._name(key, given)} on {device}, but a kernel runs on one device; move "
                    "one with to() first"
                )
        for argument in self.tensors.values():
            if (dtype := argument.taken.tensor.dtype) not in target.dtypes:
                raise TypeError(
                    f"{self._name(argument.key, argument.given)} is {dtype}, which {target.name} "
                    "cannot take; cast or view the tensor first"
                )
        if target.device_type == "cpu":
            return -1
        return places[0][2].index if places else torch.cuda.current_device()

    def stage(self) -> None:
        """Makes the copies and the library's arrays, and tells autograd of the writes."""
        copies: dict[tuple[object, ...], Argument] = {}
        # Equal views share one copy, so that the kernel sees its own writes through either. Written
        # arguments come first and own that copy, since the other view may require grad.
        for identity, argument in sorted(self.tensors.items(), key=lambda p: not p[1].written):
            argument.stage(self.target.alignment)
            copied, writable = argument.staged.copied, argument.taken.writable
            first = argument
            if copied and writable:
                first = copies.setdefault(argument.view(), argument)
            if first is argument:
                if (argument.written or not self.declared) and (copied or not writable):
                    argument.staged.take_snapshot()
                argument.array = self.target.hand_over(argument.staged.tensor)
                self.distinct.append(argument)
            self.substitution.add(identity, first.given, first.array)
        self._refuse_lost_writes([argument for argument in self.distinct if argument.written])
        written = [argument.taken.tensor for argument in self.tensors.values() if argument.written]
        torch.autograd.graph.increment_version(written)

    def _refuse_lost_writes(self, written: list[Argument]) -> None:
        copies = sum(argument.staged.copied for argument in written)
        if not copies or len(written) + len(self.written_arrays) < 2:
            return
        written = sorted(written, key=lambda argument: not argument.staged.copied)
        keys, outlines = [a.key for a in written], [Outline.of(a.taken.tensor) for a in written]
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
        lost = None
        self.target.after_launch([argument.staged.tensor for argument in self.distinct])
        for argument in self.distinct:
            lost = argument.find_write() or lost
        for argument in self.distinct:
            if argument.written:
                argument.staged.write_back()
        self.substitution.mirror_changes()
        if lost:
            raise ValueError(f"the kernel wrote to {lost}; pass a tensor of its own for an output")

    finish = _C.uninterrupted(_finish)

    def _release(self) -> None:
        """Makes the streams of the arrays that were given wait for the call."""
        given = [argument.taken for argument in self.tensors.values()]
        hand_all_back([*given, *(taken for _, taken in self.arrays)])

    release = _C.uninterrupted(_release)
