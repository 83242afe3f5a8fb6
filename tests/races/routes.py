"""Every public way between the libraries, with what docs/streams.md promises for it."""

import contextlib
import functools

import cupy
import numpy as np
import torch
from support.producers import Forwarding, OnlyDLPack

import tensorconv_ext as tc

from . import surroundings
from .lanes import current_device, lanes
from .memory import Array, Loan

SHARING = {
    "as_tensor": tc.as_tensor,
    "asarray": tc.asarray,
    "from_cuda_array_interface": tc.from_cuda_array_interface,
    "from_dlpack": tc.from_dlpack,
}
COPYING = {
    "tensor": tc.tensor,
    "cast": lambda x: tc.tensor(x, dtype=torch.complex128),
    "stack": lambda x: tc.stack([x, x])[1],
    "from_dlpack(copy=True)": lambda x: tc.from_dlpack(x, copy=True),
}


def convert(program, array):
    """The array that the step has made, if any."""
    array.loan.exported = True
    if array.library == "torch":
        return program.random.choice([to_library, through_export, through_export])(program, array)
    producer = program.lane_for(array)
    with offered(program, array, producer) as (offer, protocols):
        return take(program, array, offer, protocols, producer)


@contextlib.contextmanager
def offered(program, array, lane):
    """The array as its library offers it while it works on `lane`, and the protocols that work."""
    array.lane = lane
    if array.library == "numba":
        array.real.stream = program.random.choice([0, lane.numba]) if lane.legacy else lane.numba
        yield array.real, {"interface"}
        return
    lane.use_in_cupy()
    how = program.random.choice(["itself", "itself", "version 2", "forwarded", "DLPack alone"])
    program.say("offer as", how)
    cupy._util.CUDA_ARRAY_INTERFACE_EXPORT_VERSION = 2 if how == "version 2" else 3
    if how == "DLPack alone":
        yield OnlyDLPack(array.real), {"dlpack"}
    elif how == "forwarded":
        yield Forwarding(array.real), {"dlpack", "stream", *nameable(array)}
    else:
        yield array.real, {"dlpack", "interface"}
    cupy._util.CUDA_ARRAY_INTERFACE_EXPORT_VERSION = 3


def nameable(array):
    return {"interface"} if array.buffer.values.dtype.kind != "V" else set()


def fields_of(offer, array):
    """Empty for an export, which would take the question for a consumer's."""
    with current_device(array.device):
        return {} if array.library == "torch" else offer.__cuda_array_interface__


def take(program, array, offer, protocols, producer):
    """Into torch. An offer with DLPack alone names no stream, so nothing orders its next write."""
    names = [*SHARING, *COPYING, "to the host", "to the other device"]
    names += [] if array.reversed() else ["borrow"] * 3
    lacking = {"from_dlpack": "dlpack", "from_cuda_array_interface": "interface"}
    names = [n for n in names if lacking.get(n.partition("(")[0], "") in {"", *protocols}]
    if "interface" in protocols and nameable(array) and fields_of(offer, array).get("stream"):
        names += ["dict", "dict with owner"]
    if array.library != "torch" and array.buffer.library != "pinned":  # that gives a CPU tensor
        names += ["pointer", "pointer with owner"]
    name, ours = program.random.choice(names), program.any_lane(array.device)
    program.say(name, array, "from", producer, "on", ours)
    ours.use_in_torch()
    ours.follow(producer)
    if array.library == "numba" and not name.startswith(("dict", "pointer")):
        ours.join(lanes(array.device)[0].clock)
    declared = producer if protocols != {"dlpack"} or name.startswith("pointer") else None
    if name == "borrow":
        return borrow(program, array, offer, producer, declared, ours)
    call = (SHARING | COPYING).get(name)
    if name.startswith("dict"):
        owner = None if name == "dict" else offer
        offer = fields_of(offer, array)
        call = functools.partial(tc.from_cuda_array_interface, owner=owner)
    if name.startswith("pointer"):
        owner, (offer, strides) = None if name == "pointer" else offer, array.layout()
        layout = {"shape": array.index.shape, "dtype": array.real.dtype, "strides": strides}
        call = functools.partial(tc.from_pointer, **layout, owner=owner, stream=producer.cupy)
    if name in (*SHARING, "dict with owner", "pointer with owner") and not array.reversed():
        return shared(program, array, call(offer), "torch", Loan([ours], imported=True))

    values = array.values
    array.buffer.access(ours, array.index, writes=False)
    program.recent.append(ours)
    result = None
    if name == "to the host":
        program.expect(name, tc.to_numpy(tc.as_tensor(offer, device="cpu")), values)
    elif name == "to the other device":
        (there := program.any_lane(1 - array.device)).use_in_torch()
        there.follow(ours)
        result = program.add_copy(tc.as_tensor(offer, device=there.device), values, there)
    else:
        values = values.astype(np.complex128) if name == "cast" else values
        result = program.add_copy(call(offer), values, ours)
    if name in ("dict", "pointer"):  # the host has waited for the copy
        for lane in lanes(array.device):
            lane.join(ours.clock)
    if declared:
        declared.follow(ours)
    if array.buffer.on_host and array.library != "torch" and name in COPYING:
        surroundings.use_on_host(program, array, waited_for=ours)
    return result


