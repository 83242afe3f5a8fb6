"""CuPy's kernels and functions, on tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import cupy
import torch

from ... import _C
from ..._kernels.launch import Launcher, named_after
from ..._kernels.streams import refuse_other_stream
from ..._kernels.target import DEVICE_DTYPES, Target
from ..._kernels.writes import Writes, WritesOption, positional_names
from . import sparse
from .arrays import TorchBlock
from .pool import allocate
from .streams import foreign_stream

_ndarray, _Pointer, _Memory = cupy.ndarray, cupy.cuda.MemoryPointer, cupy.cuda.UnownedMemory


def _make_array(
    owner: object,
    address: int,
    size: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: Any,
    device: int,
) -> Any:
    return _ndarray(shape, dtype, _Pointer(_Memory(address, size, owner, device), 0))


def _adopt(array: Any) -> torch.Tensor | None:
    """A tensor on the block's own storage, if torch allocated the array for its current stream.

    Unlike an import, such a tensor needs no hold, and so no event as it dies.
    """
    block, dtype = array.data.mem, getattr(torch, array.dtype.name, None)
    if not isinstance(block, TorchBlock) or dtype not in DEVICE_DTYPES or not array.dtype.isnative:
        return None
    start = array.data.ptr - block.ptr
    if not array.flags.c_contiguous or start % array.itemsize or array.size == 0:
        return None
    if _C.stream_handle(block.stream.ptr) != _C.current_stream(block.device_id):
        return None
    empty = torch.empty(0, dtype=dtype, device=block.tensor.device)
    # With no strides, set_() takes C order.
    return empty.set_(block.tensor.untyped_storage(), start // array.itemsize, array.shape, ())


class _CuPy(Target):
    name = "CuPy"
    array_class = _ndarray
    device_type = "cuda"
    dtypes = DEVICE_DTYPES
    make_array = staticmethod(_make_array)

    def __init__(self, reaches_other_arrays: bool) -> None:
        # Unlike a kernel, a function can use arrays that are not among its arguments. Their work is
        # on CuPy's current stream, so the call has to be ordered with that stream both ways.
        self.reaches_other_arrays = reaches_other_arrays

    def arrays_in(self, value: object) -> list[Any]:
        if _C.library_of(value) is sparse.LIBRARY:
            return [part for part in vars(value).values() if self.is_array(part)]
        return super().arrays_in(value)

    def first_byte(self, array: Any) -> object:
        return _ndarray((1,), "u1", array.data) if array.size else None

    def run(self, device: int, work: Callable[[], Any]) -> Any:
        def on_torchs_stream() -> Any:
            theirs, ours = cupy.cuda.get_current_stream(device), _C.current_stream(device)
            capturing = _C.capturing(device)
            # A captured call runs only at replays, and the user has to order a graph's inputs.
            if ordered := self.reaches_other_arrays and not capturing:
                _C.order(device, theirs.ptr, ours)
            try:
                # CuPy's own object is preferred, since it keeps the stream alive for the results.
                with theirs if theirs.ptr == ours else foreign_stream(ours):
                    if not capturing:
                        return work()
                    # Each replay writes to the temporaries, so they must come from the graph's own
                    # pool. CuPy's pool would give their memory to other arrays.
                    with cupy.cuda.using_allocator(allocate):
                        return work()
            finally:
                theirs.use()  # leaving a `with` block forgets a stream that was chosen by use()
                if ordered:
                    _C.order(device, ours, theirs.ptr)

        return _C.on_device(device, on_torchs_stream)

    def from_result(self, value: Any) -> Any:
        if isinstance(value, _ndarray):
            adopted = _adopt(value)
            return _C.take(value).tensor if adopted is None else adopted
        return _C.take(value).tensor if _C.library_of(value) is sparse.LIBRARY else value


_TARGET, _FUNCTION_TARGET = _CuPy(reaches_other_arrays=False), _CuPy(reaches_other_arrays=True)


def _without_stream(kernel: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, stream: object = None, **kwargs: Any) -> Any:
        if stream is not None:
            refuse_other_stream(stream, _C.current_stream(torch.cuda.current_device()))
        return kernel(*args, **kwargs)

    return named_after(kernel, call)


def _wrap_raw(kernel: Any, writes: WritesOption) -> Callable[..., Any]:
    written = Writes(writes)
    if names := [key for key in written.keys if isinstance(key, str)]:
        raise TypeError(
            f"writes has the name {names[0]!r}, but a raw kernel's parameters have none; pass "
            "positions in args"
        )
    launch, kernel_call = Launcher(_TARGET, written).launch, _without_stream(kernel)

    def call(grid: Any, block: Any, args: Any, shared_mem: int = 0, **options: Any) -> Any:
        if not isinstance(args, tuple | list):
            raise TypeError(f"args is a {type(args).__name__}, but it must be a tuple")
        options["shared_mem"] = shared_mem
        return launch(lambda *arrays: kernel_call(grid, block, arrays, **options), tuple(args), {})

    return named_after(kernel, call)


class _JitKernel:
    """A wrapped cupyx.jit.rawkernel. It is launched as a RawKernel, or as kernel[grid, block]."""

    def __init__(self, kernel: Any, writes: WritesOption) -> None:
        self._call = _wrap_raw(kernel, writes)
        named_after(kernel, self)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._call(*args, **options)

    def __getitem__(self, configuration: tuple[Any, Any]) -> Callable[..., Any]:
        grid, block = (n if isinstance(n, tuple) else (n,) for n in configuration)
        return lambda *args, **options: self._call(grid, block, args, **options)


def wrap(func: Any, writes: WritesOption) -> Callable[..., Any]:
    if isinstance(func, cupy.RawKernel):
        return _wrap_raw(func, writes)
    if type(func).__module__.startswith("cupyx.jit"):  # rawkernel()'s result has no public class
        return _JitKernel(func, writes)
    if isinstance(func, (cupy.ElementwiseKernel, cupy.ReductionKernel)):
        names = [parameter.name for parameter in (*func.in_params, *func.out_params)]
        return Launcher(_TARGET, Writes(writes, names)).wrap(_without_stream(func))
    target = _TARGET if isinstance(func, cupy.ufunc) else _FUNCTION_TARGET
    return Launcher(target, Writes(writes, positional_names(func))).wrap(func)
