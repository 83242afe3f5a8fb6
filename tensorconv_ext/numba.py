"""Numba's kernels, streams and memory. Numba is imported only when a function here needs it."""

from __future__ import annotations

from typing import Any

from ._kernels.launch import expect_callable
from ._kernels.writes import WritesOption
from ._libraries import lazy

__all__ = ["stream", "use_torch_allocator", "wrap"]


def wrap(kernel: Any, *, writes: WritesOption) -> Any:
    """Make a `@cuda.jit` kernel take CUDA tensors, or an `@njit` function take host tensors.

    Each tensor, also inside containers and in keywords, arrives as a C-contiguous array: its own
    memory where possible, else a copy. Arrays that a function returns become tensors. A kernel runs
    on the tensors' device and on the stream that is current for torch at that moment. No gradient
    is recorded, so call it inside an `autograd.Function` or a custom op to get one.

    Args:
        kernel: The kernel or function. A kernel's result is launched as `wrapped[blocks,
            threads](...)`, `wrapped[blocks, threads, 0, shared_bytes](...)` or
            `wrapped.forall(count)(...)`.
        writes: The positions or names of the arguments that are written to, or `()`. Each is
            written back if it was copied, and its autograd version goes up. A write to any other
            argument may be lost.

    Raises:
        TypeError: `kernel` is not callable, or `writes` holds no positions or names. At a call,
            Numba lacks a tensor's dtype.
        ValueError: At a call, a tensor is on the wrong device, the launch names another stream
            than torch's, or `writes` names something that is no tensor, is read-only, overlaps
            itself or requires grad in grad mode. Nothing has been launched then.
        BufferError: At a call, a tensor is not dense memory.

    Example:
        >>> import numba
        >>> @numba.njit
        ... def double(x, out):
        ...     out[:] = 2 * x
        >>> grid = torch.zeros(2, 2)
        >>> tc.numba.wrap(double, writes=["out"])(torch.ones(2), grid[:, 0])
        >>> grid.tolist()
        [[2.0, 0.0], [2.0, 0.0]]
    """
    expect_callable(kernel)
    if hasattr(kernel, "forall"):
        return lazy.numba_kernels.Kernel(kernel, writes)
    return lazy.numba_functions.wrap(kernel, writes)


def stream(stream: object = None) -> Any:
    """Give torch's stream as a stream of `numba.cuda`.

    Args:
        stream: A stream of torch, or of any library, or a handle. By default it is torch's current
            stream on the current device, at the time of this call.

    Raises:
        TypeError: `stream` is no stream.
        ValueError: The handle is no stream's.

    Example:
        >>> from numba import cuda
        >>> array = cuda.to_device(np.ones(4), stream=tc.numba.stream())
    """
    return lazy.numba_streams.stream(stream)


def use_torch_allocator() -> None:
    """Make Numba allocate device memory from torch's caching allocator from now on.

    torch's statistics and limits then cover Numba's arrays, and running out raises Numba's
    `CudaAPIError`. The arrays are safe on Numba's own streams, on torch's current one and on those
    that `stream()` has given. Calling it again is harmless.

    Raises:
        RuntimeError: Numba has used a device already, and so keeps its own allocator.

    Example:
        >>> from numba import cuda
        >>> tc.numba.use_torch_allocator()
        >>> array = cuda.device_array(1 << 20, "uint8")
        >>> torch.cuda.memory_allocated() >= array.nbytes
        True
    """
    lazy.numba_pool.install()
