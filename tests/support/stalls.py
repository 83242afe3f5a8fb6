"""Keeps a stream busy until the host says so, on a GPU and on the simulator alike.

A stall is a kernel that spins on a flag in pinned memory. So it lasts for as long as the test runs
on, however slow the machine is. The host sets the flag in release(), or once the test stands still,
which is when it waits for the device.
"""

import ctypes
import functools
import itertools
import operator
import os
import sys
import threading
import time

import torch

from tensorconv_ext import simulator

SPIN = b"""
.version 7.0
.target sm_50
.address_size 64
.visible .entry stall(.param .u64 flag) {
  .reg .u64 %address, %value;
  .reg .pred %unset;
  ld.param.u64 %address, [flag];
again:
  ld.volatile.u64 %value, [%address];
  setp.eq.u64 %unset, %value, 0;
  @%unset bra again;
  ret;
}
"""
# The simulator runs nothing before the host waits, so a flag that is set early does no harm there.
# On a GPU that other processes use too, a call that waits for nothing can take over 100 ms.
STILL_NANOSECONDS = 15_000_000 if simulator.is_active() else 300_000_000
LIBC = ctypes.CDLL(None)
FLAGS = 1 << 16


@functools.cache
def driver():
    return ctypes.CDLL("libcuda.so.1")


@functools.cache
def kernel():
    library, found = ctypes.c_void_p(), ctypes.c_void_p()
    assert driver().cuLibraryLoadData(ctypes.byref(library), SPIN, *[None] * 6) == 0
    assert driver().cuLibraryGetKernel(ctypes.byref(found), library, b"stall") == 0
    return found


@functools.cache
def unused_flags():
    """A flag is never used again, since its kernel may start long after it was set."""
    address, portable = ctypes.c_void_p(), 1
    assert driver().cuMemHostAlloc(ctypes.byref(address), ctypes.c_size_t(8 * FLAGS), portable) == 0
    ctypes.memset(address, 0, 8 * FLAGS)
    return (ctypes.c_uint64.from_address(address.value + 8 * index) for index in range(FLAGS))


def where_threads_are():
    """One call into C, so that no frame outlives its function and keeps its objects alive."""
    frames = map(dict.values, itertools.starmap(sys._current_frames, [()]))
    position = operator.attrgetter("f_code", "f_lasti")
    return tuple(map(position, itertools.chain.from_iterable(frames)))


class Watch:
    """Sets a flag once no thread moves.

    A thread may wait for the device with the GIL held. So the flag is set by a read of a timer,
    which needs no GIL, and a second thread puts the timer off for as long as there is movement.
    """

    def __init__(self, flag):
        self.flag, self.timer = flag, LIBC.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        self.fire_in(STILL_NANOSECONDS)
        self.threads = [
            threading.Thread(target=os.readv, args=(self.timer, [flag]), daemon=True),
            threading.Thread(target=self.put_off, daemon=True),
        ]
        for thread in self.threads:
            thread.start()

    def fire_in(self, nanoseconds):
        LIBC.timerfd_settime(self.timer, 0, (ctypes.c_long * 4)(0, 0, 0, nanoseconds), None)

    def put_off(self):
        last = None
        while not self.flag.value:
            if last != (last := where_threads_are()):
                self.fire_in(STILL_NANOSECONDS)
            time.sleep(0.001)

    def end(self):
        self.flag.value = 1
        self.threads[1].join()
        self.fire_in(1)
        self.threads[0].join()
        os.close(self.timer)


WATCHES, KEPT = [], []


def stall(stream, *, kept=False):
    """Of a stream of torch. A stall that is `kept` outlasts the test's waits for other streams."""
    with torch.cuda.stream(stream):
        torch.cuda.set_device(stream.device)  # a new thread has no context yet
        if kept:
            KEPT.append(next(unused_flags()))
        elif not WATCHES or WATCHES[-1].flag.value:
            WATCHES.append(Watch(next(unused_flags())))
        address = ctypes.c_void_p(ctypes.addressof(KEPT[-1] if kept else WATCHES[-1].flag))
        arguments = (ctypes.c_void_p * 1)(ctypes.addressof(address))
        handle = ctypes.c_void_p(stream.cuda_stream)
        assert driver().cuLaunchKernel(kernel(), *[1] * 6, 0, handle, arguments, None) == 0


def keep_going():
    """For a test that sleeps, which is no wait for the device."""
    for watch in WATCHES[-1:]:
        watch.fire_in(STILL_NANOSECONDS)


def release():
    while KEPT:
        KEPT.pop().value = 1
    while WATCHES:
        WATCHES.pop().end()
