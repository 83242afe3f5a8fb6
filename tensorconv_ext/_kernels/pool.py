"""Blocks of torch's caching allocator, for other libraries."""

from __future__ import annotations

import gc
from collections.abc import Iterable

import torch

from .. import _C
from .._C import LEGACY_STREAM, PER_THREAD_STREAM

# Its bytes, the lease that stops them from being resized away, and their address.
Block = tuple[torch.Tensor, object, int]


def allocate(size: int, device: int, stream: int, stream_object: object = None) -> Block:
    """For use on one stream. Raises torch.OutOfMemoryError."""
    if size >= 1 << 63:
        raise torch.OutOfMemoryError(f"{size} bytes are beyond any memory")
    try:
        return _C.allocate_block(size, device, stream, stream_object)
    except torch.OutOfMemoryError:
        pass
    # The libraries' own allocators also look for garbage before they give up.
    gc.collect()
    _C.finish_releases(device)
    return _C.allocate_block(size, device, stream, stream_object)


def allocate_for_any(size: int, device: int, others: Iterable[int] = ()) -> Block:
    """For use on any blocking stream, and on the non-blocking `others`.

    The block comes from the legacy stream, and its last owner may have work queued there or on a
    blocking stream. An event on the legacy stream follows all of that work, and precedes all later
    work on the blocking streams.
    """
    block = allocate(size, device, LEGACY_STREAM)
    for later in dict.fromkeys([*others, PER_THREAD_STREAM]):
        _C.order(block[0], LEGACY_STREAM, later)
    return block
