import warnings

import numpy as np
import pytest
import torch
from support.arrays import ML_DTYPES, NUMPY_DTYPES, assert_values, sample
from support.processes import PRELUDE, run_python

import tensorconv_ext as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*imaginary")


@pytest.fixture(params=[True, False], ids=["vector", "scalar"], scope="module", autouse=True)
def loops(request):
    tc._C.set_vector_loops(request.param)
    yield request.param
    tc._C.set_vector_loops(True)


@pytest.mark.parametrize("source", NUMPY_DTYPES + ML_DTYPES)
def test_every_cast_matches_torchs(source):
    values = torch.rand(2500, generator=torch.Generator().manual_seed(0), dtype=torch.float64) * 120
    original = values.to(getattr(torch, source))
    for target in [*NUMPY_DTYPES, *ML_DTYPES, "complex32"]:
        dtype = getattr(torch, target)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = original.to(dtype)
        result = tc.tensor(tc.to_numpy(original), dtype=dtype)
        assert torch.equal(result.view(torch.uint8), expected.view(torch.uint8)), target


def test_special_floats_cast_as_in_torch():
    array = np.array([np.nan, np.inf, -np.inf, -0.0, 1e-7, 65520, 1e39] * 3)
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.bool):
        expected = torch.from_numpy(array).to(dtype)
        torch.testing.assert_close(tc.tensor(array, dtype=dtype), expected, equal_nan=True)


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "float32"])
@pytest.mark.parametrize("channels", [2, 3, 4])
@pytest.mark.parametrize("threads", [1, 3])
def test_large_frames_are_right_on_any_number_of_threads(dtype, channels, threads):
    frame = sample(dtype, (301, 523, channels))
    planes = np.ascontiguousarray(frame.transpose(2, 0, 1))
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        for array in (frame[..., ::-1], frame[:, ::-1], frame.T, planes.transpose(1, 2, 0), frame):
            for target in (torch.float32, None):
                assert np.array_equal(tc.tensor(array, dtype=target).numpy(), array)
    finally:
        torch.set_num_threads(before)


def test_a_copy_turns_any_true_byte_into_one():
    loose = np.array([0, 255, 2], np.uint8).view(bool)
    assert tc.tensor(loose).view(torch.uint8).tolist() == [0, 1, 1]
    assert tc.tensor([loose, loose]).view(torch.uint8).tolist() == [[0, 1, 1]] * 2
    assert_values(tc.tensor(loose, dtype=torch.int32), np.array([0, 1, 1], np.int32))


def test_no_loop_reads_past_either_end_of_the_source(loops):
    code = """
        import ctypes, mmap
        page = mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
        for guard in (0, 2 * page):
            start = ctypes.c_void_p(memory.ctypes.data + guard)
            assert ctypes.CDLL(None).mprotect(start, page, 0) == 0
        for dtype in ("u1", ">u2", "u4", ">u8"):
            inside = memory[page : 2 * page].view(dtype)
            inside[:] = np.arange(len(inside))
            for channels in range(1, 6):
                for pixels in range(1, 40):
                    for part in (inside[: pixels * channels], inside[-pixels * channels :]):
                        a = part.reshape(pixels, channels)
                        for view in (a, a[::-1], a[:, ::-1], a[::-1, ::-1], a.T, a[::-1].T):
                            assert tc.tensor(view).tolist() == view.tolist()
            for step in (*range(2, 70), *range(-70, -1)):
                for view in (inside[::step], inside[::-1][::step][::-1]):
                    assert tc.tensor(view).tolist() == view.tolist()
                    assert tc.tensor(view, dtype=torch.float32).tolist() == view.tolist()
            for columns in range(2, 70):
                count = len(inside) // columns * columns
                for part in (inside[:count], inside[-count:]):
                    a = part.reshape(-1, columns)
                    for view in (a.T, a[::-1].T, a[:, ::-1].T):
                        assert np.array_equal(tc.tensor(view).numpy(), view)
        print("clean")
    """
    assert run_python(code, prelude=f"{PRELUDE}\ntc._C.set_vector_loops({loops})\n") == "clean"


def test_a_large_result_is_an_ordinary_tensor():
    array = sample("float32", (300, 300))
    with torch.profiler.profile(profile_memory=True) as profile:
        result = tc.tensor(array)
    assert array.nbytes in [event.cpu_memory_usage for event in profile.events()]
    assert result.data_ptr() % 64 == 0
    exported = tc.to_numpy(result)
    assert_values(result.resize_(600, 300)[:300], array)
    assert_values(tc.tensor(array).share_memory_(), array)
    assert np.array_equal(exported, array)


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "bool"])
def test_a_result_beyond_the_cache_is_right(dtype):
    frame = np.resize(sample(dtype, (1001,)), (1001, 999, 3))
    for array in (frame, frame[..., ::-1], frame[..., ::-1].transpose(2, 0, 1)):
        assert np.array_equal(tc.tensor(array, dtype=torch.float32).numpy(), array)


@pytest.mark.parametrize("threads", [1, 3])
def test_a_large_copy_runs_on_as_many_threads_as_torch_has(threads):
    code = f"""
        import os
        array = np.ones(1 << 22)[::-1]
        torch.set_num_threads({threads})
        tc.as_tensor(array[:9])
        before = len(os.listdir("/proc/self/task"))
        tc.as_tensor(array)
        print(len(os.listdir("/proc/self/task")) - before + 1)
    """
    assert run_python(code) == str(threads)
