"""Finds the adapter of a type. Each is imported when it is first needed, as is its library."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from .. import _compat, _floors
from .records import Allocation, Library

_ANY_CLASS = "*"
# From a base class, by its top-level package and its name, to the adapter.
_ADAPTERS = {
    ("astropy", "BaseColumn"): "astropy",
    ("astropy", "Quantity"): "astropy",
    ("awkward", "Array"): "awkward",
    ("collections", "Sequence"): "sequences",
    ("_cffi_backend", "_CDataBase"): "cffi",
    ("_ctypes", "_Pointer"): "ctypes_pointers",
    ("_ctypes", "CArgObject"): "ctypes_pointers",
    ("ctypes", "c_char_p"): "ctypes_pointers",
    ("ctypes", "c_void_p"): "ctypes_pointers",
    ("ctypes", "c_wchar_p"): "ctypes_pointers",
    ("cupy", "ndarray"): "cupy.arrays",
    ("cupyx", _compat.SCIPY_SPARSE_BASE): "cupy.sparse",
    ("cupyx", "spmatrix"): "cupy.sparse",  # the only base in CuPy 14.0 and 14.1
    ("dask", "Array"): "dask",
    ("datasets", "Column"): "datasets",
    ("h5py", "Dataset"): "h5py",
    ("jax", _ANY_CLASS): "jax",
    ("jaxlib", _ANY_CLASS): "jax",
    ("numba", "DeviceNDArrayBase"): "numba.arrays",
    ("numba", "ManagedNDArray"): "numba.host_arrays",
    ("numba", "MappedNDArray"): "numba.host_arrays",
    ("pandas", "DataFrame"): "pandas",
    ("pandas", "ExtensionArray"): "pandas",
    ("pandas", "Index"): "pandas",
    ("pandas", "Series"): "pandas",
    ("pint", "PlainQuantity"): "pint",
    ("pint", "Quantity"): "pint",  # the only base before pint 0.20
    ("polars", "DataFrame"): "polars",
    ("polars", "Series"): "polars",
    ("pyarrow", _ANY_CLASS): "pyarrow",
    ("scipy", _compat.SCIPY_SPARSE_BASE): "scipy",
    ("scipy", "spmatrix"): "scipy",  # the only base before SciPy 1.11
    ("sparse", "SparseArray"): "pydata_sparse",
    ("tensorflow", _ANY_CLASS): "tensorflow",
    ("torch", "TypedStorage"): "storage",
    ("torch", "UntypedStorage"): "storage",
    ("tvm", "NDArray"): "tvm.ndarrays",
    ("xarray", "DataArray"): "xarray",
    ("xarray", "Variable"): "xarray",
    ("zarr", "Array"): "zarr",
}
# The library whose floor is checked before an adapter is imported.
_NEEDS = {
    "cupy.arrays": "cupy",
    "cupy.kernels": "cupy",
    "cupy.pool": "cupy",
    "cupy.sparse": "cupy",
    "jax": "jax",
    "pandas": "pandas",
    "polars": "polars",
    "pyarrow": "pyarrow",
    "tvm.ndarrays": "tvm",
}
# The adapters that have a `stream_object`, by a module whose import shows that it is needed.
_STREAM_ADAPTERS = {"cupy.cuda.memory": "cupy.arrays"}
_importing: list[int] = []  # the threads that are inside adapter()


def _finish_imports() -> None:
    """A child would wait for good on the lock of a module that another thread was importing.

    The wait has a limit, since that import may itself need a module that this thread is importing.
    """
    deadline = time.monotonic() + 10
    while set(_importing) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


os.register_at_fork(before=_finish_imports)


@functools.cache
def adapter(name: str) -> Any:
    _importing.append(threading.get_ident())
    try:
        if name in _NEEDS:
            _floors.require(_NEEDS[name])
        return importlib.import_module(f".{name}", __package__)
    finally:
        _importing.remove(threading.get_ident())


def _library(name: str) -> Library:
    library: Library = adapter(name).LIBRARY
    return library


def adapter_name(cls: type) -> str | None:
    if issubclass(cls, ctypes.Array) and cls.__getitem__ is not ctypes.Array.__getitem__:
        return "ctypes_items"
    # Before its release 0.1.3 the class names "core" as its module, as any project's might.
    if getattr(sys.modules.get("tvm_ffi"), "Tensor", None) in cls.__mro__:
        return "tvm.tensors"
    for base in cls.__mro__:
        package = str(getattr(base, "__module__", "")).partition(".")[0]
        if name := _ADAPTERS.get((package, base.__name__)) or _ADAPTERS.get((package, _ANY_CLASS)):
            return name
    return None


def library_of(cls: type) -> Library | None:
    """The compiled module asks once for each type."""
    name = adapter_name(cls)
    return None if name is None else _library(name)


def allocation_of(array: object, stream: int) -> Allocation | None:
    """For the array that another library's array was made over. None if its library is unknown."""
    library = None if array is None else library_of(type(array))
    return library.allocation(array, stream) if library and library.allocation else None


def _stream_library(name: str) -> Library:
    """Any library's device array leads here, so a release below the floor is passed over."""
    if _floors.is_too_old(_NEEDS[name]):
        return Library(stream_object=lambda handle, device: None)
    return _library(name)


def stream_libraries() -> dict[str, Callable[[], Library]]:
    return {key: functools.partial(_stream_library, name) for key, name in _STREAM_ADAPTERS.items()}


@functools.cache
def tvm_adapter() -> Any:
    """For the functions that need all of TVM. Its tensors alone come with the package tvm_ffi."""
    try:
        importlib.import_module("tvm")  # gives tvm_ffi's tensors their TVM class
    except ModuleNotFoundError as error:
        raise ImportError("this needs Apache TVM; install the package apache-tvm") from error
    _floors.require("tvm")
    return adapter("tvm.tensors")
