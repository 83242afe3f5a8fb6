"""Numba's managed and mapped arrays, which are ndarrays too."""

from __future__ import annotations

from typing import Any

import torch

from .. import _C
from .._kernels.streams import refuse_under_capture
from . import numba_arrays


def _wait_for_kernels(array: Any, dtype: torch.dtype | None) -> None:
    """A slice has lost the CUDA interface, so the host reads it, once its array's work is done."""
    whole = array
    while whole is not None and not hasattr(whole, "gpu_data"):
        whole = getattr(whole, "base", None)
    if whole is None or whole is array or not array.size:
        return
    t = _C.take(numba_arrays.first_byte(whole)).tensor
    refuse_under_capture(
        t, "reading a slice of Numba's managed or mapped array", "slice the tensor"
    )
    torch.cuda.current_stream(t.device).synchronize()


LIBRARY = numba_arrays.LIBRARY._replace(adapt=_wait_for_kernels)
