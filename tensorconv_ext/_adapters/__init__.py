"""Adapters for libraries whose objects need more than a protocol. Each loads on first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch


class Adapted(NamedTuple):
    """What an adapter makes of an object: something that can be read, or a reason why not."""

    protocol: str
    value: object = None
    copied: bool = False  # `value` shares no memory with the object
    refusal: Exception | None = None


# It gets the object, the requested dtype, and whether the values will go unread. None leaves the
# object to the protocols.
Adapter = Callable[[Any, "torch.dtype | None", bool], "Adapted | None"]

# From a base class, by its top-level package and its name, to the module with its `adapt`.
_MODULES = {
    ("h5py", "Dataset"): "hdf5",
    ("pandas", "DataFrame"): "pandas_data",
    ("pandas", "ExtensionArray"): "pandas_data",
    ("pandas", "Index"): "pandas_data",
    ("pandas", "Series"): "pandas_data",
    ("scipy", "_spbase"): "scipy_sparse",
    ("torch", "TypedStorage"): "storage",
    ("torch", "UntypedStorage"): "storage",
    ("xarray", "DataArray"): "xarray_data",
    ("xarray", "Variable"): "xarray_data",
}


def find(cls: type) -> Adapter | None:
    """The compiled module asks once for each type."""
    for base in cls.__mro__:
        package = str(getattr(base, "__module__", "")).partition(".")[0]
        if name := _MODULES.get((package, base.__name__)):
            adapter: Adapter = importlib.import_module(f"{__name__}.{name}").adapt
            return adapter
    return None
