"""Two simulated CUDA devices, on which the real torch, CuPy, Numba, Triton and TVM compute.

Start a program on them with `python -m tensorconv_ext.simulator SCRIPT`, `-m MODULE` or `-c CODE`.
"""

from ._driver import is_active
from ._records import record

__all__ = ["is_active", "record"]
