"""xarray's arrays. Their Arrow export is a table of values and coordinates, not the array."""

from __future__ import annotations

from typing import Any

import torch

from .records import Adapted, Library


def adapt(array: Any, dtype: torch.dtype | None) -> Adapted:
    return Adapted("xarray", array.data)


LIBRARY = Library(adapt, tabular=True, rows=lambda array: getattr(array, "variable", array))
