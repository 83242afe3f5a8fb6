"""h5py datasets, read straight into the memory that becomes the tensor."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import torch

from . import Adapted

PROTOCOL = "h5py"


def _read_as(stored: np.dtype[Any], requested: torch.dtype | None) -> np.dtype[Any]:
    """HDF5 swaps bytes and casts as it reads. But it clamps where torch wraps."""
    name = str(requested).removeprefix("torch.")
    widens = re.fullmatch(r"u?int(8|16|32|64)", name) and np.can_cast(stored, name)
    if stored.kind in "iuf" and (widens or name in ("float32", "float64")):
        return np.dtype(name)
    return stored.newbyteorder("=")


def adapt(dataset: Any, dtype: torch.dtype | None, skip_values: bool) -> Adapted | None:
    if dataset.shape is None:
        why = f"the dataset {dataset.name} has a null dataspace, and so no shape and no values"
        return Adapted(PROTOCOL, refusal=ValueError(why))
    stored = dataset.dtype
    if stored.kind == "O" and not isinstance((stored.metadata or {}).get("vlen"), np.dtype):
        why = f"the dataset {dataset.name} holds text or references, which are no numbers"
        return Adapted(PROTOCOL, refusal=TypeError(why))
    if stored.kind == "O" or stored.subdtype:
        return None
    if stored.kind not in "biufc" or skip_values:
        stand_in = np.zeros((), stored.newbyteorder("="))
        strides = (0,) * len(dataset.shape)
        return Adapted(
            PROTOCOL, np.ndarray(dataset.shape, stand_in.dtype, stand_in, 0, strides), True
        )
    # Zeroed pages cost nothing, and HDF5 skips the chunks of a dataset that has no fill value.
    array = np.zeros(dataset.shape, _read_as(stored, dtype))
    if array.size:
        dataset.read_direct(array)
    return Adapted(PROTOCOL, array, copied=True)
