"""torch's typed and untyped storages."""

from __future__ import annotations

from typing import Any

import torch

from .. import _compat
from .records import Adapted, Library


def adapt(storage: Any, dtype: torch.dtype | None) -> Adapted:
    """A typed storage keeps its dtype. An untyped one holds `dtype`, or else bytes."""
    if isinstance(storage, torch.TypedStorage):
        storage, dtype = _compat.untyped(storage), storage.dtype
    dtype = dtype or torch.uint8
    if storage.nbytes() % dtype.itemsize:
        why = (
            f"the {storage.nbytes()} bytes of this storage are no whole number of {dtype} elements"
        )
        return Adapted("storage", refusal=ValueError(why))
    return Adapted("storage", torch.empty(0, dtype=dtype, device=storage.device).set_(storage))


LIBRARY = Library(adapt)
