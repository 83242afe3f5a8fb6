"""The arrays of a TVM from before tvm_ffi. They declare no stream."""

from ... import _floors
from ..records import Library

_floors.require("tvm")

# Such a TVM is below the floor, so only a build that tells no version gets this far.
LIBRARY = Library(launches_on_default_stream=True)
