"""What one protocol says of an array, in terms that all the protocols share."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C


class Fault(Exception):  # noqa: N818
    """A breach of a protocol that ends the reading of it."""


class Unsafe(Fault):
    """A breach after which any further use of the producer could crash the process."""


class Declined(Exception):  # noqa: N818
    """The producer says, in the protocol's own way, that it cannot offer this array."""


def c_strides(shape: Sequence[int], size: int) -> tuple[int, ...]:
    return tuple(size * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def dtype_name(dtype: np.dtype[Any]) -> str | None:
    """None for raw bytes, which is how the interfaces spell bfloat16 and records."""
    if dtype.kind == "V":
        return None if dtype.name.startswith(("void", "record")) else dtype.name
    return dtype.name if dtype.isnative else f"byte-swapped {dtype.name}"


@dataclasses.dataclass
class Description:
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    dtype: str | None
    item_size: int
    readonly: bool | None = None  # None if the protocol cannot say
    on_device: bool = False
    device: int | None = None  # the index, if the protocol names one
    stream: int | None = None
    shares: bool = True  # whether the protocol says that this is the array's memory, and no copy
    owner: object = None  # what keeps the memory alive
    protocol: str = ""  # its name in the findings

    @classmethod
    def of_ndarray(cls, array: npt.NDArray[Any], **fields: Any) -> Description:
        layout = array.ctypes.data, array.shape, array.strides
        return cls(*layout, dtype_name(array.dtype), array.itemsize, owner=array, **fields)

    @property
    def empty(self) -> bool:
        return 0 in self.shape

    def steps(self) -> list[int | None]:
        """The strides, with None for an axis of one element, whose stride may be anything."""
        return [s if n > 1 else None for n, s in zip(self.shape, self.strides, strict=True)]

    def extent(self) -> tuple[int, int]:
        """The addresses [begin, end) of an array with elements."""
        reaches = [(n - 1) * s for n, s in zip(self.shape, self.strides, strict=True)]
        begin = self.address + sum(reach for reach in reaches if reach < 0)
        return begin, begin + sum(map(abs, reaches)) + self.item_size

    def as_bytes(self, **options: Any) -> torch.Tensor:
        """Raises ValueError if the description leads outside of all memory."""
        shape, strides = (*self.shape, self.item_size), (*self.strides, 1)
        return _C.from_pointer(self.address, shape, torch.uint8, strides=strides, **options)

    def where(self) -> torch.device:
        """The device that the pointer leads to. Raises as as_bytes() does."""
        self.as_bytes(device="meta")
        return _C.from_pointer(self.address, (0,), torch.uint8).device

    def values(self) -> bytes:
        """Device memory is read on torch's current stream, without a wait for the producer."""
        return _C.to_numpy(self.as_bytes(device="cpu")).tobytes()
