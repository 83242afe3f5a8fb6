"""CuPy's kernels, streams and memory. CuPy is imported only when a function here is called."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ._kernels.launch import expect_callable
from ._kernels.writes import WritesOption
from ._libraries import lazy

__all__ = ["stream", "use_torch_allocator", "wrap"]


def wrap(func: Callable[..., Any], *, writes: WritesOption) -> Callable[..., Any]:
    """Make a RawKernel, an ElementwiseKernel or any CuPy function take and return tensors.

    Each tensor, also inside containers and in keywords, arrives as a C-contiguous array: its own
    memory where possible, else a copy. The call runs on the tensors' device and on the stream that
    is current for torch at that moment. It records no gradient, so call it inside an
    `autograd.Function` or a custom op to get one.

    Args:
        func: The kernel or function. The result is called in the same way.
        writes: The positions or keywords of the arguments that are written to, or `()`. For a
            RawKernel they are positions in its `args`. Each is written back if it was copied, and
            its autograd version goes up. A write to any other argument may be lost.

    Raises:
        TypeError: `func` is not callable, or `writes` holds no positions or keywords. At a call,
            CuPy lacks a tensor's dtype.
        ValueError: At a call, a tensor is on the host or on another device than the rest, or
            `writes` names something that is no tensor, is read-only, overlaps itself or requires
            grad in grad mode. Nothing has been launched then.
        BufferError: At a call, a tensor is not dense memory.

    Example:
        >>> import cupy
        >>> kernel = cupy.ElementwiseKernel("T x", "T y", "y = x * x", "square")
        >>> square = tc.cupy.wrap(kernel, writes=["y"])
        >>> x, grid = torch.tensor([2.0, 3.0]).cuda(), torch.zeros(2, 2).cuda()
        >>> column = square(x, grid[:, 0])
        >>> grid.tolist()
        [[4.0, 0.0], [9.0, 0.0]]
    """
    expect_callable(func)
    return lazy.cupy_kernels.wrap(func, writes)


def stream(stream: object = None) -> Any:
    """Give torch's stream as a `cupy.cuda.Stream`.

    Args:
        stream: A stream of torch, or of any library, or a handle. By default it is torch's current
            stream on the current device, at the time of this call.

    Raises:
        TypeError: `stream` is no stream.
        ValueError: The handle is no stream's.

    Example:
        >>> import cupy
        >>> with tc.cupy.stream():  # CuPy works on torch's stream here
        ...     array = cupy.zeros(4)
    """
    return lazy.cupy_streams.stream(stream)


def use_torch_allocator() -> None:
    """Make CuPy allocate device memory from torch's caching allocator from now on.

    torch's statistics and limits then cover CuPy's new arrays, and running out raises CuPy's
    `OutOfMemoryError`. Arrays that exist stay valid. Calling it again is harmless.

    Raises:
        RuntimeError: torch finds no CUDA device.

    Example:
        >>> import cupy
        >>> tc.cupy.use_torch_allocator()
        >>> array = cupy.empty(1 << 20, "uint8")
        >>> torch.cuda.memory_allocated() >= array.nbytes
        True
    """
    lazy.cupy_pool.install()
