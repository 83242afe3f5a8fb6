"""Real streams of every kind, each with a vector clock of the work that it is known to follow.

The clocks get only the edges that CUDA and our docs promise. Where a step needs one more, the
program adds it with an event of its own, as a user would have to.
"""

import contextlib
import ctypes as c
import functools
import os

import cupy
import torch
from numba import cuda

import tensorconv_ext as tc

RUNTIME = c.CDLL(None)
RUNTIME.cudaMemcpyAsync.argtypes = [c.c_void_p, c.c_void_p, c.c_size_t, c.c_int, c.c_void_p]
DEVICES = (0, 1)
# Numba takes torch's allocator only at its start, so that is a choice for the whole process.
NUMBA_POOL = os.environ.get("RACES_NUMBA_POOL") == "1"


class Lane:
    """One stream, as each library names it."""

    def __init__(self, kind, device, stream, *, blocking):
        self.kind, self.device, self.blocking = kind, device, blocking
        self.handle = stream.__cuda_stream__()[1] or 1
        self.legacy = self.handle == 1
        ours = isinstance(stream, torch.cuda.Stream)
        self.torch = stream if ours else torch.cuda.ExternalStream(self.handle, device)
        self.cupy = stream if isinstance(stream, cupy.cuda.Stream) else None
        self.cupy = self.cupy or (
            cupy.cuda.Stream.null if self.legacy else cupy.cuda.Stream.from_external(stream)
        )
        native = isinstance(stream, cuda.cudadrv.driver.Stream)
        self.numba = stream if native else cuda.external_stream(self.handle)
        if NUMBA_POOL and not blocking:
            self.numba = tc.numba.stream(stream)
        self.event = cupy.cuda.Event(disable_timing=True)
        self.clock = {}
        self.ended = False

    def __repr__(self):
        return f"{self.kind}:{self.device}"

    def join(self, clock):
        for lane, count in clock.items():
            self.clock[lane] = max(self.clock.get(lane, 0), count)

    def implicit(self):
        """The lanes that this one waits for unasked."""
        blocking = [lane for lane in lanes(self.device) if lane.blocking and self.blocking]
        return [lane for lane in blocking if lane.legacy != self.legacy]

    def follow(self, first):
        """Notes a wait that the docs promise."""
        if first is not self:
            for lane in (first, *first.implicit()):
                self.join(lane.clock)

    def wait_for(self, first):
        """The program's own wait."""
        if not first.ended:
            with current_device(first.device):
                first.event.record(first.cupy)
        with current_device(self.device):
            self.cupy.wait_event(first.event)
        self.follow(first)

    def has_seen(self, lane, count):
        return any(own.clock.get(lane, 0) >= count for own in (self, *self.implicit()))

    def tick(self):
        """Notes one more piece of work, and returns its number."""
        for lane in self.implicit():
            self.join(lane.clock)
        self.clock[self] = self.clock.get(self, 0) + 1
        return self.clock[self]

    def copy(self, moves):
        """Queues (target, source, bytes) copies, which stand for a kernel's accesses."""
        with current_device(self.device):
            for target, source, size in moves:
                assert RUNTIME.cudaMemcpyAsync(target, source, size, 4, self.handle) == 0

    def drain(self):
        with current_device(self.device):
            (self.event if self.ended else self.cupy).synchronize()

    def call_back(self, function):
        """Runs a host function behind the lane's work, and waits for it."""
        with current_device(self.device):
            self.cupy.launch_host_func(lambda _: function(), None)
        self.drain()

    def end(self):
        """Drops the stream while it may have work. An event still stands for that work."""
        with current_device(self.device):
            self.event.record(self.cupy)
        self.ended = True
        del self.cupy, self.numba, self.torch

    def use_in_torch(self):
        with current_device(self.device):
            torch.cuda.set_stream(self.torch)

    def use_in_cupy(self):
        with current_device(self.device):
            self.cupy.use()


@contextlib.contextmanager
def current_device(device):
    previous = cupy.cuda.runtime.getDevice()
    cupy.cuda.runtime.setDevice(device)
    yield
    cupy.cuda.runtime.setDevice(previous)


@functools.cache
def lanes(device):
    """The legacy stream comes first."""
    with current_device(device):
        return [
            Lane("legacy", device, torch.cuda.default_stream(device), blocking=True),
            Lane("per-thread", device, cupy.cuda.Stream.ptds, blocking=True),
            Lane("cupy", device, cupy.cuda.Stream(), blocking=True),
            Lane("cupy non-blocking", device, cupy.cuda.Stream(non_blocking=True), blocking=False),
            Lane("numba", device, cuda.stream(), blocking=True),
            Lane("torch a", device, torch.cuda.Stream(device), blocking=False),
            Lane("torch b", device, torch.cuda.Stream(device), blocking=False),
        ]


def short_lived_lane(device):
    with current_device(device):
        return Lane("short-lived", device, cupy.cuda.Stream(non_blocking=True), blocking=False)
