"""CuPy. Its modules are imported one by one, as they are needed."""

from ... import _floors

_floors.require("cupy")
