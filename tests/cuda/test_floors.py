"""A library below its floor is refused, and leaves the others alone."""

from support.processes import run_python


def test_an_old_cupy_is_left_alone_and_an_old_numba_is_still_read():
    code = """
        import gc, cupy, numba_cuda, pytest
        from numba import cuda

        cupy.__version__, numba_cuda.__version__ = "13.6.0", "0.16.0"
        t = tc.as_tensor(cuda.to_device(np.ones(2), stream=cuda.stream()))
        assert cupy.cuda.memory.gc is gc
        for route in (lambda: tc.to_cupy(t), lambda: tc.as_tensor(cupy.empty(2))):
            with pytest.raises(ImportError, match="needs CuPy 14.0 or newer, but found 13.6.0"):
                route()
        wrap = lambda: tc.numba.wrap(cuda.jit(lambda x: None), writes=())
        for route in (lambda: tc.to_numba(t), tc.numba.stream, tc.numba.use_torch_allocator, wrap):
            with pytest.raises(ImportError, match="numba-cuda 0.17 or newer, but found 0.16.0"):
                route()
        print(t.tolist())
    """
    assert run_python(code) == "[1.0, 1.0]"
