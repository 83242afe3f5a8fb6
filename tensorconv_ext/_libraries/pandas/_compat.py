"""What we use of pandas beyond its public interface.

The public ways to a frame's values and dtypes either copy them, or cost more for each column.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import numpy.typing as npt


def only_block(frame: Any) -> Any:
    """The values of a frame that keeps all columns in one block, in their order. Else None."""
    blocks = frame._mgr.blocks
    if len(blocks) != 1:
        return None
    places = blocks[0].mgr_locs.indexer
    return blocks[0].values if type(places) is slice and places.step == 1 else None


def blocks(frame: Any) -> list[tuple[Any, npt.NDArray[np.intp]]]:
    """Each block's values, and the numbers of its columns.

    An ndarray has a row for each column. An extension array is one column, or has such rows too.
    """
    return [(block.values, block.mgr_locs.as_array) for block in frame._mgr.blocks]


def column_array(frame: Any, number: int) -> Any:
    """The ndarray or extension array of a column."""
    return frame._get_column_array(number)


def array_of(series_or_index: Any) -> Any:
    """The ndarray or extension array behind a Series or an Index."""
    return series_or_index._values


def values_and_nulls(nullable: Any) -> tuple[npt.NDArray[Any], npt.NDArray[np.bool_]]:
    """Of an IntegerArray, a FloatingArray or a BooleanArray."""
    return nullable._data, nullable._mask
