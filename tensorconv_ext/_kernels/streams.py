"""record_stream(), and the way from any library's stream object to its handle."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from .. import _C

LEGACY_STREAM, PER_THREAD_STREAM = 1, 2


def handle_of(stream: Any) -> int:
    """The stream as the exchange protocols spell it."""
    # The libraries' events have the same attributes as their streams, so a method tells them apart.
    if hasattr(stream, "cuda_stream"):  # torch
        value = stream.cuda_stream
    elif hasattr(stream, "ptr") and hasattr(stream, "wait_event"):  # CuPy
        value = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        value = stream.__cuda_stream__()[1]
    elif hasattr(stream, "auto_synchronize"):  # Numba, with a ctypes pointer or one of the bindings
        value = int(getattr(stream.handle, "value", stream.handle) or 0)
    elif isinstance(stream, torch.Stream) and stream.device.type == "cuda":
        fields = ("stream_id", "device_index", "device_type")
        value = torch.cuda.Stream(**{name: getattr(stream, name) for name in fields}).cuda_stream
    else:
        value = stream
    if not isinstance(value, int | np.integer) or isinstance(value, bool):
        raise TypeError(
            f"stream is {stream!r}, but it must be a stream of torch, CuPy or Numba, or a handle"
        )
    # Whichever default stream 0 stands for, the legacy one is ordered against it.
    return int(value) or LEGACY_STREAM


def usable_handle(stream: object) -> int:
    """For a handle that goes to another library, which would crash on a small number."""
    handle = _C.current_stream(torch.cuda.current_device()) if stream is None else handle_of(stream)
    if handle not in (LEGACY_STREAM, PER_THREAD_STREAM) and not 4096 <= handle < 1 << 63:
        raise ValueError(f"{handle} is no CUDA stream")
    return handle


def refuse_other_stream(stream: object, ours: int) -> None:
    """For the stream argument of a launch, where None and 0 are the library's defaults."""
    if stream is None or (isinstance(stream, int) and stream == 0) or handle_of(stream) == ours:
        return
    raise ValueError(
        f"a wrapped kernel runs on torch's current stream, but the launch names {stream!r}; leave "
        "it out, and choose the stream with torch.cuda.stream()"
    )


def is_torchs_own(stream: object) -> bool:
    """Such a stream never ends. One that torch only wraps has its address for an id."""
    return isinstance(stream, torch.Stream) and stream.stream_id != handle_of(stream)


def stream_object_of(stream: object) -> object:
    """What has to stay alive for the stream's handle to stay valid."""
    return None if isinstance(stream, int | np.integer) else stream


def capturing(t: torch.Tensor) -> bool:
    """Whether torch's current stream on the tensor's device is being captured into a graph."""
    with torch.cuda.device(t.device):
        return torch.cuda.is_current_stream_capturing()


def refuse_under_capture(t: torch.Tensor, what: str, way_out: str) -> None:
    """For a step that makes the host wait for the tensor's device, which would end a capture."""
    if t.is_cuda and capturing(t):
        raise RuntimeError(f"{what} is not possible during CUDA graph capture; {way_out}")


def hand_back(t: torch.Tensor, producer: int) -> None:
    """Makes the stream of `t`'s producer, if it has one, wait for torch's work so far."""
    if producer:
        _C.order(t, _C.current_stream(t.get_device()), producer)


def hand_all_back(arrays: Iterable[_C.Taken]) -> None:
    """Makes the streams of the arrays that a wrapped call has used wait for that call."""
    for taken in arrays:
        # A replay has no producer to order, as for any input of a graph.
        if taken.stream and not capturing(taken.tensor):
            hand_back(taken.tensor, taken.stream)


def record_stream(t: torch.Tensor, stream: object) -> None:
    """Declare that `t` is used on `stream`, so that its memory outlives that stream's work.

    Unlike `Tensor.record_stream` it also covers memory that another library owns. It orders
    nothing.

    Args:
        t: A CUDA tensor.
        stream: A stream of torch, CuPy or Numba, an object with `__cuda_stream__`, or a handle.

    Raises:
        TypeError: `t` is no tensor, or `stream` is no stream.
        ValueError: `t` is not on a CUDA device, or the handle is no stream's.

    Example:
        >>> import cupy
        >>> t, side = tc.as_tensor(cupy.zeros(4, "float32")), torch.cuda.Stream()
        >>> side.wait_stream(torch.cuda.current_stream())
        >>> with torch.cuda.stream(side):
        ...     doubled = t * 2
        >>> tc.record_stream(t, side)
    """
    _C.record_stream(
        t, handle_of(stream), None if is_torchs_own(stream) else stream_object_of(stream)
    )
