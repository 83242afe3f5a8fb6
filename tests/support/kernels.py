"""One kernel, out = x + 1 over float32 vectors, in each form that wrap() takes."""

import contextlib
import warnings

import cupy
import numpy as np
from cupyx import jit
from numba import cuda

import tensorconv_ext as tc
from support import gpu

if not hasattr(np, "row_stack"):  # numba-cuda 0.30 compiles no kernel without it
    np.row_stack = np.vstack

RAW = cupy.RawKernel(
    """extern "C" __global__ void next_raw(const float* x, float* out, int size) {
      if (threadIdx.x < size) out[threadIdx.x] = x[threadIdx.x] + 1;
    }""",
    "next_raw",
)
ELEMENTWISE = cupy.ElementwiseKernel("float32 x", "float32 out", "out = x + 1", "next_elementwise")


with warnings.catch_warnings():
    warnings.filterwarnings("ignore", ".*is experimental")
    rawkernel = jit.rawkernel()


@rawkernel
def next_jit(x, out):
    if jit.threadIdx.x < x.size:
        out[jit.threadIdx.x] = x[jit.threadIdx.x] + 1


@cuda.jit
def next_numba(x, out):
    i = cuda.grid(1)
    if i < len(x):
        out[i] = x[i] + 1


raw, jitted = tc.cupy.wrap(RAW, writes=[1]), tc.numba.wrap(next_numba, writes=["out"])
CUPY_FORMS = {
    "cupy RawKernel": lambda x, out: raw((1,), (32,), (x, out, np.int32(len(x)))),
    "cupy jit": tc.cupy.wrap(next_jit, writes=[1])[1, 32],
    "cupy ElementwiseKernel": tc.cupy.wrap(ELEMENTWISE, writes=["out"]),
    "cupy function": lambda x, out: tc.cupy.wrap(
        lambda inputs, *, out: ELEMENTWISE(inputs[0], out), writes="out"
    )([x], out=out),
}
NUMBA_FORMS = {
    "numba": lambda x, out: jitted[1, 32](x, out),
    "numba forall": lambda x, out: jitted.forall(len(x))(x, out=out),
}
FORMS = CUPY_FORMS | NUMBA_FORMS


@contextlib.contextmanager
def stand_ins():
    """What the simulator runs for those kernels, and for torch's copies."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(gpu.strided_copies())
        if gpu.SIMULATOR:
            from simulator.stand_ins import CUPY_1D, NUMBA_1D, numba_vectors, stand_in, view

            def add_one(x, out, size):
                np.add(view(x, size, 4, "f4"), 1, out=view(out, size, 4, "f4"))

            def add_one_to_vectors(*fields):
                x, out = numba_vectors(fields)
                np.add(x, 1, out=out)

            for kernel in (
                ("next_raw", [*"PPi"], add_one),
                ("next_elementwise", CUPY_1D * 2, lambda *f: add_one(f[0], f[4], f[1])),
                ("next_jit", CUPY_1D * 2, lambda *f: add_one(f[0], f[4], f[1])),
                ("next_numba", NUMBA_1D * 2, add_one_to_vectors),
            ):
                stack.enter_context(stand_in(*kernel))
        yield
