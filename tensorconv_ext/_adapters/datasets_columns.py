"""The lazy columns of Hugging Face's datasets, for which each access is a query."""

from __future__ import annotations

from typing import Any

import torch

from . import sequences
from .records import Adapted

_FEW_ROWS = 64  # more are read block by block


def adapt(column: Any, dtype: torch.dtype | None) -> Adapted | None:
    rows = column[:] if len(column) <= _FEW_ROWS else None
    return Adapted("sequence", rows) if type(rows) is list else None


LIBRARY = sequences.LIBRARY._replace(adapt=adapt)
