"""ctypes arrays whose class gives its own items, such as Warp's vectors and matrices.

Their buffer may be flat where the items are rows, or hold the bits of 16-bit floats as integers.
"""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from .records import Adapted, Library


def adapt(array: Any, dtype: torch.dtype | None) -> Adapted | None:
    if len(array) == 0:
        return None
    given, stored = array[0], ctypes.Array.__getitem__(array, 0)
    holds_bits = isinstance(stored, int) and not hasattr(given, "__index__")
    if len(array) == ctypes.Array.__len__(array) and not holds_bits:
        return None
    return Adapted("sequence", [array[i] for i in range(len(array))])


LIBRARY = Library(adapt)
