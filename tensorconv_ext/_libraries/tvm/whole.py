"""For the functions that need all of TVM. Its tensors alone come with the package tvm_ffi."""

from ... import _floors

try:
    _floors.require("tvm")  # importing it also gives tvm_ffi's tensors their TVM class
except ModuleNotFoundError as error:
    raise ImportError("this needs Apache TVM; install the package apache-tvm") from error

from .tensors import ROUTES, TARGET

__all__ = ["ROUTES", "TARGET"]
