"""Memory is held until the work that uses it is done, and no longer."""

import ctypes
import sys
import threading
import weakref

import pytest
import torch
from support import gpu
from support.gpu import NEW, OLD, soon
from support.processes import run_python
from support.producers import DeviceBuffer

import tensorconv_ext as tc


def watched(array):
    producer = DeviceBuffer(array, stream=None)
    alive = weakref.ref(producer)
    return [producer], lambda: alive() is None


def assert_held_until_done(released, stream):
    assert not soon(released, 0.03) and gpu.busy(stream)
    stream.synchronize()
    assert soon(released)


def test_on_an_idle_stream_the_owner_goes_with_the_last_view(library):
    producer, released = watched(library.array(OLD))
    gpu.settle()
    view = tc.as_tensor(producer.pop())[1:]
    assert not released()
    del view
    assert released()


@pytest.mark.parametrize("used_on", ["import", "current", "recorded", "another thread"])
def test_the_owner_is_held_for_every_stream_that_may_use_it(library, used_on):
    producer, released = watched(library.array(OLD))
    streams = {name: torch.cuda.Stream() for name in ("import", "current", "recorded")}
    with torch.cuda.stream(streams["import"]):
        tensors = [tc.as_tensor(producer.pop())]
    tc.record_stream(tensors[0][1:], streams["recorded"])
    working = streams.get(used_on, streams["import"])
    gpu.stall(working)
    if used_on == "another thread":
        (thread := threading.Thread(target=tensors.clear)).start()
        thread.join()
    with torch.cuda.stream(streams["current"]):
        tensors.clear()
    assert_held_until_done(released, working)


@pytest.mark.parametrize("copy", [tc.tensor, lambda a: tc.stack([a])], ids=["tensor", "stack"])
def test_the_source_of_a_queued_copy_is_held(library, copy, side):
    producer, released = watched(library.array(OLD))
    copy(producer[0])
    gpu.stall(side)
    copy(producer.pop())
    assert_held_until_done(released, side)


@pytest.mark.parametrize(("convert", "expected"), [(tc.as_tensor, OLD), (torch.as_tensor, NEW)])
def test_a_pool_cannot_reuse_the_block_under_a_queued_read(library, convert, expected, side):
    """torch's own import holds nothing, and shows that the race is real."""
    block, source, stream = library.array(OLD), library.array(NEW), library.stream()
    producer, released = watched(block)
    result = gpu.Torch().array([0.0] * 8)
    gpu.stall(side)
    result.copy_(convert(producer.pop()))
    if released():
        library.write(block, source, stream)
        stream.synchronize()
    assert result.cpu().tolist() == expected


def test_record_stream_covers_torchs_own_imports_and_allocations(library):
    producer, released = watched(library.array(OLD))
    stream = library.stream()
    imported, own = torch.as_tensor(producer.pop()), torch.empty(2**18 + 64, device="cuda")
    address = own.data_ptr()
    gpu.stall(stream)
    tc.record_stream(imported, stream), tc.record_stream(own, stream)
    del imported, own
    assert torch.empty(2**18 + 64, device="cuda").data_ptr() != address
    assert_held_until_done(released, stream)


def test_record_stream_refuses_what_is_no_stream_or_not_on_cuda():
    with pytest.raises(TypeError, match="must be a stream"):
        tc.record_stream(torch.empty(1, device="cuda"), "main")
    with pytest.raises(ValueError, match="is no CUDA stream"):
        tc.record_stream(torch.empty(1, device="cuda"), 77)
    with pytest.raises(ValueError, match="takes a CUDA tensor"):
        tc.record_stream(torch.empty(1), torch.cuda.Stream())


@pytest.mark.parametrize(
    "consumer", [gpu.Numba, gpu.Torch, pytest.param(gpu.CuPy, marks=pytest.mark.real_gpu)]
)
def test_an_exported_tensor_is_held_for_the_consumers_stream(consumer, side):
    before, stream = torch.cuda.memory_allocated(), consumer().stream()
    received = consumer().take(gpu.Torch().array(OLD), stream)
    gpu.stall(stream)
    del received
    assert_held_until_done(lambda: torch.cuda.memory_allocated() == before, stream)


@pytest.mark.simulator
def test_no_deleter_uses_a_stream_that_was_destroyed(side):
    stream = ctypes.c_void_p()
    gpu.SIMULATOR.cuStreamCreate(ctypes.byref(stream), 0)
    imported = tc.as_tensor(DeviceBuffer(gpu.Numba().array(OLD), stream=stream.value))
    capsule = tc.export(imported).__dlpack__(stream=stream.value)
    with torch.cuda.stream(torch.cuda.ExternalStream(stream.value)):
        imported_on_it = tc.as_tensor(gpu.Numba().array(OLD))
    gpu.SIMULATOR.cuStreamDestroy_v2(stream)
    gpu.take_journal()
    del imported, capsule, imported_on_it
    assert all(entry.stream != stream.value for entry in gpu.take_journal())


def test_a_forked_child_and_the_exit_make_no_cuda_call():
    code = """
        import os
        from numba import cuda
        array = cuda.to_device(np.arange(3))
        kept, pending = tc.as_tensor(array), tc.as_tensor(array)
        torch.cuda._sleep(10**8)
        del pending
        if os.fork() == 0:
            del kept
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "0"


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.tensor, lambda a: tc.export(tc.as_tensor(a))])
def test_many_imports_on_a_busy_stream_are_all_released(library, convert, side):
    producer, stream = DeviceBuffer(library.array(OLD)), library.stream()
    producer.__cuda_array_interface__["stream"] = gpu.handle(stream)
    before = sys.getrefcount(producer)
    gpu.stall(side)
    for _ in range(500):
        convert(producer)
    gpu.settle()
    assert soon(lambda: sys.getrefcount(producer) == before)


def test_a_consumer_that_names_no_stream_is_covered_on_a_blocking_one():
    before, stream = torch.cuda.memory_allocated(), gpu.Numba().stream()
    received = gpu.cuda.as_cuda_array(tc.export(gpu.Torch().array(OLD)))
    gpu.stall(stream)
    del received
    assert_held_until_done(lambda: torch.cuda.memory_allocated() == before, stream)
