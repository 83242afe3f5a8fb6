"""polars."""

from ... import _floors

_floors.require("polars")
