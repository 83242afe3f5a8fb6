"""An array's stream and device depend neither on its protocol nor on the current device."""

import cupy
import ml_dtypes
import numpy as np
import pytest
import torch
from numba import cuda
from support import gpu
from support.gpu import NEW, OLD, count, take_journal
from support.producers import DeviceBuffer, Forwarding, offering

import tensorconv_ext as tc


def borrowed(array):
    with tc.borrow(array) as tensor:
        return tensor


IMPORTS = [tc.as_tensor, tc.tensor, tc.from_cuda_array_interface, borrowed]
NUMBA_ARRAYS = {
    "no stream": lambda: gpu.Numba().array(OLD),
    "default_stream()": lambda: gpu.Numba().array(OLD).bind(cuda.default_stream()),
    "a non-blocking stream": lambda: tc.to_numba(
        gpu.Torch().array(OLD), stream=torch.cuda.Stream()
    ),
    "torch's own stream": lambda: tc.to_numba(
        gpu.Torch().array(OLD), stream=torch.cuda.current_stream()
    ),
    "to_numba": lambda: tc.to_numba(gpu.Torch().array(OLD)),
    "managed": lambda: filled(cuda.managed_array(8, np.float32)),
}


def filled(array):
    array[:] = OLD
    return array


@pytest.mark.parametrize("kind", NUMBA_ARRAYS)
@pytest.mark.parametrize("convert", IMPORTS)
def test_numbas_default_stream_is_waited_for_whatever_the_array_declares(
    kind, convert, ordered, side
):
    array, source = NUMBA_ARRAYS[kind](), gpu.Numba().array(NEW)
    convert(array).cpu()
    gpu.settle()
    gpu.stall(1)
    cuda.driver.device_to_device(array, source, 32, stream=cuda.legacy_default_stream())
    assert convert(array).cpu().tolist() == (NEW if ordered else OLD)


def test_numbas_next_write_on_its_default_stream_waits_for_our_copy(ordered, side):
    array, source = gpu.Numba().array(OLD), gpu.Numba().array(NEW)
    tc.tensor(array)
    gpu.stall(side)
    copied = tc.tensor(array)
    array.copy_to_device(source)
    assert gpu.Numba().read(array) == NEW
    assert copied.cpu().tolist() == (OLD if ordered else NEW)


class Subclass(cupy.ndarray):
    """Unlike the plain type, it is read through its interface."""


@pytest.fixture(
    params=["float32", "bfloat16", "version 2", "subclass", "forwarded", "forwarded bfloat16"]
)
def kind(request, monkeypatch):
    """How a CuPy array is offered: its dtype, and a function that wraps it."""
    if request.param in ("version 2", "subclass"):
        monkeypatch.setattr(cupy._util, "CUDA_ARRAY_INTERFACE_EXPORT_VERSION", 2)
    dtype = ml_dtypes.bfloat16 if "bfloat16" in request.param else np.float32
    if request.param == "subclass":
        return dtype, lambda array: array.view(type=Subclass)
    return dtype, Forwarding if "forwarded" in request.param else lambda array: array


@pytest.fixture(params=[0, pytest.param(1, marks=pytest.mark.simulator)])
def device(request):
    """Of the array. Device 0 is the current one."""
    return request.param


class Scene:
    """A CuPy array that holds OLD, with a non-blocking stream for each library on its device."""

    def __init__(self, kind, device):
        dtype, offer = kind
        library = gpu.CuPy()
        self.array, self.new = (library.array(np.array(v, dtype), device) for v in (OLD, NEW))
        self.offered = offer(self.array)
        with cupy.cuda.Device(device):
            self.theirs = library.stream().use()
        self.ours = torch.cuda.Stream(device)
        torch.cuda.set_stream(self.ours)
        torch.cuda.set_device(0)
        self.device = device

    def write(self):
        with cupy.cuda.Device(self.device):
            gpu.CuPy().write(self.array, self.new, self.theirs)

    def stall(self, stream):
        with torch.cuda.device(self.device):
            gpu.stall(stream)

    def read(self):
        return self.array.get(stream=self.theirs).tolist()


@pytest.fixture
def scene(kind, device):
    yield Scene(kind, device)
    with torch.cuda.device(device), cupy.cuda.Device(device):
        torch.cuda.set_stream(torch.cuda.default_stream())
        cupy.cuda.Stream.null.use()


COPIES = [tc.tensor, lambda a: tc.from_dlpack(a, copy=True), lambda a: tc.stack([a])[0]]


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.from_dlpack, borrowed, *COPIES])
def test_cupys_stream_is_waited_for(scene, convert, ordered):
    convert(scene.offered).cpu()
    scene.stall(scene.theirs)
    scene.write()
    result = convert(scene.offered)
    assert (result.device.index, cupy.cuda.Device().id) == (scene.device, 0)
    assert result.cpu().tolist() == (NEW if ordered else OLD)


