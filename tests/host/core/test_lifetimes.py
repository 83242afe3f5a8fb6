import gc
import sys
import weakref

import numpy as np
import pytest
import torch
from support.processes import run_python
from support.producers import offering

import tensorconv_ext as tc

WRAPPERS = {
    "ndarray": lambda a: a,
    "buffer": memoryview,
    "capsule": lambda a: a.__dlpack__(),
    **{
        name: lambda a, name=name: offering(name, a)
        for name in ("__array_interface__", "__array_struct__", "__array__", "__dlpack__")
    },
}
wrappers = pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)


@wrappers
def test_the_source_lives_exactly_as_long_as_any_view(wrap):
    array = np.arange(4.0)
    alive, view = weakref.ref(array), tc.as_tensor(wrap(array))[2:]
    del array
    gc.collect()
    assert alive() is not None and view.tolist() == [2, 3]
    del view
    gc.collect()
    assert alive() is None


@wrappers
def test_no_path_leaks_a_reference(wrap):
    array = np.arange(4.0)
    before = sys.getrefcount(array)
    for _ in range(20):
        tc.as_tensor(wrap(array)), tc.tensor(wrap(array)), tc.explain(wrap(array))
        tc.stack([wrap(array), wrap(array)], 1), tc.to_numpy(tc.as_tensor(wrap(array)))
        with pytest.raises(ValueError):
            tc.as_tensor(wrap(array), torch.int8, copy=False)
        with pytest.raises(TypeError):
            tc.tensor([wrap(array), None])
    gc.collect()
    assert sys.getrefcount(array) == before


def test_a_long_chain_of_round_trips_is_released_without_recursion():
    code = """
        import weakref
        array = np.ones(1)
        alive = weakref.ref(array)
        for _ in range(200_000):
            array = tc.to_numpy(tc.as_tensor(array))
        del array
        print(alive())
    """
    assert run_python(code) == "None"


NATIVE_THREAD = """
    import ctypes, time, weakref
    from support.producers import versioned_struct
    libc = ctypes.PyDLL(None)  # its calls keep the GIL

    def drop_on_native_thread(array):
        capsule = tc.export(tc.as_tensor(array)).__dlpack__(max_version=(1, 0))
        managed = versioned_struct(capsule)
        ctypes.pythonapi.PyCapsule_SetName(ctypes.py_object(capsule), b"used")
        thread = ctypes.c_void_p()
        libc.pthread_create(ctypes.byref(thread), None, managed.deleter, ctypes.byref(managed))
        libc.pthread_join(thread, None)
"""


def test_a_native_thread_drops_a_tensor_while_its_joiner_holds_the_gil():
    code = """
    array = np.ones(1)
    alive = weakref.ref(array)
    drop_on_native_thread(array)
    del array
    for _ in range(1000):
        time.sleep(0.001 if alive() is not None else 0)
    print(alive())
    """
    assert run_python(NATIVE_THREAD + code) == "None"


def test_the_interpreter_exits_cleanly_while_daemon_threads_convert():
    code = """
        import threading, time
        kept = [tc.as_tensor(bytearray(8)), tc.to_numpy(torch.ones(1))]
        big = np.ones(10**6)[::-1]
        def churn():
            while True:
                tc.as_tensor(np.ones(3)), tc.as_tensor(big), tc.tensor([big[:9], range(9)])
        for _ in range(3):
            threading.Thread(target=churn, daemon=True).start()
        time.sleep(0.2)
        print("bye")
    """
    # Where each thread is at the exit is a matter of chance.
    assert [run_python(code) for _ in range(3)] == ["bye"] * 3


def test_a_forked_child_uses_and_drops_tensors():
    code = """
        import os
        shared = tc.as_tensor(b"\\1\\2")
        if os.fork() == 0:
            total = int(shared.add_(1).sum())
            del shared
            os._exit(total)
        print(os.waitstatus_to_exitcode(os.wait()[1]), shared.tolist())
    """
    assert run_python(code) == "5 [1, 2]"


def test_ctrl_c_interrupts_a_long_conversion():
    code = """
        import itertools, signal
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        rows = [[0] * 40_000] * 40_000
        for data in (rows, itertools.repeat(0), np.broadcast_to(0.5, (40_000, 40_000))):
            signal.setitimer(signal.ITIMER_REAL, 0.02)
            done = []
            try:
                # No bytecode runs between the conversion and the append.
                done.extend(map(tc.as_tensor, [data], [torch.int8]))
            except KeyboardInterrupt:
                print(len(done), end="")
    """
    assert run_python(code) == "000"


def test_the_terminate_handler_comes_only_at_exit_and_only_where_cpython_needs_it():
    code = """
        import atexit, ctypes, torch
        handler = getattr(ctypes.CDLL("libstdc++.so.6"), "_ZSt13get_terminatev")
        handler.restype = ctypes.c_void_p
        before = handler()
        atexit.register(lambda: print(handler() != before))
        import tensorconv_ext
        print(handler() != before)
    """
    assert run_python(code, prelude="").split() == ["False", str(sys.version_info < (3, 13, 8))]


def test_a_deleter_that_throws_is_reported_and_the_thread_goes_on():
    code = """
        import ctypes, sys
        from support.producers import Deleter, Managed
        sys.unraisablehook = lambda report: print(report.exc_value)
        memory = np.ones(1, "f")
        managed = Managed(memory.ctypes.data, (1,))
        throws = ("_ZSt17__throw_bad_allocv", ctypes.CDLL("libstdc++.so.6"))
        managed.struct.deleter = Deleter(throws)
        tc.as_tensor(managed.capsule)
        print("on")
    """
    assert run_python(code) == "the deleter of a converted array threw: std::bad_alloc\non"
