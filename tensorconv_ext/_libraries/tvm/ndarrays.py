"""The arrays of a TVM from before tvm_ffi. They declare no stream."""

from ..records import Library

# Such a TVM is below the floor, so only a build that tells no version gets this far.
LIBRARY = Library(launches_on_default_stream=True)
