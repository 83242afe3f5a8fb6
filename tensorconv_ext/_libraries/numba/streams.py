"""Numba's objects for the streams of torch and of other libraries."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import torch
from numba import cuda

from ..._C import LEGACY_STREAM, PER_THREAD_STREAM
from ..._kernels.streams import handle_of, is_torchs_own
from ..records import Library
from . import _compat
from .arrays import context_of

# The streams that stream() has returned, each with its device. The shared pool has to order them
# one by one. Numba's own streams are blocking, so an event on the legacy stream covers those.
_GIVEN_OUT: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def _new_stream(device: int, handle: int) -> Any:
    return context_of(device).create_external_stream(0 if handle == LEGACY_STREAM else handle)


# Numba caches a launch's configuration by the stream object, so a new object would miss each time.
stream_for_launch = functools.lru_cache(256)(_new_stream)
# torch's own streams never end, and are few.
_lasting_stream = functools.cache(_new_stream)


def stream(given: Any) -> Any:
    if isinstance(given, cuda.cudadrv.driver.Stream):
        return given
    given = torch.cuda.current_stream() if given is None else given
    handle, of_torch = handle_of(given), isinstance(given, torch.Stream)
    device = given.device.index if of_torch else torch.cuda.current_device()
    if is_torchs_own(given):
        made = _lasting_stream(device, handle)
    else:
        made = _new_stream(device, handle)
        made.wrapped_stream = given  # keeps the stream alive
    if handle > PER_THREAD_STREAM:
        _GIVEN_OUT[made] = device
    return made


def given_out(device: int) -> dict[int, Any]:
    """The live streams that stream() has returned for the device, by their handles."""
    streams = [reference() for reference in _GIVEN_OUT.keyrefs()]  # another thread may add one
    return {handle_of(s): s for s in streams if s is not None and _GIVEN_OUT[s] == device}


# Old releases have no __cuda_stream__.
LIBRARY = Library(stream_handle=int, owns_stream=_compat.owns_stream)
