"""Wrapped kernels and lend(), with what docs/kernels.md promises for them.

The kernels are copies, queued on whichever device and stream their library is set to.
"""

import contextlib

import cupy
import torch

import tensorconv_ext as tc

from . import routes
from .lanes import current_device, lanes
from .memory import Array, Loan


def lane_of(stream):
    handle = stream.__cuda_stream__()[1] or 1
    return next(lane for lane in lanes(cupy.cuda.runtime.getDevice()) if lane.handle == handle)


class NumbaKernel:
    """Is launched as Numba's dispatcher is."""

    __call__ = forall = None

    def __init__(self, function):
        self.py_func = function

    def __getitem__(self, configuration):
        stream = configuration[2] or cupy.cuda.Stream.null
        return lambda *arrays: self.py_func(lane_of(stream), *arrays)


def seen_as(array, real):
    """The same elements, as a kernel has been given them."""
    return Array(real, array.library, array.buffer, array.index, Loan([]), array.lane)


def before_launch(program, array, ours, stack, producer, *, writes):
    """The library's own arrays are ordered and held. A tensor is used as by an op of torch."""
    if array.library == "torch":
        program.touch(array, ours, writes=writes)
        return
    array.loan.exported, array.lane = True, producer
    if array.library == "cupy":
        producer.use_in_cupy()
    else:
        stack.enter_context(routes.offered(program, array, producer))
        ours.join(lanes(array.device)[0].clock)
    ours.follow(producer)
    array.buffer.access(ours, array.index, writes=writes)
    program.recent.append(ours)
    stack.callback(producer.follow, ours)


def launch(program, array):
    """A kernel that reads one or two arrays, writes some, and in CuPy may return a new one."""
    library = array.library
    library = program.random.choice(["cupy", "numba"]) if library == "torch" else library
    others = [
        other
        for other in program.arrays
        if other.library in ("torch", library)
        and other.device == array.device
        and other.buffer is not array.buffer
    ]
    arrays = [array, *program.random.sample(others, min(len(others), program.chance(0.5)))]
    writes = [position for position in range(len(arrays)) if program.chance(0.6)]
    producer, ours = program.lane_for(array), program.any_lane(array.device)
    ours = producer if array.library == "torch" else ours
    returns = library == "cupy" and program.chance(0.3)
    values = program.fresh_values(array.index.shape, array.buffer.values.dtype)
    program.say("launch in", library, arrays, "writes", writes, "from", producer, "on", ours)

    # A function may have CuPy's arrays from its own object, and not from its arguments.
    hidden = [a for a in arrays if a.library == "cupy"] if program.chance(0.3) else []
    passed = [a for a in arrays if a not in hidden]
    program.say("  of which it holds", hidden)

    def kernel(lane, *given):
        given = [a.real if a in hidden else given[passed.index(a)] for a in arrays]
        for position, view in enumerate(map(seen_as, arrays, given)):
            program.queue_read(view, lane)
            if position in writes:
                program.queue_write(view, lane)
        if not returns:
            return None
        made = cupy.empty(values.shape, values.dtype)
        lane.copy([(made.data.ptr, values.ctypes.data, values.nbytes)])
        return made

    def in_cupy(*given):
        return kernel(lane_of(cupy.cuda.get_current_stream()), *given)

    if library == "cupy":
        written = [passed.index(arrays[p]) for p in writes if arrays[p] in passed]
        wrapped = tc.cupy.wrap(in_cupy, writes=written)
    else:
        wrapped = tc.numba.wrap(NumbaKernel(kernel), writes=writes)[1, 1]
    ours.use_in_torch()
    with contextlib.ExitStack() as stack:
        if not passed:  # nothing else tells the device
            stack.enter_context(current_device(array.device))
        for position, each in enumerate(arrays):
            before_launch(program, each, ours, stack, producer, writes=position in writes)
        result = wrapped(*(each.real for each in passed))
    for each in hidden:  # nothing holds it, but its stream has waited for the call
        each.used_on.append(producer)
    if not returns:
        return None
    made = program.add_copy(result, values, ours)
    made.buffer.library = "cupy"
    return made


def lend(program, array):
    """Without its stream, the consumer has to use a blocking one, and wait by some other means."""
    ours, theirs, now = (program.lane_for(array), *map(program.any_lane, [array.device] * 2))
    entry = program.random.choice(["stream", "wait", "DLPack"] if theirs.blocking else ["stream"])
    program.say("lend", array, "from", ours, "to", theirs, "by", entry, "until", now)
    array.loan.exported = True
    ours.use_in_torch()
    program.touch(array, ours, writes=True)
    stream = program.random.choice([theirs.torch, theirs.cupy, theirs.numba, theirs.handle])
    with tc.lend(
        array.real, stream=stream if entry == "stream" else None, wait=entry == "wait"
    ) as x:
        if entry == "DLPack":
            theirs.use_in_cupy()
            with current_device(array.device):
                view = seen_as(array, cupy.from_dlpack(x))
        else:
            view = seen_as(array, torch.from_dlpack(x.__dlpack__(stream=-1)))
        theirs.follow(ours)
        array.buffer.access(theirs, array.index, writes=True)
        program.queue_read(view, theirs)
        program.queue_write(view, theirs)
        now.use_in_torch()
    # The legacy stream needs no event to follow a blocking one, so nothing passes that order on.
    if entry == "stream" or not ours.legacy:
        ours.follow(theirs)
    if not array.real.is_contiguous():
        array.buffer.access(ours, array.index, writes=True)  # the write-back
    now.follow(ours)
    array.lane = now