@pytest.mark.parametrize("copy", COPIES)
def test_cupys_next_write_waits_for_our_copy(scene, copy, ordered):
    copy(scene.offered)
    scene.stall(scene.ours)
    copied = copy(scene.offered)
    scene.write()
    assert scene.read() == NEW and copied.cpu().tolist() == (OLD if ordered else NEW)


def test_cupy_waits_for_the_work_inside_borrow(scene, ordered):
    source = tc.as_tensor(scene.new)
    with tc.borrow(scene.offered) as tensor:
        scene.stall(scene.ours)
        tensor.copy_(source)
    assert scene.read() == (NEW if ordered else OLD)


@pytest.mark.simulator
def test_a_dlpack_producer_around_cupy_is_asked_with_its_own_device_current(ordered):
    array, source = gpu.CuPy().array(OLD, 1), gpu.CuPy().array(NEW, 1)
    with cupy.cuda.Device(1):
        gpu.CuPy().write(array, source, stream := gpu.CuPy().stream().use())
    result = tc.as_tensor(offering("__dlpack__", array))
    with cupy.cuda.Device(1):
        cupy.cuda.Stream.null.use()
    assert result.cpu().tolist() == (NEW if ordered else OLD) and stream


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16", ml_dtypes.bfloat16])
def test_reversed_cupy_arrays_give_their_values_through_dlpack(dtype):
    values = np.arange(24).reshape(4, 6).astype(dtype)
    array = gpu.CuPy().array(values)
    for index in (np.s_[::-1], np.s_[:, ::-2], np.s_[::-3, ::-1]):
        view = array[index]
        for data in (view, view.__dlpack__(), offering("__dlpack__", view)):
            assert tc.from_dlpack(data).cpu().tolist() == values[index].tolist()


def test_a_cupy_array_of_swapped_bytes_or_of_records_is_not_misread():
    memory = gpu.CuPy().array(np.array([1.5, 258], ">f4").view(np.uint8)).data
    assert tc.as_tensor(cupy.ndarray(2, ">f4", memory)).cpu().tolist() == [1.5, 258]
    with pytest.raises(TypeError, match="fields one by one"):
        tc.as_tensor(cupy.ndarray(1, "f4,f4", memory))


def test_a_cupy_stride_that_is_no_whole_number_of_elements_survives_from_dlpack():
    records = np.array([(1.5, 0), (2.5, 0), (3.5, 0)], "f4,u2")
    memory = gpu.CuPy().array(records.view(np.uint8))
    field = cupy.ndarray(3, np.float32, memory.data, strides=(6,))
    assert tc.from_dlpack(field).cpu().tolist() == [1.5, 2.5, 3.5]


@pytest.mark.simulator
@pytest.mark.parametrize("convert", [tc.as_tensor, tc.tensor, tc.from_dlpack, borrowed])
def test_an_empty_cupy_array_keeps_its_device(kind, convert):
    dtype, offer = kind
    for array in (gpu.CuPy().array(np.zeros((0, 3), dtype), 1), gpu.CuPy().array(OLD, 1)[:0]):
        assert convert(offer(array)).device == torch.device("cuda:1")
        assert tc.as_tensor(offer(array), device="cuda:0", copy=False).device.index == 0


def test_a_dtype_attribute_counts_only_if_it_is_the_one_behind_the_type_string():
    producer = DeviceBuffer(gpu.Numba().array(np.ones(4, np.uint16)), typestr="<V2")
    producer.dtype = np.dtype(ml_dtypes.bfloat16)
    assert tc.as_tensor(producer).dtype == torch.bfloat16
    for producer.dtype in (np.dtype(ml_dtypes.float8_e4m3fn), np.dtype("V2"), "bfloat16"):
        with pytest.raises(TypeError, match="<V2"):
            tc.as_tensor(producer)


def test_the_read_only_flag_survives_when_dlpack_names_cupys_dtype():
    array = gpu.CuPy().array(np.ones(4, ml_dtypes.bfloat16))
    producer = offering("__dlpack__", array)
    producer.__cuda_array_interface__ = array.__cuda_array_interface__ | {
        "data": (array.data.ptr, True)
    }
    assert tc.as_tensor(producer).data_ptr() != array.data.ptr


@pytest.mark.simulator
def test_nothing_waits_where_cupy_numba_and_torch_use_one_stream(side):
    array = gpu.CuPy().array(np.ones(4, ml_dtypes.bfloat16))
    gpu.stall(side)
    take_journal()
    with cupy.cuda.Stream.from_external(side):
        for convert in (tc.as_tensor, tc.from_dlpack, tc.tensor, borrowed):
            convert(tc.to_cupy(convert(array)))
        tc.as_tensor(tc.to_numba(tc.tensor(array), stream=side))
    journal = take_journal()
    assert count(journal, "wait") == count(journal, "host_wait") == 0
