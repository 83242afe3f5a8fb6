"""Tells when an owner of device memory is let go."""

import weakref

from support import gpu
from support.gpu import soon
from support.producers import DeviceBuffer


def watched(array):
    producer = DeviceBuffer(array, stream=None)
    alive = weakref.ref(producer)
    return [producer], lambda: alive() is None


def assert_held_until_done(released, stream):
    assert not soon(released, 0.03) and gpu.busy(stream)
    stream.synchronize()
    assert soon(released)
