"""Apache TVM. It is imported only when one of these functions is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._kernels.launch import Launcher, expect_callable, named_after
from ._kernels.writes import Writes, WritesOption, positional_names
from ._libraries import lazy

__all__ = ["wrap"]


def wrap(func: Callable[..., Any], *, writes: WritesOption | None = None) -> Callable[..., Any]:
    """Make a compiled TVM function take and return torch tensors, in-place outputs included.

    Each tensor or array, also inside containers, arrives C-contiguous and aligned: its own memory
    where possible, else a copy. On CUDA the function runs on TVM's stream, which is ordered with
    torch's both ways. No gradient is recorded.

    Args:
        func: The function.
        writes: The positions of the arguments that are written to. Each is written back if it was
            copied, and its autograd version goes up. Without it, each copy is compared with its
            original, which makes the host wait, and autograd misses a write to shared memory.

    Raises:
        ImportError: At a call, TVM is not installed.
        TypeError: `func` is not callable, or `writes` holds no positions.
        ValueError: At a call, `writes` names something that is no tensor, is read-only, overlaps
            itself or requires grad in grad mode. Nothing has been launched then. Without `writes`,
            the function has written to an array that is read-only or had to be copied.
        BufferError: At a call, a tensor is not dense memory.

    Example:
        >>> from tvm import compile, te
        >>> x = te.placeholder((2,))
        >>> function = te.create_prim_func([x, te.compute((2,), lambda i: x[i] + 1)])
        >>> add_one = tc.tvm.wrap(compile(function, target="llvm"), writes=[1])
        >>> add_one(torch.ones(2), result := torch.empty(2))
        >>> result.tolist()
        [2.0, 2.0]
    """
    expect_callable(func)
    declared = None if writes is None else Writes(writes, positional_names(func))

    def call(*args: Any, **kwargs: Any) -> Any:
        return Launcher(lazy.tvm_whole.TARGET, declared).launch(func, args, kwargs)

    return named_after(func, call)
