"""What we use of CuPy beyond its public interface.

If CuPy changes one of these names, each function gives the answer that holds memory for longer.
"""

from __future__ import annotations

import types
import warnings
from collections.abc import Callable
from typing import Any

import cupy

POOLED_MEMORY = getattr(cupy.cuda.memory, "PooledMemory", cupy.cuda.Memory)


def memory_owner(unowned_memory: Any) -> object:
    return getattr(unowned_memory, "_owner", None)


def pools_for(memory: Any, stream: int) -> bool:
    """Whether the memory returns to a pool that reuses it only on that stream."""
    try:
        pooled = type(memory) is POOLED_MEMORY
        return pooled and memory.__reduce__()[2][0].arena is memory.pool()._arena(stream)
    except (AttributeError, IndexError, TypeError):
        return False


def owns_stream(stream: Any) -> bool:
    """False for what Stream.from_external() returns."""
    return getattr(stream, "_foreign_stream_ref", True) is None


def call_when_pool_is_full(function: Callable[[], None]) -> None:
    """CuPy has no hook for that, but its last resort is gc.collect(), so it gets another `gc`."""

    def collect(*args: Any, **kwargs: Any) -> Any:
        collected = collect_garbage(*args, **kwargs)
        function()
        return collected

    try:
        collect_garbage = (gc := cupy.cuda.memory.gc).collect
        cupy.cuda.memory.gc = types.SimpleNamespace(**vars(gc) | {"collect": collect})
    except (AttributeError, TypeError):
        warnings.warn(
            f"the pool of CuPy {cupy.__version__} cannot wait for the memory that tensorconv_ext "
            "holds for queued work; if CuPy runs out of memory, lower TENSORCONV_CUDA_HOLD_MIB",
            RuntimeWarning,
            stacklevel=1,
        )
