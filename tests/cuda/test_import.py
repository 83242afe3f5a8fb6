import threading
import weakref

import numpy as np
import pytest
import torch
from numba import cuda
from support import gpu
from support.arrays import NUMPY_DTYPES, assert_values, sample
from support.gpu import NEW, OLD, pointer
from support.interface_faults import FAULTS, IDS
from support.processes import run_python
from support.producers import MISSING, DeviceBuffer, Managed, offering

import tensorconv_ext as tc

HOST = np.ones(6, np.float32)
CUDA_FAULTS = [
    ({"stream": 7}, ValueError, "'stream'.*no stream"),
    ({"stream": -1}, ValueError, "'stream'"),
    ({"stream": "default"}, ValueError, "'stream'"),
    ({"stream": True}, ValueError, "'stream'"),
    ({"version": 4}, ValueError, "'version'"),
    ({"version": -1}, ValueError, "'version'"),
    ({"version": MISSING}, ValueError, "'version'.* is missing"),
    ({"data": MISSING}, ValueError, "'data'.* is missing"),
    ({"data": (HOST.ctypes.data, False)}, ValueError, "'data'.*no CUDA device can reach"),
]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_a_device_array_is_shared(library, dtype):
    values = sample(dtype)
    array = library.array(values)
    for convert in (tc.as_tensor, tc.asarray, tc.from_cuda_array_interface):
        result = convert(array)
        assert result.device == torch.device("cuda:0") and result.data_ptr() == pointer(array)
        assert_values(result.cpu(), values)
    plan = tc.explain(array)
    assert (plan.action, plan.protocol) == ("alias", "__cuda_array_interface__")


def test_strides_are_kept_and_writes_reach_the_producer(library):
    array = library.array(sample("float32", (4, 6)))
    assert tc.as_tensor(array[::2, 1::3]).stride() == (12, 3)
    tc.as_tensor(array)[1].copy_(torch.zeros(6))
    assert library.read(array)[1] == [0] * 6


@pytest.mark.parametrize("version", [0, 1, 2, 3])
def test_every_version_is_read(library, version):
    producer = DeviceBuffer(library.array(OLD), version=version, stream=MISSING, strides=MISSING)
    assert tc.as_tensor(producer, copy=False).cpu().tolist() == OLD


@pytest.mark.parametrize(
    ("changes", "error", "message"), FAULTS + CUDA_FAULTS, ids=IDS + [f[2] for f in CUDA_FAULTS]
)
def test_a_malformed_field_is_named(library, changes, error, message):
    array = library.array(sample("float32", (2, 3)))
    with pytest.raises(error, match=message) as raised:
        tc.as_tensor(DeviceBuffer(array, **changes))
    assert "__cuda_array_interface__" in str(raised.value) and "DeviceBuffer" in str(raised.value)
    # No failed query may linger for torch's next check.
    torch.cuda._sleep(1)


def test_an_unknown_dtype_is_not_fetched_through_the_host():
    producer = DeviceBuffer(gpu.Numba().array(OLD), typestr="<V2")
    producer.__array__ = lambda: HOST
    with pytest.raises(TypeError, match="<V2"):
        tc.as_tensor(producer)


def test_a_bare_dict_is_known_by_its_pointer_and_shared_only_with_an_owner(library):
    array = library.array(OLD)
    fields = DeviceBuffer(array, stream=MISSING).__cuda_array_interface__
    for convert in (tc.as_tensor, tc.from_cuda_array_interface):
        copied = convert(fields)
        assert (
            copied.is_cuda and copied.data_ptr() != pointer(array) and copied.cpu().tolist() == OLD
        )
    assert tc.from_cuda_array_interface(fields, owner=array).data_ptr() == pointer(array)
    assert tc.as_tensor(HOST.__array_interface__).is_cpu
    with pytest.raises(ValueError, match="points to CUDA memory"):
        tc.from_array_interface(fields)


