"""Under graph capture a conversion works or raises, and the capture stays valid."""

import contextlib
import weakref

import cupy
import pytest
import torch
from support import gpu, stalls
from support.arrays import sample
from support.gpu import NEW, OLD, handle, soon
from support.producers import DeviceBuffer, offering

import tensorconv_ext as tc


@contextlib.contextmanager
def capturing(stream=None):
    """As gpu.captured, and it checks a replay."""
    stream = stream or torch.cuda.Stream()
    source, result = gpu.KEPT[0], gpu.KEPT[1]
    with gpu.captured(stream) as graph:
        yield graph
        result.copy_(source)
    with torch.cuda.stream(stream):
        graph.replay()
        assert result.cpu().tolist() == NEW


@pytest.fixture(autouse=True)
def witnesses(clean_machine):
    gpu.KEPT[:] = gpu.Torch().array(NEW), gpu.Torch().array(OLD)


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.tensor, lambda a: tc.stack([a])[0]])
def test_an_idle_producer_is_captured_and_replayed(library, convert):
    array, stream = library.array(OLD), library.stream()
    producer, result = DeviceBuffer(array, stream=handle(stream)), gpu.Torch().array([0.0] * 8)
    gpu.settle()
    with capturing() as graph:
        result.copy_(convert(producer))
    assert result.cpu().tolist() == OLD
    library.write(array, source := library.array(NEW), stream)
    gpu.settle()
    graph.replay()
    assert result.cpu().tolist() == library.read(source)


def test_a_busy_producer_raises(library):
    array, stream = gpu.being_written(library)
    with capturing(), pytest.raises(RuntimeError, match="graph capture"):
        tc.as_tensor(DeviceBuffer(array, stream=handle(stream)))


def indices(*shape):
    return torch.empty(shape, dtype=torch.int64, device="cuda")


UNFIT = {
    "upload": lambda array: tc.as_tensor(OLD, device="cuda"),
    "download": lambda array: tc.as_tensor(array, device="cpu"),
    "no owner": lambda array: tc.as_tensor(array.__cuda_array_interface__),
    "export": lambda array: tc.export(gpu.KEPT[0]).__dlpack__(stream=1),
    "dlpack": lambda array: tc.as_tensor(offering("__dlpack__", tc.export(gpu.KEPT[0]))),
    "to_numpy": lambda array: tc.to_numpy(gpu.KEPT[0], force=True),
    "to_numba": lambda array: tc.to_numba(gpu.KEPT[0]),
    "to_cupy": lambda array: tc.to_cupy(gpu.KEPT[0]),
    "tensor to the host": lambda array: tc.as_tensor(gpu.KEPT[0], device="cpu"),
    "tensor from the host": lambda array: tc.as_tensor(torch.ones(2), device="cuda"),
    "sparse checks": lambda array: tc.sparse_coo_tensor(indices(1, 8), array, (9,)),
    "sparse size": lambda array: tc.sparse_csr_tensor(
        indices(2), indices(8), array, check_invariants=False
    ),
    "to_jax": lambda array: tc.to_jax(gpu.KEPT[0]),
}


@pytest.mark.parametrize("case", UNFIT)
def test_what_cannot_be_captured_raises(library, case):
    array = library.array(OLD)
    gpu.settle()
    with capturing(), pytest.raises(RuntimeError, match="CUDA graph capture"):
        UNFIT[case](array)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_tensor_is_shared_through_dlpack(dtype):
    original = torch.empty(8, dtype=dtype, device="cuda")
    with capturing():
        for data in (original, tc.export(original)):
            assert tc.from_dlpack(data).data_ptr() == original.data_ptr()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("convert", [tc.as_tensor, tc.from_dlpack])
def test_cupy_hands_over_both_ways_on_the_captured_stream(dtype, convert):
    array, stream = gpu.CuPy().array(sample(dtype)), torch.cuda.Stream()
    with capturing(stream), cupy.cuda.Stream.from_external(stream):
        assert tc.to_cupy(convert(array)).data.ptr == array.data.ptr


def test_a_block_that_a_branch_of_the_capture_reads_is_not_reused_in_it(library):
    ours, branch = torch.cuda.Stream(), library.stream()
    with capturing(ours):
        gpu.as_torch_stream(branch).wait_stream(ours)
        temporary = torch.empty(8, device="cuda")
        address = gpu.pointer(library.take(temporary, branch))
        del temporary
        assert torch.empty(8, device="cuda").data_ptr() != address
        ours.wait_stream(gpu.as_torch_stream(branch))


@pytest.mark.simulator
def test_a_tensor_cannot_go_to_another_devices_default_stream():
    with capturing(), pytest.raises(RuntimeError, match="CUDA graph capture"):
        tc.as_tensor(gpu.KEPT[0], device="cuda:1")


def test_two_streams_of_one_capture_are_ordered(library):
    array, ours, branch = library.array(OLD), torch.cuda.Stream(), torch.cuda.Stream()
    with capturing(ours):
        branch.wait_stream(ours)
        # The capture fails to end unless this joins the branch again.
        assert tc.as_tensor(DeviceBuffer(array, stream=handle(branch))).is_cuda


@pytest.mark.parametrize("dropped", ["during", "before"])
def test_a_release_waits_out_the_capture(library, dropped, side):
    producer = DeviceBuffer(library.array(OLD), stream=None)
    alive, tensors = weakref.ref(producer), [tc.as_tensor(producer)]
    del producer
    if dropped == "before":
        gpu.stall(side)
        tensors.clear()
    with capturing():
        tensors.clear()
        stalls.release()
        if gpu.SIMULATOR:
            gpu.SIMULATOR.sim_run_queued_work()
        assert not soon(lambda: alive() is None, 0.6)
    gpu.settle()
    assert soon(lambda: alive() is None)
