"""record() gives the launches, host waits and faults of its block, and of nothing else."""

import threading

import cupy
import pytest
import torch
from support import gpu

import tensorconv_ext as tc
from tensorconv_ext import simulator

COPY = cupy.RawKernel(
    """extern "C" __global__ void copy(const float* x, float* out, int step) {
      out[threadIdx.x] = x[threadIdx.x * step];
    }""",
    "copy",
)


def copy(step=1, source=None):
    source = cupy.empty(32 * step, "f4") if source is None else source
    COPY((1,), (32,), (source, cupy.empty(32, "f4"), cupy.int32(step)))


def stray():
    copy(source=cupy.uint64(4096))


@pytest.mark.parametrize(("step", "moved"), [(1, 256), (2, 384), (8, 1152)])
def test_a_launch_has_its_place_and_its_counts_though_nobody_waits_for_it(step, moved):
    with cupy.cuda.Device(1), cupy.cuda.Stream() as stream, simulator.record() as record:
        copy(step)
    (launch,) = record.launches
    assert (launch.name, launch.device, launch.stream) == ("copy", 1, stream.ptr)
    assert (launch.bytes_used, launch.bytes_moved) == (256, moved)
    assert launch.instructions % 32 == 0 and 5 < launch.instructions // 32 < 30
    assert (record.faults, record.host_waits) == ([], 0)


def test_work_belongs_to_the_block_that_queued_it_and_records_nest():
    copy()
    with simulator.record() as outer:
        (thread := threading.Thread(target=copy)).start()
        thread.join()
        with simulator.record() as inner:
            copy()
            cupy.cuda.Device().synchronize()
            assert inner.host_waits == 1
    copy()
    cupy.cuda.Device().synchronize()
    assert [(len(r.launches), r.host_waits) for r in (outer, inner)] == [(2, 1), (1, 1)]
    assert {launch.stream for launch in outer.launches} == {1}


def test_a_fault_goes_to_the_record_whose_block_caused_it():
    with simulator.record() as outer:
        stray()
        with simulator.record() as inner:
            cupy.cuda.Device().synchronize()
    assert inner.faults == [] and len(outer.faults) == 1 and "copy" in outer.faults[0]


def test_a_block_that_raises_still_takes_its_faults():
    with pytest.raises(KeyError), simulator.record() as record:
        stray()
        raise KeyError
    assert len(record.faults) == 1


def test_each_replay_of_a_graph_is_a_launch_and_its_capture_is_none():
    def products(record):  # some releases of torch also fill the state of their generator
        return sum(launch.name.startswith("aten::mul") for launch in record.launches)

    x = torch.ones(32, device="cuda")
    with simulator.record() as record:
        with gpu.captured() as graph:
            x.mul_(2)
        assert products(record) == 0
        graph.replay(), graph.replay()
    assert products(record) == 2


def test_the_gather_kernel_runs_as_nvcc_built_it():
    backwards = cupy.arange(1024, dtype="f4")[::-1]
    with simulator.record() as record:
        result = tc.as_tensor(backwards)
    (launch,) = record.launches
    assert "gather_kernel" in launch.name and launch.bytes_used == 2 * backwards.nbytes
    assert result.tolist() == list(range(1024))[::-1]


def test_a_kernel_that_waits_for_the_host_does_not_hang_the_end_of_the_block():
    with simulator.record() as record:
        gpu.stall(1, kept=True)
    assert gpu.busy(1) and record.host_waits == 0
    gpu.settle()
