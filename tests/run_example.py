"""Runs a script of examples/ on a GPU, or on the simulator with stand-ins for its kernels."""

import contextlib
import ctypes
import runpy
import sys

import numpy as np


@contextlib.contextmanager
def example_kernels():
    if not hasattr(np, "row_stack"):
        print("numpy.row_stack is set to vstack, without which numba-cuda 0.30 compiles no kernel")
        np.row_stack = np.vstack
    with contextlib.ExitStack() as stack:
        if hasattr(ctypes.CDLL(None), "sim_stand_in"):
            from simulator.example_kernels import KERNELS
            from simulator.stand_ins import stand_in

            for kernel in KERNELS:
                stack.enter_context(stand_in(*kernel))
        yield


if __name__ == "__main__":
    del sys.argv[0]
    with example_kernels():
        runpy.run_path(sys.argv[0], run_name="__main__")
