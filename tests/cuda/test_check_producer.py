import cupy
import numpy as np
import pytest
import torch
from numba import cuda
from support import gpu
from support.arrays import sample
from support.gpu import NEW, OLD, handle
from support.producers import DeviceBuffer, Forwarding, OnlyDLPack

import tensorconv_ext as tc

check = tc.testing.check_producer


def writer(stream):
    """For any producer over eight floats. The write is slow, as it has to be on hardware."""
    source = gpu.CuPy().array(NEW)

    def write(producer):
        target = gpu.pointer(getattr(producer, "array", producer))
        gpu.stall(stream)
        gpu.copy_on(stream, target, source.data.ptr)

    return write


def test_cupy_and_numba_pass_on_a_stream_of_their_own(library):
    stream = library.stream()
    check(lambda: library.declare(library.array(OLD), stream), write=writer(stream))


def test_cupy_passes_on_its_default_stream():
    check(lambda: gpu.CuPy().array(OLD), write=writer(cupy.cuda.Stream.null))


@pytest.mark.parametrize("stream", [torch.cuda.Stream, torch.cuda.default_stream])
def test_our_exports_pass(stream):
    with torch.cuda.stream(stream := stream()):
        check(lambda: tc.export(gpu.Torch().array(OLD)), write=writer(stream))


@pytest.mark.parametrize("dtype", ["float32", "bool", "bfloat16"])
@pytest.mark.parametrize("cut", [lambda a: a.T, lambda a: a[::-1], lambda a: a[:0]])
def test_cupys_layouts_and_dtypes_pass(dtype, cut):
    check(lambda: cut(gpu.CuPy().array(sample(dtype))))


@pytest.mark.simulator
def test_arrays_on_another_device_pass():
    with cupy.cuda.Device(1):
        check(lambda: gpu.CuPy().array(OLD, device=1))
    check(lambda: tc.export(gpu.Torch().array(OLD, device=1)))


class IgnoresStream(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None, **options: array.__dlpack__(stream=-1, **options)


class ReadOnlyInOne(Forwarding):
    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__ | {"data": (self.array.data.ptr, True)}


class TakesNoStream(OnlyDLPack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda max_version=None: array.__dlpack__(max_version=max_version)


class Dangling(Forwarding):
    @property
    def __cuda_array_interface__(self):
        return cupy.empty_like(self.array).__cuda_array_interface__


HOST = np.ones(8, np.float32)
FAULTS = {
    "its stream is None, but a consumer": lambda a: DeviceBuffer(a, stream=None),
    "its stream is 1, but a consumer": lambda a: DeviceBuffer(a, stream=1),
    r"its stream is \d+, but a consumer": lambda a: DeviceBuffer(a, stream=handle(gpu.KEPT[0])),
    "ignores its stream argument": IgnoresStream,
    "takes no stream": TakesNoStream,
    "leads into freed memory": Dangling,
    "its stream is 0, but it must be": lambda a: DeviceBuffer(a, stream=0),
    "its version is 4": lambda a: DeviceBuffer(a, version=4),
    "its mask is 1": lambda a: DeviceBuffer(a, mask=1),
    "pointer must be 0": lambda a: DeviceBuffer(a, shape=(0,)),
    "no CUDA device can reach": lambda a: DeviceBuffer(a, data=(HOST.ctypes.data, False)),
    "disagree on the read-only flag": ReadOnlyInOne,
}


@pytest.mark.parametrize("finding", FAULTS)
def test_a_planted_fault_is_found(finding):
    gpu.KEPT.append(gpu.CuPy().stream())
    with gpu.CuPy().stream() as stream, pytest.raises(AssertionError, match=finding):
        check(lambda: FAULTS[finding](gpu.CuPy().array(OLD)), write=writer(stream))


@pytest.mark.parametrize("wrapper", [DeviceBuffer, OnlyDLPack, Forwarding])
def test_the_producers_that_the_faults_are_planted_in_pass(wrapper):
    with gpu.CuPy().stream() as stream:
        check(lambda: wrapper(gpu.CuPy().array(OLD)), write=writer(stream))


def test_numba_declares_no_stream_for_work_on_its_default_one():
    with pytest.raises(AssertionError, match="its stream is None"):
        check(lambda: gpu.Numba().array(OLD), write=writer(cuda.default_stream()))


def test_a_write_that_changes_nothing_checks_nothing():
    with pytest.raises(AssertionError, match="changes none of the values"):
        check(lambda: gpu.CuPy().array(NEW), write=writer(cupy.cuda.Stream.null))


def test_a_host_protocol_with_a_device_pointer_is_found():
    def make():
        producer = DeviceBuffer(gpu.CuPy().array(OLD))
        producer.__array_interface__ = producer.__cuda_array_interface__
        return producer

    with pytest.raises(AssertionError, match="__array_interface__: its pointer is device memory"):
        check(make)
