"""TensorFlow's tensors."""

from .records import Library

# TensorFlow's DLPack capsules have no read-only flag, and its __dlpack__ takes only stream=None.
LIBRARY = Library(never_written=True, dlpack_always_orders=True)
