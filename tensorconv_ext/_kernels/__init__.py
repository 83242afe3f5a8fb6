"""Streams, and what other libraries' kernels need to work on tensors."""
