"""A loop that fits in memory with the libraries' own functions fits with ours."""

import contextlib
import threading
import weakref

import cupy
import numpy as np
import pytest
import torch
from support import gpu
from support.gpu import NEW, OLD, count, take_journal
from support.processes import run_python
from support.producers import DeviceBuffer

import tensorconv_ext as tc

MIB = 1 << 20
BUFFER, CAP = 64 * MIB, 256 * MIB


@pytest.fixture(autouse=True)
def empty_pools(clean_machine):
    torch.cuda.empty_cache()
    yield
    gpu.settle()
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(params=["default", "side", "external"])
def stream(request):
    """The one stream that is current for torch and CuPy."""
    if request.param == "external":
        ours = gpu.allocating_on(theirs := cupy.cuda.Stream())
    else:
        ours = torch.cuda.Stream() if request.param == "side" else torch.cuda.default_stream()
        theirs = cupy.cuda.Stream.from_external(ours)
    with torch.cuda.stream(ours), theirs:
        yield theirs


@contextlib.contextmanager
def cupy_pool(limit=0):
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(limit)
    with cupy.cuda.using_allocator(pool.malloc):
        yield pool
    gpu.settle()
    assert gpu.soon(lambda: pool.used_bytes() == 0)


def temporary():
    return torch.empty(BUFFER, dtype=torch.uint8, device="cuda")


def peak_of_exports(export, stream):
    gpu.settle()
    torch.cuda.empty_cache()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_reserved()
    gpu.stall(stream)
    for _ in range(20):
        tensor = temporary()
        export(tensor, stream)
        del tensor
        export(temporary(), stream)
    return torch.cuda.max_memory_reserved() - before


EXPORTS = {
    "to_cupy": lambda t, stream: tc.to_cupy(t),
    "to_numba": lambda t, stream: tc.to_numba(t, stream=stream),
    "unused": lambda t, stream: tc.export(t),
    "cupy.from_dlpack": lambda t, stream: cupy.from_dlpack(tc.export(t)),
    "__dlpack__": lambda t, stream: tc.export(t).__dlpack__(stream=gpu.handle(stream)),
    "from_dlpack": lambda t, stream: tc.from_dlpack(t),
    "there and on": lambda t, stream: tc.to_cupy(tc.from_dlpack(t)),
    "a capsule": lambda t, stream: tc.as_tensor(tc.export(t).__dlpack__(stream=gpu.handle(stream))),
    "a copy": lambda t, stream: tc.tensor(tc.export(t[:8])),
    "stack": lambda t, stream: tc.stack([t[:8], t[8:16]]),
}


@pytest.mark.parametrize("route", EXPORTS)
def test_on_one_stream_exports_peak_as_low_as_cupys_import_of_torchs_dlpack(route, stream):
    small_results = 2 * MIB
    theirs = peak_of_exports(lambda t, stream: cupy.from_dlpack(t), stream)
    assert peak_of_exports(EXPORTS[route], stream) <= theirs + small_results < 1.5 * BUFFER


@pytest.mark.caching_allocator  # only that one tells on which stream a block was allocated
@pytest.mark.parametrize(
    "kind", [gpu.cuda.stream, gpu.cuda.per_thread_default_stream, gpu.CuPy().stream]
)
@pytest.mark.parametrize("route", ["__dlpack__", "from_dlpack", "stack"])
def test_so_they_do_on_an_external_stream_that_is_known_only_by_its_handle(route, kind):
    with torch.cuda.stream(gpu.allocating_on(stream := kind())):
        assert peak_of_exports(EXPORTS[route], stream) < 1.5 * BUFFER


@pytest.mark.parametrize("route", ["take", "interface"])
def test_across_streams_torch_reclaims_exports_when_it_runs_short(library, route, side):
    stream = library.stream() if route == "take" else cupy.cuda.Stream()
    with gpu.cap(CAP):
        for _ in range(8):
            if route == "take":
                received = library.take(temporary(), stream)
            else:
                received = DeviceBuffer(tc.export(temporary()))
            gpu.stall(stream)
            del received


IMPORTS = {
    "share": tc.as_tensor,
    "a slice": lambda a: tc.as_tensor(a[5:9]),
    "a copy": lambda a: tc.tensor(a[::-4096]),
    "stack": lambda a: tc.stack([a[:4], a[4:8]]),
    "a capsule": lambda a: tc.from_dlpack(a[:4].__dlpack__(stream=-1)),
    "an unknown producer": lambda a: tc.as_tensor(DeviceBuffer(a[:4])),
    "there and back": lambda a: tc.to_cupy(tc.as_tensor(a)),
    "through torch": lambda a: tc.export(torch.from_dlpack(a)),
}


@pytest.mark.parametrize("route", IMPORTS)
def test_what_is_held_for_imports_from_cupy_stays_under_the_cap(route, stream):
    with cupy_pool() as pool:
        for _ in range(12):
            gpu.stall(stream)
            IMPORTS[route](cupy.empty(BUFFER, np.uint8))
            assert pool.used_bytes() <= CAP
        assert pool.total_bytes() <= CAP + BUFFER


@pytest.mark.parametrize("route", ["share", "a slice", "an unknown producer"])
def test_of_cupy_buffers_above_the_cap_one_is_held(route, side):
    with cupy_pool() as pool:
        for _ in range(4):
            gpu.stall(side)
            IMPORTS[route](cupy.empty(CAP + MIB, np.uint8))
            assert pool.used_bytes() <= CAP + MIB


