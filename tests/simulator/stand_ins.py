"""Host functions that run in place of kernels, when the launch's stream drains."""

import contextlib
import ctypes as c
import gc
import struct
import traceback

import numpy as np

SIMULATOR = c.CDLL(None)
SIMULATOR.sim_resolve.restype = c.c_void_p
SIMULATOR.sim_resolve.argtypes = [c.c_void_p, c.c_int64, c.c_int64]
_KEPT = []  # a queued launch may outlive the block that registered its stand-in

# The parameters that one 1-D array becomes, as struct formats.
CUPY_1D = ["Pqqq"]  # data, size, length, stride
NUMBA_1D = [*"PPqqPqq"]  # meminfo, parent, size, item size, data, length, stride


def view(pointer, length, stride, dtype):
    """Device memory as a NumPy array, checked against the allocations."""
    reach = (length - 1) * stride
    begin, end = min(reach, 0), max(reach, 0) + np.dtype(dtype).itemsize
    memory = (c.c_char * (end - begin)).from_address(
        SIMULATOR.sim_resolve(pointer, begin, end) + begin
    )
    return np.ndarray(length, dtype, memory, -begin, (stride,))


def numba_vectors(fields):
    """The float32 arrays of a Numba kernel that takes only such arrays, with one axis each."""
    return [view(*fields[at + 4 : at + 7], np.float32) for at in range(0, len(fields), 7)]


def copy_with_strides(count, axes, *fields):
    """torch's copy to or from a contiguous tensor of one dtype. The axes come fastest first."""
    shape, (target, source) = fields[: 3 * axes : 3], fields[-2:]
    offsets = [np.array(fields[75 + side : 75 + 2 * axes : 2], np.int64) for side in (0, 1)]
    size = min(int(step) for steps in offsets for step in steps if step)
    for index in np.ndindex(*shape):
        to, origin = (int(np.dot(index, steps)) for steps in offsets)
        view(target + to, size, 1, np.uint8)[:] = view(source + origin, size, 1, np.uint8)


# The count, then the axes, 25 dividers, 25 pairs of strides in bytes, and the two pointers.
STRIDED_COPY = "direct_copy_kernel_cuda", ["i", "i75I50IPP"], copy_with_strides


@contextlib.contextmanager
def stand_in(name, formats, function):
    """Calls function(*fields) in place of each kernel whose name contains `name`.

    `formats` has a struct format for each of the kernel's first parameters, without padding.
    """
    formats = ["=" + fields.replace("P", "Q") for fields in formats]
    layout = struct.Struct("=" + "".join(fields[1:] for fields in formats))

    @c.CFUNCTYPE(None, c.c_void_p)
    def run(packed):
        # A collection could free device memory, and CUDA may not be called from queued work.
        collecting = gc.isenabled()
        gc.disable()
        try:
            function(*layout.unpack(c.string_at(packed, layout.size)))
        except Exception:
            SIMULATOR.sim_fault(
                f"the stand-in for {name} failed\n{traceback.format_exc()}".encode()
            )
        if collecting:
            gc.enable()

    _KEPT.append(run)
    sizes = (c.c_size_t * len(formats))(*map(struct.calcsize, formats))
    SIMULATOR.sim_stand_in(name.encode(), sizes, c.c_size_t(len(formats)), run)
    try:
        yield
    finally:
        SIMULATOR.sim_stand_in(name.encode(), None, c.c_size_t(0), None)
