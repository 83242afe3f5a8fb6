"""JAX's arrays."""

from __future__ import annotations

from typing import Any

import jax
import torch

from .. import _C, _floors
from .records import Library

_floors.require("jax")

_DEVICE_ALIGNMENT = 16  # XLA refuses less
_NARROWED = {
    torch.int64: torch.int32,
    torch.uint64: torch.uint32,
    torch.float64: torch.float32,
    torch.complex128: torch.complex64,
}


def _fits(t: torch.Tensor, narrow: torch.dtype) -> bool:
    """A float may be rounded, but not to infinity."""
    if t.is_complex():
        return _fits(torch.view_as_real(t), torch.float32)
    if t.is_floating_point():
        return torch.equal(t.to(narrow).isinf(), t.isinf())
    return torch.equal(t.to(narrow).to(t.dtype).view(torch.int64), t.view(torch.int64))


def _copy_on_device(t: torch.Tensor) -> Any:
    """XLA lets go of foreign memory while its kernels still read it, and hides their stream.

    So JAX copies the values into memory of its own, and the tensor is held until that is done.
    """
    if t.data_ptr() % _DEVICE_ALIGNMENT:
        t = _C.tensor(_C.export(t))
    with jax.ensure_compile_time_eval():
        lent = jax.dlpack.from_dlpack(_C.export(t))
        return jax.numpy.array(lent, copy=True).block_until_ready()


def _take_on_host(exported: object) -> Any:
    try:
        return jax.dlpack.from_dlpack(exported)
    except RuntimeError as error:
        if not str(error).startswith("RESOURCE_EXHAUSTED"):
            raise
        raise MemoryError(
            f"JAX's copy of this tensor does not fit in host memory; convert it in parts ({error})"
        ) from None


def convert(t: torch.Tensor) -> Any:
    if t.layout == torch.strided:
        t = t.resolve_conj().resolve_neg()
        # JAX takes the axes in any order, but no gaps and no repeats.
        if not (
            t.is_contiguous()
            or t.permute(sorted(range(t.ndim), key=t.stride, reverse=True)).is_contiguous()
        ):
            t = t.contiguous()
    exported = _C.export(t)
    if (narrow := _NARROWED.get(t.dtype)) and not (jax.config.jax_enable_x64 or _fits(t, narrow)):
        raise OverflowError(
            f"JAX would narrow this {t.dtype} tensor to {narrow}, which cannot hold its values; "
            "set jax_enable_x64"
        )
    return _copy_on_device(t) if t.is_cuda else _take_on_host(exported)


def _is_random_key(array: Any) -> bool:
    return str(getattr(array, "dtype", "")).startswith("key<")


LIBRARY = Library(
    has_no_numbers=_is_random_key,
    # JAX's CUDA interface names no stream, and asking a host array for one costs a C++ exception.
    skipped_protocols=("__cuda_array_interface__", "__array_interface__"),
    protocols_agree=True,
    never_written=True,  # JAX's legacy DLPack capsules have no read-only flag
    dlpack_always_orders=True,
)
