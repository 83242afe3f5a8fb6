"""What the memory would hold if the steps ran one after another, and who has touched it."""

from dataclasses import dataclass, field

import numpy as np
import torch

from .lanes import Lane


@dataclass
class Buffer:
    values: np.ndarray  # flat
    library: str  # whose pool it came from,
    lane: Lane  # and on which stream
    accesses: list = field(default_factory=list)
    on_host: bool = False  # the host can reach it too: it is managed or pinned

    def access(self, lane, index, *, writes):
        """Notes an access, after making the program wait wherever no promise orders it."""
        elements = set(index.ravel().tolist())
        for other, count, touched, wrote in self.accesses:
            if (writes or wrote) and elements & touched and not lane.has_seen(other, count):
                lane.wait_for(other)
        self.accesses.append((lane, lane.tick(), elements, writes))

    def host_access(self, index, *, writes, waited_for=None):
        """The same for the host, which a promise has made wait for the lane `waited_for`."""
        elements = set(index.ravel().tolist())
        for other, count, touched, wrote in self.accesses:
            promised = waited_for is not None and waited_for.clock.get(other, 0) >= count
            if (writes or wrote) and elements & touched and not promised:
                other.drain()


@dataclass
class Loan:
    """An allocation or a conversion's result, with all its slices."""

    safe_on: list  # the lanes whose work its release is known to wait for
    imported: bool = False  # so the stream that is current when it dies counts too
    pooled: bool = False  # CuPy has it from torch, so CuPy's stream when it dies counts too
    exported: bool = False
    arrays: int = 0


@dataclass(eq=False)
class Array:
    real: object
    library: str
    buffer: Buffer
    index: np.ndarray  # of each element in the buffer
    loan: Loan
    lane: Lane  # where the program mostly uses it
    used_on: list = field(default_factory=list)

    def __post_init__(self):
        self.loan.arrays += 1

    def __repr__(self):
        return f"{self.library}#{id(self) % 9973}{self.index.shape}"

    @property
    def device(self):
        return self.buffer.lane.device

    @property
    def values(self):
        return self.buffer.values[self.index]

    def layout(self):
        """The address and the strides in bytes, by the library's own word."""
        real = self.real
        if isinstance(real, torch.Tensor):
            return real.data_ptr(), [stride * real.element_size() for stride in real.stride()]
        return real.__cuda_array_interface__["data"][0], real.strides

    def reversed(self):
        strides = zip(self.layout()[1], self.index.shape, strict=True)
        return any(stride < 0 and length > 1 for stride, length in strides)

    def runs(self):
        """(device address, offset in a packed copy, bytes) for all its elements."""
        (start, strides), size = self.layout(), self.buffer.values.itemsize
        rows, columns = self.index.shape
        assert tuple(self.real.shape) == (rows, columns)
        width = columns if strides[1] == size else 1
        return [
            (start + i * strides[0] + j * strides[1], (i * columns + j) * size, width * size)
            for i in range(rows)
            for j in range(0, columns, width)
        ]
