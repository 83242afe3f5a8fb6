"""A wrapped call is ordered with the arrays that it reaches other than as arguments."""

import cupy
import pytest
from numba import cuda
from support import gpu
from support.gpu import NEW, OLD

import tensorconv_ext as tc


class Layer:
    def __init__(self, weights):
        self.weights = weights

    def __call__(self, out):
        cupy.copyto(out, self.weights)


CALLS = {
    "an object": lambda layer, out: tc.cupy.wrap(layer, writes=[0])(out),
    "a closure": lambda layer, out: tc.cupy.wrap(lambda x: layer(x), writes=[0])(out),
    "an argument": lambda layer, out: tc.cupy.wrap(Layer.__call__, writes=[1])(layer, out),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_function_waits_for_cupys_stream(call, ordered, side):
    out = gpu.Torch().array([0.0] * 8)
    weights, stream = gpu.being_written(gpu.CuPy())
    with stream:
        CALLS[call](Layer(weights), out)
    assert out.tolist() == (NEW if ordered else OLD)


@pytest.mark.parametrize("call", CALLS)
def test_and_cupys_stream_waits_for_the_function(call, ordered, side):
    out, library = gpu.Torch().array([0.0] * 8), gpu.CuPy()
    weights, update, stream = library.array(OLD), library.array(NEW), library.stream()
    gpu.stall(side)
    with stream:
        CALLS[call](Layer(weights), out)
    library.write(weights, update, stream)
    stream.synchronize()
    assert out.tolist() == (OLD if ordered else NEW)


@pytest.mark.filterwarnings("ignore:Grid size")
def test_a_numba_kernel_is_ordered_with_the_arrays_in_its_closure(library, side):
    weights, out = library.array(OLD), gpu.Torch().array([0.0] * 8)
    update, later, stream = library.array(NEW), library.array(OLD), library.stream()

    @cuda.jit
    def read(out):
        out[cuda.threadIdx.x] = weights[cuda.threadIdx.x]

    wrapped = tc.numba.wrap(read, writes=[0])[1, 8]
    wrapped(out)
    gpu.settle()
    library.declare(weights, stream)
    gpu.stall(stream)
    library.write(weights, update, stream)
    wrapped(out)
    library.write(weights, later, stream)
    stream.synchronize()
    assert out.tolist() == NEW
