"""TensorFlow's tensors."""

from .records import Library

# Its legacy DLPack capsules cannot say read-only, and its __dlpack__ takes no stream but None.
LIBRARY = Library(never_written=True, dlpack_always_orders=True)
