"""The modules that public functions need. Each is imported, with its library, at its first use.

`lazy.cupy_arrays` is the module `cupy/arrays.py`.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import threading
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from . import jax, pillow
    from .cupy import arrays as cupy_arrays
    from .cupy import kernels as cupy_kernels
    from .cupy import pool as cupy_pool
    from .cupy import streams as cupy_streams
    from .numba import arrays as numba_arrays
    from .numba import functions as numba_functions
    from .numba import kernels as numba_kernels
    from .numba import pool as numba_pool
    from .numba import streams as numba_streams
    from .tvm import whole as tvm_whole
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        with importing():
            globals()[name] = importlib.import_module("." + name.replace("_", ".", 1), __package__)
        return globals()[name]


__all__ = [
    "cupy_arrays",
    "cupy_kernels",
    "cupy_pool",
    "cupy_streams",
    "jax",
    "numba_arrays",
    "numba_functions",
    "numba_kernels",
    "numba_pool",
    "numba_streams",
    "pillow",
    "tvm_whole",
]
_importing: list[int] = []  # the threads that are inside importing()


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Makes a fork in another thread wait until the block has ended.

    A child that is forked during an import would wait for good on the lock of that module.
    """
    _importing.append(threading.get_ident())
    try:
        yield
    finally:
        _importing.remove(threading.get_ident())


def _finish_imports() -> None:
    """The wait has a limit: the other import may need a module that this thread is importing."""
    deadline = time.monotonic() + 10
    while set(_importing) - {threading.get_ident()} and time.monotonic() < deadline:
        time.sleep(0.001)


os.register_at_fork(before=_finish_imports)
