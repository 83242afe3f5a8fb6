"""Compares the copy engine's vector loops with its scalar ones, with NumPy and with torch.

Each check takes `copy(array, dtype, vectors)`, which gives the C-contiguous result as an ndarray.
"""

import warnings

import ml_dtypes
import numpy as np
import torch

from support.arrays import ML_DTYPES, NUMPY_DTYPES

TRANSPOSED_DTYPES = ["uint8", "bool", "int16", ">u2", "float32", ">f4", "float64", "complex128"]


def dtype_named(name):
    return np.dtype(getattr(ml_dtypes, name) if name in ML_DTYPES else name)


def check_layout(copy, array, target):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = array.astype(target or array.dtype.name, order="C")
    for vectors in (True, False):
        result = copy(array, expected.dtype, vectors)
        assert result.tobytes() == expected.tobytes(), (array.shape, array.strides, vectors)


def check_transposes(copy, dtype):
    """The sides lie around those of a register's square and of a tile."""
    random = np.random.default_rng(0)
    narrow = [(40, columns) for columns in (2, 3, 4, 5, 7, 8, 9, 16, 17, 31)]
    for shape in [(4, 8), (16, 32), (17, 33), (31, 15), (129, 65), (70, 515), (520, 131), *narrow]:
        plain = random.integers(0, 2 if dtype == "bool" else 128, (2, *shape)).astype(dtype)
        views = [np.rot90(plain[0]), np.rot90(plain[0], -1), plain[0, ::-1, ::-1].T]
        views += [plain[0].T, plain[0, ::2].T, plain.transpose(0, 2, 1), plain.T]
        for view in views:
            for target in (None, "float32"):
                check_layout(copy, view, target)


def check_channels(copy):
    pixels = np.random.default_rng(0).integers(0, 256, 3000, np.uint8)
    for step in (*range(-7, 0), *range(2, 8)):
        for length in (127, 128, 129, 143, 400):
            check_layout(copy, pixels[::step][:length], "float32")


def _inputs(dtype):
    """Every value of a narrow dtype. Of a float, those around each rounding point."""
    if dtype.itemsize <= 2:
        top = 2 if dtype.kind == "b" else 1 << 8 * dtype.itemsize
        return np.tile(np.arange(top, dtype=f"u{dtype.itemsize}"), max(1, 77 // top)).view(dtype)
    random = np.random.default_rng(0)
    if dtype.kind in "iu":
        bits = random.integers(0, 256, 3001 * dtype.itemsize, np.uint8).view(dtype)
        return bits >> random.integers(0, 8 * dtype.itemsize, 3001).astype(dtype)
    marks = np.arange(1 << 14, dtype=np.uint32) << 18
    offsets = np.array([0, 1, 0x1000, 0x3000, 0x8000, 0x8001, 0x18000, 0x3FFFF], np.uint32)
    floats = (marks[:, None] + offsets).view(np.float32).ravel()
    return np.concatenate([floats, random.uniform(-300, 300, 3001)]).astype(dtype)


def _is_defined(values, target):
    """C++ leaves open what a float becomes that an integer cannot hold."""
    if target.kind not in "iu" or values.dtype.kind in "iub":
        return np.ones(values.shape, bool)
    real, limits = values.astype(np.complex128).real, np.iinfo(target)
    return (real > limits.min - 1.0) & (real < limits.max + 1.0)


def check_casts(copy, source):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = _inputs(dtype_named(source))
        for name in NUMPY_DTYPES + ML_DTYPES:
            target = dtype_named(name)
            values = every[_is_defined(every, target)]
            tensor = torch.from_numpy(values.view(np.uint8)).view(getattr(torch, source))
            expected = tensor.to(getattr(torch, name)).view(torch.uint8).numpy().view(target)
            is_nan = np.isnan(expected.astype(np.complex128))  # whose bits mean nothing
            for vectors in (True, False):
                result = copy(values, target, vectors)
                assert np.array_equal(np.isnan(result.astype(np.complex128)), is_nan), name
                assert result[~is_nan].tobytes() == expected[~is_nan].tobytes(), (name, vectors)


def check_int64_casts(copy):
    """One large value in any place, among small ones that round differently in two steps."""
    small = [0, -1, 2**24 + 1, -(2**50) - 2**26 - 1, 2**51 - 1, -(2**51)] * 120
    for large in (0, 2**51, -(2**51) - 1, 2**60 + 2**36 + 1, 2**63 - 1, -(2**63)):
        for place in (0, 255, 256, 719):
            values = np.array(small)
            values[place] = large
            for target in ("float32", "float64"):
                check_layout(copy, values, target)


def check_rows(copy):
    """Rows that are moved or filled, with ends on either side of a vector's."""
    values = np.random.default_rng(0).integers(0, 100, (5, 16500))
    for dtype in ("uint8", "int16", "float32", "float64", "complex128"):
        table = values.astype(dtype)
        for length in (*range(2, 35), 127, 128, 129, 159, 161, 1023, 16384, 16385):
            for view in (table[:, 3:], table[:1, 3:], table[:, :1]):
                check_layout(copy, np.broadcast_to(view[:, :length], (5, length)), None)