def shared(program, array, real, library, loan):
    return program.add(Array(real, library, array.buffer, array.index, loan, loan.safe_on[0]))


def borrow(program, array, offer, producer, declared, ours):
    given = program.any_lane(array.device) if program.chance(0.3) else None
    given = given or (None if declared else producer)
    program.say("  with stream", given)
    with tc.borrow(offer, stream=given and given.cupy) as tensor:
        inside = shared(program, array, tensor, "torch", Loan([ours], imported=True))
        del tensor
        if given:
            ours.follow(given)
        program.use(inside, ours)
    array.lane = given or declared
    array.lane.follow(ours)
    if array.buffer.on_host:
        surroundings.use_on_host(program, array, waited_for=ours)
    return inside


def loan_to(consumer):
    """A consumer on the legacy stream may go on to any blocking one."""
    return Loan([consumer, *(consumer.implicit() if consumer.legacy else [])])


def to_library(program, array):
    ours, theirs = program.lane_for(array), program.any_lane(array.device)
    library = program.random.choice(["cupy", "numba"])
    program.say(f"to_{library}", array, "from", ours, "on", theirs)
    ours.use_in_torch()
    theirs.follow(ours)
    if library == "cupy":
        theirs.use_in_cupy()
        real = tc.to_cupy(array.real)
    else:
        named = [theirs.numba, theirs.torch, theirs.cupy, theirs.handle]
        stream = program.random.choice([*named, *[None] * 4 * theirs.legacy])
        real = tc.to_numba(array.real, stream=stream)
    return shared(program, array, real, library, loan_to(theirs))


def through_export(program, array):
    first = program.lane_for(array)
    first.use_in_torch()
    names = ["back", "back", "cupy.from_dlpack", "capsule", "capsule copy", "from_dlpack(t)"]
    names += ["interface"] * 2 * len(nameable(array)) + ["to_numpy"] * array.real.is_contiguous()
    name = program.random.choice(names)
    program.say("export", array, "on", first, "for", name)
    if name == "from_dlpack(t)":
        return shared(program, array, tc.from_dlpack(array.real), "torch", Loan([first], True))
    if name == "to_numpy":
        array.buffer.access(first, array.index, writes=False)
        return program.expect(name, tc.to_numpy(array.real, force=True), array.values)
    exported = tc.export(array.real)
    if name == "back":
        array.lane = first
        return take(program, array, exported, {"dlpack", "stream", *nameable(array)}, first)

    # torch may go on to another stream before a consumer comes.
    now, theirs = program.any_lane(array.device), program.any_lane(array.device)
    if program.chance(0.5):
        program.write(array, now)
    now.use_in_torch()
    if name == "interface":
        return through_interface(program, array, exported, first, now, theirs)
    program.say("  taken under", now, "on", theirs)
    if name == "capsule copy":
        now.follow(first)
        array.buffer.access(now, array.index, writes=False)
        capsule = exported.__dlpack__(stream=theirs.handle, copy=True)
        result = program.add_copy(torch.from_dlpack(capsule), array.values, now)
        first.follow(now)
        theirs.follow(now)
        result.loan.safe_on, result.lane = loan_to(theirs).safe_on, theirs
        return result
    theirs.follow(first)
    theirs.follow(now)
    if name == "capsule":
        capsule = exported.__dlpack__(stream=theirs.handle)
        return shared(program, array, torch.from_dlpack(capsule), "torch", loan_to(theirs))
    theirs.use_in_cupy()
    return shared(program, array, cupy.from_dlpack(exported), "cupy", loan_to(theirs))


def through_interface(program, array, exported, first, now, theirs):
    """A consumer that waits for the named stream by an event, and tells nobody of its own."""
    program.say("  read under", now, "on", theirs)
    fields = exported.__cuda_array_interface__
    first.follow(now)
    assert fields["stream"] in (first.handle, None)  # None without the waits
    theirs.wait_for(first)
    with current_device(array.device):
        memory = cupy.cuda.UnownedMemory(fields["data"][0], 0, exported, array.device)
    pointer = cupy.cuda.MemoryPointer(memory, 0)
    real = cupy.ndarray(fields["shape"], fields["typestr"], pointer, fields["strides"])
    blocking = [lane for lane in lanes(array.device) if lane.blocking]
    result = shared(program, array, real, "cupy", Loan([first, now, *blocking]))
    result.lane = theirs
    return result
