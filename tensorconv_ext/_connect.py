"""Hands the compiled module what it needs from the package, so that it imports none of it."""

from __future__ import annotations

from . import _C
from ._batches.collate import allocate_shared
from ._compile import hook
from ._kernels.streams import owns_its_stream
from ._libraries import lazy, lookup
from ._plan import Plan
from ._registry import function_inputs, tables
from ._registry.tensor_like import TensorLike


def connect() -> None:
    _C.connect(
        library_of=lookup.library_of,
        functions_for=tables.functions_for,
        make_plan=Plan,
        allocate_shared=allocate_shared,
        stream_libraries=lookup.stream_libraries(),
        tvm_routes=lambda: lazy.tvm_whole.ROUTES,
        convert_in_forward=function_inputs.convert_in_forward,
        owns_its_stream=owns_its_stream,
        tensor_like=TensorLike,
    )
    tables.publish()
    hook.install()
