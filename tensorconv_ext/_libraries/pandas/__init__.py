"""pandas' objects, by position. pyarrow is not needed."""

from ... import _floors

_floors.require("pandas")
