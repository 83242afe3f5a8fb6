"""record_stream(), and the way from any library's stream object to its handle."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from .. import _C

_INTEGERS = (int, np.integer)


def handle_of(stream: Any) -> int:
    """The stream as the exchange protocols spell it: the legacy default stream is 1, never 0."""
    if hasattr(stream, "cuda_stream"):  # torch
        value = stream.cuda_stream
    elif hasattr(stream, "__cuda_stream__"):
        value = stream.__cuda_stream__()[1]
    elif ask := _C.library_of(stream).stream_handle:
        value = ask(stream)
    elif isinstance(stream, torch.Stream) and stream.device.type == "cuda":
        fields = ("stream_id", "device_index", "device_type")
        value = torch.cuda.Stream(**{name: getattr(stream, name) for name in fields}).cuda_stream
    else:
        value = stream
    if not isinstance(value, _INTEGERS) or isinstance(value, bool):
        raise TypeError(
            f"stream is {stream!r}, but it must be a stream of torch, CuPy or Numba, or a handle"
        )
    return _C.stream_handle(value)


def refuse_other_stream(stream: object, ours: int) -> None:
    """Checks the stream that a launch names. None and 0 are the libraries' way to name none."""
    if stream is None or (isinstance(stream, int) and stream == 0) or handle_of(stream) == ours:
        return
    raise ValueError(
        f"a wrapped kernel runs on torch's current stream, but the launch names {stream!r}; leave "
        "it out, and choose the stream with torch.cuda.stream()"
    )


def is_torchs_own(stream: object) -> bool:
    """Whether torch made the stream, which is then never destroyed.

    A stream that torch only wraps, as an ExternalStream, has its handle as its `stream_id`.
    """
    return isinstance(stream, torch.Stream) and stream.stream_id != handle_of(stream)


def owns_its_stream(stream: object) -> bool:
    """Whether the stream is known to end with this object, so that no more work can reach it."""
    ask = _C.library_of(stream).owns_stream
    return ask is not None and ask(stream)


def stream_object_of(stream: object) -> object:
    """What has to stay alive for the stream's handle to stay valid."""
    return None if isinstance(stream, _INTEGERS) else stream


def hand_back(t: torch.Tensor, producer: int) -> None:
    """Makes the stream of `t`'s producer wait for torch's work so far."""
    _C.order(t, _C.current_stream(t), producer)


def hand_all_back(arrays: Iterable[_C.Taken]) -> None:
    """Makes the streams of the arrays that a wrapped call has used wait for that call."""
    for taken in arrays:
        # A captured call runs only at replays, and the user has to order a graph's inputs.
        if taken.stream and not _C.capturing(taken.tensor):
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
