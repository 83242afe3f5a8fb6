"""The paths under which pickles store the public functions and classes.

pickle stores `__module__` and `__qualname__`. Each public name gets the path by which users import
it, so a private module can move without breaking a pickle.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch

# The private modules that released pickles name, each with its public names. No row ever changes.
RELEASED_PATHS = {
    "_C": """as_tensor asarray explain export from_array_interface from_cuda_array_interface
        from_dlpack from_numpy from_tvm frombuffer index_tensor is_tensor_like new_tensor shape_of
        stack tensor to_numpy to_tvm""",
    "_batches.columns": "columns",
    "_batches.padding": "pad",
    "_batches.to_image": "to_image",
    "_collate": "collate",
    "_exports": "to_cupy to_jax to_numba",
    "_images": "image_to_tensor",
    "_kernels.lending": "lend",
    "_kernels.pointers": "from_pointer",
    "_kernels.streams": "borrow record_stream",
    "_plan": "Plan",
    "_registry.factories": "conversions",
    "_registry.registration": """Registration register_tensor_conversion_function
        register_tensor_shape_conversion_function""",
    "_registry.tensor_like": "TensorLike",
    "_sparse.constructors": """sparse_coo_tensor sparse_csr_tensor validate_sparse_coo_args
        validate_sparse_csr_args""",
}


def public_objects(module: ModuleType) -> Iterator[tuple[ModuleType, Any]]:
    """The functions and classes in `__all__`, and in that of each module there, with the module."""
    for value in map(vars(module).__getitem__, module.__all__):
        yield from public_objects(value) if inspect.ismodule(value) else [(module, value)]


def _module_at(path: str) -> ModuleType:
    """The real module, or else an empty one. pickle looks in sys.modules before it searches."""
    if path not in sys.modules:
        parent = _module_at(path.rpartition(".")[0])
        if not (hasattr(parent, "__path__") and importlib.util.find_spec(path)):
            sys.modules[path] = importlib.util.module_from_spec(ModuleSpec(path, None))
    return sys.modules.get(path) or importlib.import_module(path)


def set_paths(package: ModuleType) -> None:
    for module, value in public_objects(package):
        # From protocol 4 on, pickle stores a method under the method's own `__module__`.
        methods = filter(inspect.isfunction, vars(value).values()) if type(value) is type else ()
        for named in (value, *methods):
            named.__module__ = module.__name__
    for path, names in RELEASED_PATHS.items():
        old = vars(_module_at(f"{package.__name__}.{path}"))
        for name in names.split():
            old.setdefault(name, getattr(package, name))
    # add_safe_globals([Plan]) lets torch.load(weights_only=True) take only today's path. A Plan is
    # three strings and runs no code, so its old path is allowed here. No function's ever is.
    torch.serialization.add_safe_globals([(package.Plan, f"{package.__name__}._plan.Plan")])
