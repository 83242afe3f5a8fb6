"""Cost as a count of lines of Python or of instructions, which no load on the machine changes."""

import ctypes
import os
import signal
import sys

_TRACE_ME, _SINGLE_STEP = 0, 9


def lines_run(work):
    count = 0

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return count


def instructions_run(work):
    """For C++. A fork does the work, and this process steps through it as a debugger would."""
    ptrace = ctypes.CDLL(None).ptrace
    ptrace.argtypes = [ctypes.c_long] * 4
    if (child := os.fork()) == 0:
        try:
            if ptrace(_TRACE_ME, 0, 0, 0) == 0:
                signal.raise_signal(signal.SIGSTOP)
                work()
                os._exit(0)
        finally:
            os._exit(1)
    count = 0
    while os.WIFSTOPPED(status := os.waitpid(child, 0)[1]):
        if os.WSTOPSIG(status) not in (signal.SIGSTOP, signal.SIGTRAP):  # it has crashed
            os.kill(child, signal.SIGKILL)
        ptrace(_SINGLE_STEP, child, 0, 0)
        count += 1
    assert status == 0, "the work failed, or this system forbids ptrace"
    return count
