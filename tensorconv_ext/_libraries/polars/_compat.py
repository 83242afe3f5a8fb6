"""What we use of polars beyond its public interface, which costs more for each column."""

from typing import Any


def dtype_names(frame: Any) -> list[str]:
    """Of each column, as a printed frame abbreviates it: "f64", "object"."""
    names: list[str] = frame._df.dtype_strings()
    return names