def test_read_only_device_memory_is_copied(library):
    array = library.array(OLD)
    producer = DeviceBuffer(array, data=(pointer(array), True))
    result = tc.as_tensor(producer)
    assert result.cpu().tolist() == OLD
    result.copy_(torch.tensor(NEW))
    assert library.read(array) == OLD
    with pytest.raises(ValueError, match="read-only"):
        tc.as_tensor(producer, copy=False)
    assert tc.as_tensor(producer, protect_readonly=False).data_ptr() == pointer(array)


def test_empty_arrays_go_on_the_current_device_and_leak_nothing(library):
    array = library.array(np.zeros((0, 3), np.int16))
    producer = DeviceBuffer(array, data=(0, False))
    alive, before = weakref.ref(producer), torch.cuda.memory_allocated()
    results = [tc.as_tensor(data, copy=False) for data in (array, producer) * 500]
    assert {(t.shape, t.dtype, t.device.index) for t in results} == {((0, 3), torch.int16, 0)}
    assert tc.as_tensor(array, device="cpu").is_cpu
    del producer
    assert alive() is None and torch.cuda.memory_allocated() == before


@pytest.mark.parametrize("allocate", [cuda.managed_array, cuda.mapped_array])
def test_managed_and_pinned_memory_are_shared_through_the_interface(allocate):
    array = allocate(8, np.float32)
    array[:] = OLD
    result = tc.as_tensor(array)
    assert result.is_cuda and result.data_ptr() == pointer(array) and result.cpu().tolist() == OLD


def test_managed_and_pinned_memory_are_shared_through_dlpack():
    managed, pinned = cuda.managed_array(8, np.float32), tc.tensor(OLD, pin_memory=True)
    managed[:] = OLD
    for address, kind, device in ((pointer(managed), 13, "cuda"), (pinned.data_ptr(), 3, "cpu")):
        result = tc.from_dlpack(Managed(address, (8,), device_type=kind).capsule)
        assert (result.device.type, result.data_ptr(), result.cpu().tolist()) == (
            device,
            address,
            OLD,
        )


def test_dlpack_that_calls_host_memory_cuda_is_refused():
    with pytest.raises(ValueError, match="no device can reach"):
        tc.from_dlpack(Managed(HOST.ctypes.data, (6,), device_type=2).capsule)
    with pytest.raises(ValueError, match="device 99"):
        tc.from_dlpack(Managed(None, (0,), device_type=2, device_id=99).capsule)


def test_dlpack_is_given_torchs_current_stream(side):
    original, streams = torch.tensor(OLD, device="cuda"), []

    class Producer:
        __dlpack_device__ = tc.export(original).__dlpack_device__

        def __dlpack__(self, stream=None):
            streams.append(stream)
            return tc.export(original).__dlpack__(stream=stream)

    assert tc.as_tensor(Producer()).data_ptr() == original.data_ptr()
    with torch.cuda.stream(torch.cuda.default_stream()):
        tc.from_dlpack(Producer())
    tc.as_tensor(Producer(), sync=False), tc.explain(Producer())
    assert streams == [side.cuda_stream, 1, -1, -1]


def test_an_old_interface_gives_way_to_dlpack_which_has_streams():
    original = torch.tensor(OLD, device="cuda")
    producer = offering("__dlpack__", tc.export(original))
    producer.__cuda_array_interface__ = DeviceBuffer(original, version=2).__cuda_array_interface__
    assert tc.explain(producer).protocol == "dlpack"
    assert tc.as_tensor(producer).data_ptr() == original.data_ptr()


@pytest.mark.parametrize(
    "data",
    [OLD, np.array(OLD, ">f4")[::-1], torch.tensor(OLD), range(8)],
    ids=lambda data: type(data).__name__,
)
def test_host_data_goes_to_the_requested_or_the_default_device(data):
    expected = tc.as_tensor(data).tolist()
    with torch.device("cuda"):
        by_default = tc.as_tensor(data)
    for result in (by_default, tc.as_tensor(data, device="cuda"), tc.tensor(data, device=0)):
        assert result.is_cuda and result.cpu().tolist() == expected
    with pytest.raises(ValueError, match="cuda:99 does not exist"):
        tc.as_tensor(data, device="cuda:99")


