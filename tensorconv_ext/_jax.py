"""to_jax()."""

from __future__ import annotations

from typing import Any

import torch

from . import _C, _registry

_NARROWED = {torch.int64: torch.int32, torch.uint64: torch.uint32}


def _refuse_wrapping(t: torch.Tensor) -> None:
    narrow = _NARROWED[t.dtype]
    if not torch.equal(t.to(narrow).to(t.dtype).view(torch.int64), t.view(torch.int64)):
        raise OverflowError(
            f"JAX would narrow this {t.dtype} tensor to {narrow}, which cannot hold its values; "
            "set jax_enable_x64"
        )


def to_jax(t: torch.Tensor) -> Any:
    """Share a tensor with JAX where JAX can, else copy it. Do not write to it afterwards."""
    import jax

    t = _registry.expect_tensor(t, "to_jax")
    if t.layout == torch.strided:
        t = t.resolve_conj().resolve_neg()
        # JAX takes the axes in any order, but no gaps and no repeats.
        if not t.permute(sorted(range(t.ndim), key=t.stride, reverse=True)).is_contiguous():
            t = t.contiguous()
    exported = _C.export(t)
    if t.dtype in _NARROWED and not jax.config.jax_enable_x64:
        _refuse_wrapping(t)
    return jax.dlpack.from_dlpack(exported)
