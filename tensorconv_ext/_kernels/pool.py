"""Blocks of torch's caching allocator, for other libraries."""

from __future__ import annotations

import gc
from collections.abc import Iterable

import torch

from .. import _C
from .._C import LEGACY_STREAM, PER_THREAD_STREAM

# A tensor of bytes, the lease that keeps resize_() from freeing them, and their address.
Block = tuple[torch.Tensor, object, int]


def allocate(size: int, device: int, stream: int, stream_object: object = None) -> Block:
    """A block for use on one stream. It raises torch.OutOfMemoryError."""
    if size >= 1 << 63:
        raise torch.OutOfMemoryError(f"{size} bytes are beyond any memory")
    try:
        return _C.allocate_block(size, device, stream, stream_object)
    except torch.OutOfMemoryError:
        pass
    # As the libraries' own allocators do, free garbage and try again. Pending releases count too.
    gc.collect()
    _C.finish_releases(device)
    return _C.allocate_block(size, device, stream, stream_object)


def allocate_for_any(size: int, device: int, others: Iterable[int] = ()) -> Block:
    """A block for use on any blocking stream, and on the non-blocking streams `others`.

    It is allocated for the legacy stream, so its previous user may still have work queued there or
    on a blocking stream. An event on the legacy stream follows all of that work. The blocking
    streams wait for such an event by themselves, and `others` are made to.
    """
    block = allocate(size, device, LEGACY_STREAM)
    for later in dict.fromkeys([*others, PER_THREAD_STREAM]):
        _C.order(block[0], LEGACY_STREAM, later)
    return block