def test_pin_memory_pins_every_kind_of_data(library):
    for data in (OLD, np.array(OLD), torch.tensor(OLD)):
        for result in (tc.tensor(data, pin_memory=True), tc.stack([data], pin_memory=True)[0]):
            assert result.is_pinned() and result.tolist() == OLD
    assert tc.tensor(library.array(OLD), device="cpu", pin_memory=True).is_pinned()


def test_a_device_array_starts_cuda_and_host_data_does_not():
    code = """
        from numba import cuda
        array = cuda.to_device(np.arange(3))
        tc.as_tensor([1]), tc.as_tensor(np.ones(1).__array_interface__)
        print(torch.cuda.is_initialized(), tc.as_tensor(array).cpu().tolist())
    """
    assert run_python(code) == "False [0, 1, 2]"


@pytest.mark.simulator
def test_the_device_comes_from_the_pointer_and_the_current_one_stays():
    array, seen = gpu.Numba().array(OLD, device=1), []

    def convert():
        for data in (array, array.__cuda_array_interface__, array[::-1]):
            result = tc.as_tensor(data)
            seen.append((result.device.index, result.cpu().tolist(), torch.cuda.current_device()))

    convert()
    (thread := threading.Thread(target=convert)).start()
    thread.join()
    assert seen == [(1, OLD, 0)] * 6
    with pytest.raises(ValueError, match="on cuda:1, not on cuda:0"):
        tc.as_tensor(array, device="cuda", copy=False)
    assert tc.as_tensor(array, torch.int8, "cuda:0").cpu().tolist() == OLD


@pytest.mark.simulator
def test_an_empty_array_follows_the_current_or_the_requested_device():
    empty = gpu.Numba().array(np.zeros(0))
    assert tc.as_tensor(empty, device="cuda:1", copy=False).device.index == 1
    with torch.cuda.device(1):
        assert tc.as_tensor(empty).device.index == 1


@pytest.mark.parametrize("allocate", [cuda.device_array, cuda.managed_array])
@pytest.mark.parametrize(
    "fields", [{"shape": (257,)}, {"shape": (1 << 30,)}, {"strides": (8,)}, {"strides": (-4,)}]
)
@pytest.mark.parametrize("convert", [tc.as_tensor, tc.tensor, lambda x: tc.stack([x])])
def test_an_interface_that_reaches_outside_of_its_allocation_is_refused(allocate, fields, convert):
    arrays = [allocate(256, np.float32) for _ in range(3)]  # on a GPU they lie side by side
    assert convert(DeviceBuffer(arrays[1])).numel() == 256
    with pytest.raises(ValueError, match="outside of the 1024 bytes"):
        convert(DeviceBuffer(arrays[1], **fields))


@pytest.mark.parametrize("convert", [tc.as_tensor, lambda a: tc.from_dlpack(a.__dlpack__())])
def test_so_is_a_cupy_array_or_capsule_that_does(convert):
    import cupy

    real = cuda.device_array(256, np.float32)
    memory = cupy.cuda.UnownedMemory(gpu.pointer(real), 1 << 20, real)
    with pytest.raises(ValueError, match="outside of the 1024 bytes"):
        convert(cupy.ndarray(300, np.float32, cupy.cuda.MemoryPointer(memory, 0)))


def test_an_array_may_span_the_pieces_of_torchs_memory():
    """With expandable segments it is mapped 20 MiB at a time."""
    large = torch.empty(100 << 20, dtype=torch.uint8, device="cuda")
    assert tc.as_tensor(DeviceBuffer(large)).data_ptr() == large.data_ptr()
