"""Steps in which more takes part than lasting streams: the host, and streams that die."""

import ctypes

import cupy
import numpy as np
import torch

import tensorconv_ext as tc

from .lanes import current_device, short_lived_lane
from .memory import Array, Loan


def allocate_for_host(shape, dtype, kind):
    """A CuPy array in managed or pinned memory. Its pool reuses a block at once."""
    size = int(np.prod(shape)) * dtype.itemsize
    if kind == "managed":
        return cupy.ndarray(shape, dtype, MANAGED.malloc(size))
    device = cupy.cuda.runtime.getDevice()
    block = PinnedBlock(device)
    memory = cupy.cuda.UnownedMemory(block.address, size, block, device)
    return cupy.ndarray(shape, dtype, cupy.cuda.MemoryPointer(memory, 0))


MANAGED = cupy.cuda.MemoryPool(cupy.cuda.malloc_managed)


class PinnedBlock:
    """Is reused only on the stream that it was first given to, as a block of CuPy's pool is."""

    free = {}

    def __init__(self, device):
        self.spare = self.free.setdefault((device, cupy.cuda.get_current_stream().ptr), [])
        self.address = self.spare.pop() if self.spare else cupy.cuda.runtime.hostAlloc(256, 1)

    def __del__(self):
        self.spare.append(self.address)


def use_on_host(program, array, waited_for=None):
    """Reads the array with no call of CUDA, and may write to it."""
    writes, values = program.chance(0.5), array.values
    program.say("the host writes" if writes else "the host reads", array)
    array.buffer.host_access(array.index, writes=writes, waited_for=waited_for)
    got = b"".join(ctypes.string_at(at, size) for at, _, size in array.runs())
    program.expect("the host's read", np.frombuffer(got, np.uint8), values)
    if writes:
        new = program.fresh_values(values.shape, values.dtype)
        array.buffer.values[array.index] = new
        for at, offset, size in array.runs():
            ctypes.memmove(at, new.ctypes.data + offset, size)


def download_and_upload(program, array):
    """Through a pinned buffer that is still being filled when the upload is asked for."""
    lane, values = program.lane_for(array), array.values
    program.touch(array, lane, writes=False)
    pinned = program.queue_read(array, lane).view(values.dtype).reshape(values.shape)
    name = program.random.choice(list(UPLOADS))
    program.say("upload it by", name)
    lane.use_in_torch()
    return program.add_copy(UPLOADS[name](pinned, torch.device("cuda", lane.device)), values, lane)


UPLOADS = {
    "as_tensor": lambda x, device: tc.as_tensor(x, device=device),
    "tree": lambda x, device: tc.tree.as_tensor([x, x], device=device)[1],
    "stack": lambda x, device: tc.stack([x], device=device)[0],
}


def use_on_a_dying_stream(program, array):
    """The stream is dropped with its work still queued, before or after what it has used."""
    ours, brief = program.lane_for(array), short_lived_lane(array.device)
    how = program.random.choice(["record_stream", "to_cupy", "cupy.asarray"])
    how = "to_cupy" if how == "cupy.asarray" and array.values.dtype.kind == "V" else how
    program.say(how, array, "from", ours, "on a stream that then dies")
    ours.use_in_torch()
    if how == "record_stream":
        tc.record_stream(array.real, brief.cupy)
        real = array.real
    else:
        array.loan.exported = True
        brief.use_in_cupy()
        with current_device(array.device):
            real = (
                tc.to_cupy(array.real) if how == "to_cupy" else cupy.asarray(tc.export(array.real))
            )
        brief.follow(ours)
        ours.use_in_cupy()
    program.use(Array(real, "cupy", array.buffer, array.index, Loan([]), brief), brief)
    if program.chance(0.5):
        del real
    brief.end()
