"""The nulls of a column of Python objects."""

from __future__ import annotations

import re
import sys
from typing import Any

import numpy as np
import numpy.typing as npt

_NUMPY_TIMES: set[type] = {np.datetime64, np.timedelta64}
_FLOATS: set[type] = {float, np.float16, np.float32, np.float64}


def find_nulls(items: list[Any], kinds: set[type], with_nan: bool) -> npt.NDArray[np.bool_] | None:
    """`kinds` are the items' types. None if those rule nulls out."""
    pandas = sys.modules.get("pandas")
    nulls = set(map(type, (None, pandas.NA, pandas.NaT) if pandas else (None,)))
    # The null of these types is the one value that differs from itself.
    unequal = _NUMPY_TIMES | _FLOATS if with_nan else _NUMPY_TIMES
    if kinds.isdisjoint(nulls | unequal):
        return None
    return np.array([type(x) in nulls or (type(x) in unequal and x != x) for x in items])


def renumber(message: str, rows: npt.NDArray[np.intp]) -> str:
    """An error about the items that are not null, in terms of their `rows`."""
    return re.sub(r"(?<=[ :]data\[)\d+", lambda found: str(rows[int(found[0])]), message)
