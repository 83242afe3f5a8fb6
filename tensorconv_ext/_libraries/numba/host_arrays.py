"""Numba's managed and mapped arrays, which are ndarrays too."""

from __future__ import annotations

from typing import Any

import torch

from ... import _C
from . import _compat, arrays


def _wait_for_kernels(array: Any) -> None:
    """A slice has lost the CUDA interface and the stream, so those of its whole array count."""
    whole = array
    while whole is not None and not hasattr(whole, "gpu_data"):
        whole = getattr(whole, "base", None)
    # A forked child and a stream's host function can use the memory, but not CUDA.
    if whole is None or not array.size or _compat.was_forked() or _compat.on_foreign_thread():
        return
    t = _C.take(arrays.first_byte(whole)).tensor
    _C.refuse_under_capture(
        t, "reading a slice of Numba's managed or mapped array", "slice the tensor"
    )
    torch.cuda.current_stream(t.device).synchronize()


LIBRARY = arrays.LIBRARY._replace(before_host_access=_wait_for_kernels)
