"""A forked child works, whatever the parent's threads were doing."""

import pytest
from support.processes import PRELUDE, run_python

IN_CHILD = """
import os, signal, sys, threading, time
def in_child(work):
    if (child := os.fork()) == 0:
        signal.alarm(30)
        os._exit(0 if work() else 1)
    return os.waitpid(child, 0)[1]
"""


def run(code):
    return run_python(code, prelude=PRELUDE + IN_CHILD).split()


@pytest.mark.parametrize("table", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_after_a_table_was_converted_on_two_threads(table):
    code = f"""
        import {table.partition(".")[0]}
        torch.set_num_threads(2)
        table = {table}({{name: np.ones(1 << 19) for name in "abcd"}})
        def convert():
            return tc.as_tensor(table).sum() == 1 << 21 and torch.get_num_threads() == 2
        for _ in range(2):
            assert convert()
            print(in_child(lambda: convert() and in_child(convert) == 0))
    """
    assert run(code) == ["0", "0"]


def test_while_another_thread_registers():
    code = """
        inside = threading.Event()
        class Slow(type):
            def __setattr__(cls, name, value):
                inside.set()
                time.sleep(0.2)
                super().__setattr__(name, value)
        def register(cls):
            tc.register_tensor_conversion_function(cls, lambda value: torch.ones(()))
            return torch.add(cls(), 1) == 2
        threading.Thread(target=register, args=(first := Slow("First", (), {}),)).start()
        inside.wait()
        print(in_child(lambda: register(type("Second", (), {})) and torch.neg(first()) == -1))
    """
    assert run(code) == ["0"]


def test_while_another_thread_loads_an_adapter():
    code = """
        import cffi
        from importlib.machinery import SourceFileLoader
        inside, execute = threading.Event(), SourceFileLoader.exec_module
        def slowly(loader, module):
            inside.set()
            time.sleep(0.2)
            execute(loader, module)
        data = cffi.FFI().new("int[]", [1, 2])
        SourceFileLoader.exec_module = slowly
        threading.Thread(target=tc.as_tensor, args=(data,)).start()
        inside.wait()
        print(in_child(lambda: tc.as_tensor(data).tolist() == [1, 2]))
    """
    assert run(code) == ["0"]