@pytest.mark.parametrize("live", [1, 2, 3])
@pytest.mark.parametrize("spare", [0, 1, 13])
def test_a_cupy_pool_with_a_limit_needs_no_more_than_the_loop_itself(live, spare, side):
    with cupy_pool((live + spare) * BUFFER):
        for _ in range(8):
            gpu.stall(side)
            [tc.as_tensor(cupy.empty(BUFFER, np.uint8)) for _ in range(live)]


@pytest.mark.parametrize("route", IMPORTS)
def test_cupys_pool_gets_back_what_is_held_when_it_runs_short(route, side):
    with cupy_pool(100 * MIB):
        for size in (30, 80, 30, 30, 30, 30, 100):
            gpu.stall(side)
            IMPORTS[route](cupy.empty(size * MIB, np.uint8))


@pytest.mark.simulator
def test_a_buffer_is_not_held_if_its_like_would_not_fit_beside_it(side):
    size = torch.cuda.mem_get_info()[0] * 2 // 3
    for _ in range(3):
        gpu.stall(side)
        with cupy.cuda.using_allocator(None):
            tc.as_tensor(cupy.empty(size, np.uint8))


def test_the_cap_holds_for_cupy_on_a_thread_while_the_main_one_is_blocked():
    def work():
        with cupy_pool() as pool, torch.cuda.stream(stream := torch.cuda.Stream()):
            for _ in range(12):
                gpu.stall(stream)
                tc.as_tensor(cupy.empty(BUFFER, np.uint8))
            peaks.append(pool.total_bytes())
            stream.synchronize()
            assert gpu.soon(lambda: tc.as_tensor(0) == pool.used_bytes())

    peaks = []
    (thread := threading.Thread(target=work)).start()
    thread.join()
    assert peaks[0] <= CAP + BUFFER


def test_no_cupy_block_is_reused_under_its_reader_at_the_cap(side):
    source, results = gpu.CuPy().array(NEW), []
    with cupy_pool(), gpu.CuPy().stream() as stream:
        for number in range(10):
            array = cupy.empty(BUFFER // 4, np.float32)
            array[:8].set(np.full(8, number, np.float32))
            stream.synchronize()
            gpu.stall(side)
            results.append(tc.tensor(DeviceBuffer(array[:8], stream=None)))
        del array
        gpu.CuPy().write(cupy.empty(BUFFER // 4, np.float32), source, stream)
    assert [result.cpu()[0] for result in results] == list(range(10))


@pytest.mark.simulator
@pytest.mark.parametrize("size", [BUFFER, 2 * CAP])
@pytest.mark.parametrize("route", ["share", "a slice", "there and back"])
def test_the_host_does_not_wait_for_one_cupy_array_that_is_imported_often(size, route, side):
    array = cupy.empty(size, np.uint8)
    gpu.stall(side)
    take_journal()
    for _ in range(20):
        IMPORTS[route](array)
    assert count(take_journal(), "host_wait") == 0


@pytest.mark.simulator
def test_small_arrays_of_a_huge_arena_count_by_their_own_size(side):
    arena = gpu.cuda.device_array(4 * CAP, np.uint8)
    gpu.stall(side)
    for start in range(0, CAP, BUFFER):
        tc.as_tensor(DeviceBuffer(arena[start : start + BUFFER]))
    assert gpu.busy(side)
    tc.as_tensor(DeviceBuffer(arena[CAP : CAP + BUFFER]))
    assert not gpu.busy(side)


@pytest.mark.simulator
def test_each_device_has_a_cap_of_its_own(side):
    slow = DeviceBuffer(gpu.CuPy().array(OLD, device=1), stream=None)
    alive = weakref.ref(slow)
    with torch.cuda.device(1):
        gpu.stall(1, kept=True)
    tc.as_tensor(slow)
    del slow
    with cupy_pool():
        for _ in range(8):
            gpu.stall(side)
            tc.as_tensor(cupy.empty(BUFFER, np.uint8))
        assert alive() is not None


@pytest.mark.parametrize("upload", [tc.as_tensor, lambda a, device: tc.stack([a], device=device)])
def test_uploads_behind_a_busy_stream_do_not_fill_the_host_with_pinned_memory(upload, side):
    def pinned():
        return torch.cuda.host_memory_stats().get("allocated_bytes.current", 0)

    torch._C._host_emptyCache()
    source, before = np.zeros(BUFFER, np.uint8), pinned()
    for number in range(10):
        gpu.stall(side)
        source[0] = number
        result = upload(source, device="cuda")
    assert pinned() - before <= CAP + BUFFER and result.view(-1)[0].item() == 9


def test_the_cap_comes_from_the_environment_and_cupy_feels_it():
    code = """
        import cupy
        try:
            for _ in range(6):
                torch.cuda._sleep(10**8)
                tc.as_tensor(cupy.empty(1 << 20, np.uint8))
            print(cupy.get_default_memory_pool().total_bytes() >> 20)
        except ValueError as error:
            print(error)
    """
    assert int(run_python(code, TENSORCONV_CUDA_HOLD_MIB="2")) <= 3
    assert "must be a whole number of MiB" in run_python(code, TENSORCONV_CUDA_HOLD_MIB="1G")
