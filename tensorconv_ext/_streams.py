"""borrow() and record_stream(), and the stream objects of every library."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch

from . import _C

LEGACY_STREAM = 1


def handle_of(stream: Any) -> int:
    """The stream as the exchange protocols spell it."""
    if hasattr(stream, "cuda_stream"):  # torch
        value = stream.cuda_stream
    elif hasattr(stream, "ptr"):  # CuPy
        value = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        value = stream.__cuda_stream__()[1]
    elif hasattr(stream, "handle"):  # Numba, as a ctypes pointer or an object of the bindings
        value = int(getattr(stream.handle, "value", stream.handle) or 0)
    else:
        value = stream
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(
            f"stream is {stream!r}, but it must be a stream of torch, CuPy or Numba, or a handle"
        )
    # Whichever default stream 0 stands for, the legacy one is ordered against it.
    return value or LEGACY_STREAM


def keeper_of(stream: object) -> object:
    """What has to stay alive for the stream's handle to stay valid."""
    return None if isinstance(stream, int) else stream


def record_stream(t: torch.Tensor, stream: object) -> None:
    """Declare that `t` is used on `stream`, so that its memory outlives that stream's work."""
    _C.record_stream(t, handle_of(stream), keeper_of(stream))


@contextlib.contextmanager
def borrow(x: object, *, stream: object = None) -> Iterator[torch.Tensor]:
    """Give a writable tensor over the memory of `x`, with the streams ordered both ways.

    On exit the producer's stream waits for the work done inside: `stream`, else the one that `x`
    declared, else the legacy default stream.
    """
    given = None if stream is None else handle_of(stream)
    # The third value keeps the declared stream alive until the exit.
    tensor, declared, _keeper = _C.share_writable(x)
    if not tensor.is_cuda:
        yield tensor
        return

    entry = handle_of(torch.cuda.current_stream(tensor.device))
    if given:
        _C.order(tensor, given, entry)
    producer = given or declared or (entry if tensor is x else LEGACY_STREAM)
    try:
        yield tensor
    finally:
        for ours in {entry, handle_of(torch.cuda.current_stream(tensor.device))}:
            _C.order(tensor, ours, producer)
