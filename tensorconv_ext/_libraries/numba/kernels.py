"""Numba's CUDA kernels, on tensors."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from numba import cuda

from ... import _C
from ..._kernels.launch import Launcher, named_after
from ..._kernels.streams import hand_all_back, refuse_other_stream
from ..._kernels.target import DEVICE_DTYPES, Target
from ..._kernels.writes import Writes, WritesOption, positional_names
from .arrays import first_byte, make_array, require_floor
from .streams import stream_for_launch

# Making and typing a new array costs Numba as much as the launch. A kernel cannot keep an array, so
# one without an owner can serve every tensor with that address and layout. torch repeats addresses.
_unowned_array = functools.lru_cache(1024)(functools.partial(make_array, None))


def _make_array(lease: object, *layout: Any) -> Any:
    return _unowned_array(*layout)


class _NumbaCuda(Target):
    name = "a @cuda.jit kernel"
    device_type = "cuda"
    dtypes = DEVICE_DTYPES
    make_array = staticmethod(_make_array)
    first_byte = staticmethod(first_byte)
    run = staticmethod(_C.on_device)

    def is_array(self, value: object) -> bool:
        return bool(cuda.devicearray.is_cuda_ndarray(type(value)))


_TARGET = _NumbaCuda()


def _take_all(arrays: list[Any]) -> list[_C.Taken]:
    """Makes torch's stream wait for the stream of each array."""
    return [_C.take(first_byte(a) if _TARGET.is_array(a) and a.size else a) for a in arrays]


class Kernel:
    """A wrapped @cuda.jit kernel. It is launched as the kernel is, but on torch's stream."""

    def __init__(self, kernel: Any, writes: WritesOption) -> None:
        require_floor()
        self._kernel, self._signature = kernel, inspect.signature(kernel.py_func)
        self._launch = Launcher(_TARGET, Writes(writes, positional_names(kernel.py_func))).launch
        named_after(kernel.py_func, self)

    @functools.cached_property
    def _captured(self) -> list[Any]:
        """Device arrays in the kernel's globals and closure, whose addresses Numba compiles in."""
        found = inspect.getclosurevars(self._kernel.py_func)
        values = (*found.nonlocals.values(), *found.globals.values())
        offers = "__cuda_array_interface__"
        return [v for v in values if inspect.getattr_static(v, offers, None) and not callable(v)]

    def __call__(self, *args: Any, **kwargs: Any) -> None:
        raise ValueError(
            "this kernel has no launch configuration; call it as kernel[blocks, threads](...) or "
            "kernel.forall(count)(...)"
        )

    def __getitem__(self, configuration: tuple[Any, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or not 2 <= len(configuration) <= 4:
            raise ValueError(
                f"the launch configuration is {configuration!r}, but it must be [blocks, threads] "
                "or [blocks, threads, 0, bytes of shared memory]"
            )
        blocks, threads, stream, shared = (*configuration, 0, 0)[:4]
        return self._configured(lambda ours: self._kernel[blocks, threads, ours, shared], stream)

    def forall(
        self, ntasks: int, tpb: int = 0, stream: Any = 0, sharedmem: int = 0
    ) -> Callable[..., None]:
        """A launch with at least `ntasks` threads, `tpb` in each block if that is not 0."""
        return self._configured(lambda s: self._kernel.forall(ntasks, tpb, s, sharedmem), stream)

    def _configured(self, configure: Callable[[Any], Any], named: Any) -> Callable[..., None]:
        def on_torchs_stream(*arrays: Any) -> None:
            device = torch.cuda.current_device()
            handle = _C.current_stream(device)
            refuse_other_stream(named, handle)
            captured = _take_all(self._captured) if self._captured else ()
            configure(stream_for_launch(device, handle))(*arrays)
            hand_all_back(captured)

        def call(*args: Any, **kwargs: Any) -> None:
            if kwargs:  # Numba's launches take none
                args = self._signature.bind(*args, **kwargs).args
            self._launch(on_torchs_stream, args, {})

        return call
