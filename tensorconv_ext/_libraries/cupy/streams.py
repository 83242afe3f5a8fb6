"""CuPy's streams, and its objects for the streams of other libraries."""

from __future__ import annotations

import types
from typing import Any

import cupy
import torch

from ... import _C
from ..._C import LEGACY_STREAM, PER_THREAD_STREAM
from ..._kernels.streams import handle_of
from ..records import Library
from . import _compat

# CuPy's objects for the streams that are known only by their handles, and are not kept alive.
_BARE_STREAMS = {LEGACY_STREAM: cupy.cuda.Stream.null, PER_THREAD_STREAM: cupy.cuda.Stream.ptds}


def foreign_stream(handle: int, owner: object = None) -> Any:
    """CuPy's object for another library's stream. It holds `owner`, which holds the stream."""
    if handle in _BARE_STREAMS and (owner is None or handle <= PER_THREAD_STREAM):
        return _BARE_STREAMS[handle]
    offer = types.SimpleNamespace(__cuda_stream__=lambda: (0, handle), owner=owner)
    stream = cupy.cuda.Stream.from_external(offer)
    return _BARE_STREAMS.setdefault(handle, stream) if owner is None else stream


def stream(given: object) -> Any:
    if given is None:
        return foreign_stream(_C.current_stream(torch.cuda.current_device()))
    if isinstance(given, cupy.cuda.Stream):
        return given
    # A torch.Stream is not worth holding: torch never destroys a stream, nor keeps one alive.
    owner = None if isinstance(given, torch.Stream | int) else given
    return foreign_stream(handle_of(given), owner)


def owner_of(stream: Any) -> object:
    """The stream object, unless holding it would keep no stream alive."""
    return None if stream is _BARE_STREAMS.get(stream.ptr) else stream


def current_handle(device: int) -> int:
    handle: int = cupy.cuda.get_current_stream(device).ptr
    return handle


def object_for(handle: int, device: int) -> object:
    current = cupy.cuda.get_current_stream(device)
    return owner_of(current) if current.ptr == handle else None


LIBRARY = Library(owns_stream=_compat.owns_stream)
