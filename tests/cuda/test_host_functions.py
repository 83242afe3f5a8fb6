"""A stream's host function may call no CUDA, and one in Python needs the GIL."""

import cupy
import numpy as np
import pytest
from support import gpu
from support.gpu import OLD, soon
from support.holds import watched
from support.processes import run_python

import tensorconv_ext as tc

SHARED = {
    "import": tc.as_tensor,
    "export of an import": lambda array: tc.export(tc.as_tensor(array)),
    "there and back": lambda array: tc.to_cupy(tc.as_tensor(array)),
    "to Numba": lambda array: tc.to_numba(tc.as_tensor(array)),
}


def in_host_function(function, argument):
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.launch_host_func(function, argument)
    stream.synchronize()


@pytest.mark.parametrize("route", SHARED)
def test_what_a_host_function_drops_is_released(route):
    producer, released = watched(gpu.CuPy().array(OLD))
    in_host_function(list.clear, [SHARED[route](producer.pop())])
    assert soon(released)


def test_but_only_after_its_readers(side):
    producer, released = watched(gpu.CuPy().array(OLD))
    shared = [tc.as_tensor(producer.pop())]
    gpu.stall(side, kept=True)
    in_host_function(list.clear, shared)
    assert not soon(released, 0.03) and gpu.busy(side)
    gpu.settle()
    assert soon(released)


def test_a_host_function_that_converts_host_data_runs_no_queued_release(side):
    def work(shared):
        shared.clear()
        tc.as_tensor(np.ones(3))

    producer, released = watched(gpu.CuPy().array(OLD))
    in_host_function(work, [tc.as_tensor(producer.pop())])
    assert soon(released)


def test_an_array_from_torchs_allocator_may_die_there_too():
    code = """
        import cupy
        from support import gpu
        tc.numba.use_torch_allocator(), tc.cupy.use_torch_allocator()
        with gpu.CuPy().stream() as stream:
            arrays = [cupy.empty(8), gpu.cuda.device_array(8)]
        stream.launch_host_func(list.clear, arrays)
        stream.synchronize()
        print(gpu.soon(lambda: torch.cuda.memory_allocated() == 0))
    """
    assert run_python(code) == "True"


def test_no_call_that_fills_the_queue_holds_the_gil():
    code = """
        import cupy, faulthandler, time
        faulthandler.dump_traceback_later(120, exit=True)
        rows = cupy.arange(6000, dtype="float32").reshape(3000, 2)
        arrays, hosts = [row[::-1] for row in rows], [np.ones(2)] * 3000
        tensors = list(tc.as_tensor(rows))
        for work in (
            lambda: tc.stack(arrays),
            lambda: tc.pad(arrays),
            lambda: [tc.tensor(array) for array in arrays],
            lambda: tc.tree.as_tensor(hosts, device="cuda"),
            lambda: tc.tree.to_numpy(tensors, force=True),
        ):
            for _ in range(2):  # the second one needs the GIL only once the queue is full
                cupy.cuda.Stream.null.launch_host_func(time.sleep, 0.2)
            work()
            torch.cuda.synchronize()
        print(tc.stack(arrays)[-1].tolist())
    """
    assert run_python(code) == "[5999.0, 5998.0]"
