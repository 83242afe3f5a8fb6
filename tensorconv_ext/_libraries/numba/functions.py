"""Numba's functions for the host, on tensors. They take ndarrays, so Numba is not imported."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._kernels.launch import Launcher
from ..._kernels.target import COMMON_DTYPES, Target
from ..._kernels.writes import Writes, WritesOption, positional_names


class _NumbaHost(Target):
    name = "an @njit function"
    array_class = np.ndarray
    dtypes = COMMON_DTYPES


def wrap(function: Any, writes: WritesOption) -> Callable[..., Any]:
    if any(cls.__module__.startswith("numba.cuda") for cls in type(function).__mro__):
        raise TypeError(
            f"wrap() takes a @cuda.jit kernel before its [blocks, threads], but this is a "
            f"{type(function).__name__}; call anything else on the arrays of to_numba()"
        )
    names = positional_names(getattr(function, "py_func", function))
    return Launcher(_NumbaHost(), Writes(writes, names)).wrap(function)
