"""A release of CuPy or Numba that changes a name never costs a wait or a hold in silence.

Each case changes the real library in a new process. Where everything should go on working, that
process then runs the tests of the waits and holds that depend on the name.
"""

import textwrap

import cupy
import pytest
from support.processes import PRELUDE, ROOT, run_python

import tensorconv_ext as tc

SETUP = PRELUDE + "import pytest, sys\nfrom support.renaming import remove, rename\n"


def passes(change, *tests, only=""):
    paths = [f"{ROOT}/tests/cuda/{test}" for test in tests]
    run = f"assert pytest.main({[*paths, '-k', only, '-q', '-p', 'no:cacheprovider']}) == 0"
    run_python(
        f"{textwrap.dedent(change)}\nsys.stdout = sys.stderr\n{run}",
        prelude=SETUP,
        PYTEST_ADDOPTS="",
    )


NUMBA_NAMES = [
    "DeviceNDArrayBase ManagedNDArray MappedNDArray auto_synchronize is_managed refct pid external",
    "OwnedPointer AutoFreePointer",
]


@pytest.mark.parametrize("names", NUMBA_NAMES)
def test_numbas_arrays_are_ordered_and_held_under_other_names(names):
    change = f"""
        found = rename("numba_cuda", *{names.split()})
        from numba import cuda
        assert found == {set(names.split())}
    """
    passes(
        change,
        "test_default_stream.py",
        "test_host_access.py::test_a_slice_of_numbas_array_waits_for_its_kernels",
        "test_record_stream.py::test_so_does_later_work_even_if_a_wrapper_of_the_stream_has_gone",
        "test_round_trips.py::test_an_array_with_a_finalizer_is_held_itself",
        "test_wrap.py::test_the_arrays_of_either_library_are_ordered_both_ways",
        only="not cupy and not from_external",
    )


def test_what_cannot_be_ordered_without_a_field_of_numba_raises():
    code = """
        rename("numba_cuda", "gpu_data")
        from numba import cuda

        array = cuda.to_device(np.ones(2))
        kernel = tc.numba.wrap(cuda.jit(lambda x: None), writes=0)
        for route in (lambda: tc.as_tensor(cuda.managed_array(4)[1:]), lambda: kernel[1, 1](array)):
            with pytest.raises(AttributeError, match="gpu_data"):
                route()
        print(tc.as_tensor(array).tolist())
    """
    assert run_python(code, prelude=SETUP) == "[1.0, 1.0]"


def test_a_stream_of_numba_without_the_protocol_gives_its_handle_or_raises():
    code = """
        from numba import cuda

        stream, cls = cuda.stream(), cuda.cudadrv.driver.Stream
        handle = stream.__cuda_stream__()[1]
        del cls.__cuda_stream__  # old releases lack it
        assert tc.cupy.stream(stream).ptr == handle
        assert tc.cupy.stream(cuda.default_stream()).ptr == 0
        cls.__name__ = "Other"
        cls.changed = True  # a type is looked at again only once it has changed
        with pytest.raises(TypeError, match="must be a stream"):
            tc.record_stream(torch.ones(2).cuda(), stream)
    """
    run_python(code, prelude=SETUP)


CUPY_CHANGES = {
    "fields": """
        found = rename("cupyx", "_JitRawKernel", "_spbase")
        import cupy, cupyx.jit, cupyx.scipy.sparse
        assert len(found) == 2
        remove(cupy.cuda.UnownedMemory, "_owner")
        remove(cupy.cuda.memory.SingleDeviceMemoryPool, "_arena")
        cupy.cuda.Stream._foreign_stream_ref = property(None, lambda s, v: vars(s).update(x=v))
    """,
    "classes": """
        import cupy
        del cupy.cuda.memory.PooledMemory
        cupy.cuda.ExternalStream.__name__ = "Other"
    """,
}


@pytest.mark.parametrize("change", CUPY_CHANGES)
def test_cupys_arrays_are_ordered_and_held_under_other_names(change):
    passes(
        CUPY_CHANGES[change],
        "test_cupy_sparse.py",
        "test_record_stream.py::test_so_does_later_work_even_if_a_wrapper_of_the_stream_has_gone",
        "test_record_stream.py::test_a_wrapper_that_names_its_device_does_not_end_the_stream",
        "test_release.py",
        "test_wrap.py::test_the_arrays_of_either_library_are_ordered_both_ways",
        only="cupy or wrapper",
    )


@pytest.mark.parametrize("change", ["del cupy.cuda.memory.gc", "cupy.cuda.memory.gc = gc.collect"])
def test_a_change_in_cupys_last_resort_costs_one_warning(change):
    code = f"""
        import cupy, gc, warnings
        {change}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            for _ in range(2):
                assert tc.to_cupy(tc.as_tensor(cupy.asarray([1]))).tolist() == [1]
        print([w.category.__name__ for w in caught if "TENSORCONV_CUDA_HOLD_MIB" in str(w.message)])
    """
    assert run_python(code) == "['RuntimeWarning']"


def test_cupy_may_pass_arguments_to_its_last_resort():
    tc.as_tensor(cupy.empty(1))
    assert cupy.cuda.memory.gc.collect(generation=0) >= 0


def test_a_cupy_whose_streams_cannot_be_followed_raises_each_time():
    code = """
        import cupy
        del cupy.cuda.UnownedMemory
        for _ in range(2):
            with pytest.raises(AttributeError, match="UnownedMemory"):
                tc.export(torch.ones(2).cuda())
    """
    run_python(code, prelude=SETUP)
