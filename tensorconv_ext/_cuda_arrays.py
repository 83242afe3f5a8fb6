"""Tensors as the device arrays of CuPy and Numba."""

from __future__ import annotations

from typing import Any

import torch

from . import _C, _registry
from ._streams import LEGACY_STREAM, handle_of, keeper_of


def _cuda_tensor(value: object, function: str) -> torch.Tensor:
    t = _registry.expect_tensor(value, function)
    if not t.is_cuda:
        raise BufferError(
            f"{function}() shares a CUDA tensor, but this one is on {t.device}; call cuda() first"
        )
    return t


def to_cupy(t: torch.Tensor) -> Any:
    """Share a CUDA tensor with CuPy, whose current stream waits for torch's pending work."""
    t = _cuda_tensor(t, "to_cupy")
    exported = _C.export(t)
    import cupy

    with torch.cuda.device(t.device), cupy.cuda.Device(t.device.index):
        return cupy.from_dlpack(exported)


def to_numba(t: torch.Tensor, *, stream: Any = None) -> Any:
    """Share a CUDA tensor with Numba.

    `stream`, a Numba stream, waits for torch's pending work and becomes the array's own. Without
    it, that is the legacy default stream.
    """
    t = _cuda_tensor(t, "to_numba")
    from numba import cuda

    handle = LEGACY_STREAM if stream is None else handle_of(stream)
    exported = _C.export_to_stream(t, handle, keeper_of(stream))
    try:
        # Numba would block the host on a declared stream. The event has done that job.
        interface = exported.__cuda_array_interface__ | {"stream": None}
    except AttributeError:
        raise TypeError(f"Numba has no {t.dtype}; cast or view the tensor first") from None
    # Numba puts an import on the device of the current context.
    with torch.cuda.device(t.device), cuda.gpus[t.device.index]:
        array = cuda.from_cuda_array_interface(interface, owner=exported)
        if handle != LEGACY_STREAM:
            native = isinstance(stream, cuda.cudadrv.driver.Stream)
            array.stream = stream if native else cuda.external_stream(handle)
    return array
