"""Dask's arrays. Their __array__ drops the mask of masked chunks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import torch
from dask.array.utils import meta_from_array

from .records import Adapted, Lazy, Library

PROTOCOL = "dask"


def adapt(array: Any, dtype: torch.dtype | None) -> Adapted:
    if (
        not isinstance(meta_from_array(array), np.ndarray)
        or array.dtype.kind == "O"
        or math.isnan(array.size)
    ):
        return Adapted(PROTOCOL, array.compute())

    def load() -> Any:
        return np.asanyarray(array.compute())

    lazy = Lazy(array.shape, array.dtype, load, lambda: [((0,) * array.ndim, load())])
    return Adapted(PROTOCOL, lazy=lazy)


LIBRARY = Library(adapt)
