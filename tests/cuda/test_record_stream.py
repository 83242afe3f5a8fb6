"""record_stream covers a stream's work until the memory is freed, and keeps no stream for good."""

import weakref

import cupy
import pytest
import torch
from support import gpu
from support.gpu import OLD, soon
from support.holds import assert_held_until_done, watched

import tensorconv_ext as tc

# cudaMallocAsync does not say when it frees a block, so its streams have to stay.
pytestmark = pytest.mark.caching_allocator("own")


@pytest.fixture(params=["own", "imported"])
def memory(request):
    """A list with a tensor, and a function that tells whether its memory is free."""
    if request.param == "imported":
        producer, released = watched(gpu.CuPy().array(OLD))
        return [tc.as_tensor(producer.pop())], released
    before = gpu.bytes_in_use()
    return [torch.zeros(8, device="cuda")], lambda: gpu.bytes_in_use() == before


def test_short_lived_streams_go_while_the_tensor_lives(library, memory):
    streams = []
    for _ in range(200):
        tc.record_stream(memory[0][0], stream := library.stream())
        streams.append(weakref.ref(stream))
    del stream
    assert soon(lambda: not any(stream() for stream in streams))


def test_the_work_of_a_stream_that_has_gone_still_counts(memory):
    (tensors, released), stream = memory, gpu.CuPy().stream()
    tc.record_stream(tensors[0], stream)
    gpu.stall(stream, kept=True)
    alive = weakref.ref(stream)
    del stream
    assert soon(lambda: alive() is None)
    tensors.clear()
    assert not soon(released, 0.03)
    gpu.settle()
    assert soon(released)


@pytest.mark.parametrize("name", [lambda s: s, cupy.cuda.Stream.from_external, gpu.as_torch_stream])
def test_so_does_later_work_even_if_a_wrapper_of_the_stream_has_gone(library, memory, name):
    (tensors, released), stream = memory, library.stream()
    tc.record_stream(tensors[0], name(stream))
    soon(lambda: False, 0.06)
    gpu.stall(stream)
    tensors.clear()
    assert_held_until_done(released, stream)


def test_a_wrapper_goes_with_the_memory(memory):
    stream = gpu.CuPy().stream()
    tc.record_stream(memory[0][0], cupy.cuda.Stream.from_external(stream))
    alive = weakref.ref(stream)
    del stream
    assert not soon(lambda: alive() is None, 0.06)
    memory[0].clear()
    assert soon(lambda: alive() is None)


def test_the_old_block_of_a_resized_storage_is_held(library):
    before, t, stream = gpu.bytes_in_use(), torch.zeros(8, device="cuda"), library.stream()
    tc.record_stream(t, stream)
    gpu.stall(stream)
    t.untyped_storage().resize_(0)
    assert_held_until_done(lambda: gpu.bytes_in_use() == before, stream)


def test_an_export_lets_go_of_the_streams_that_have_used_it(memory):
    (tensors, released), streams = memory, []
    exported = tc.export(tensors.pop())
    for _ in range(200):
        with gpu.CuPy().stream() as stream:
            cupy.asarray(exported)
        streams.append(weakref.ref(stream))
    assert soon(lambda: sum(alive() is not None for alive in streams) < 10)
    gpu.stall(stream)
    del exported
    assert_held_until_done(released, stream)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_wrapper_that_names_its_device_does_not_end_the_stream(memory):
    (tensors, released), stream = memory, gpu.CuPy().stream()
    tc.record_stream(tensors[0], cupy.cuda.ExternalStream(stream.ptr, 0))
    soon(lambda: False, 0.06)
    gpu.stall(stream)
    tensors.clear()
    assert_held_until_done(released, stream)
