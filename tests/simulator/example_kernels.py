"""Stand-ins for the kernels that the scripts of examples/ and the docs launch."""

import numpy as np

from .stand_ins import CUPY_1D, NUMBA_1D, STRIDED_COPY, numba_vectors, view


def floats(pointer, length, stride=4):
    return view(pointer, length, stride, np.float32)


def set_to_three(data, size, length, stride):
    floats(data, length, stride).fill(3)


def multiply(length, factor, out, source):
    np.multiply(floats(source, length), factor, out=floats(out, length))


def add_one(meminfo, parent, size, item_size, data, length, stride):
    floats(data, length, stride)[:] += 1


def negate(length, out, source):
    np.negative(floats(source, length), out=floats(out, length))


def laplacian(source, out, rows, columns):
    u, result = (view(at, rows * columns, 8, np.float64).reshape(rows, -1) for at in (source, out))
    around = np.pad(u, 1)
    result[:] = around[:-2, 1:-1] + around[2:, 1:-1] + around[1:-1, :-2] + around[1:-1, 2:] - 4 * u


def softplus_forward(*fields):
    x, out = numba_vectors(fields)
    np.logaddexp(0, x, out=out)


def softplus_backward(*fields):
    x, grad, out = numba_vectors(fields)
    out[:] = grad / (1 + np.exp(-x))


def halve(source, out, length):
    np.divide(floats(source, length), 2, out=floats(out, length))


def square(source, size, length, stride, out, *_):
    np.square(floats(source, length, stride), out=floats(out, length))


# torch's kernels over contiguous tensors take a length, a functor and the tensors' pointers.
KERNELS = [
    ("set_to_three", CUPY_1D, set_to_three),
    ("MulFunctorIf", ["i", "4xf", "PP"], multiply),
    ("add_one", NUMBA_1D, add_one),
    ("neg_kernel_cuda", ["i", "x", "PP"], negate),
    ("laplacian", [*"PPii"], laplacian),
    ("softplus_forward", NUMBA_1D * 2, softplus_forward),
    ("softplus_backward", NUMBA_1D * 3, softplus_backward),
    ("halve", [*"PPi"], halve),
    ("square", CUPY_1D * 2, square),
    STRIDED_COPY,
]
