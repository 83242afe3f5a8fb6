import jax.numpy as jnp
import numpy as np
import pytest
import torch
from support.arrays import NUMPY_DTYPES, address, assert_values, sample, shares
from support.producers import Managed, offering

import tensorconv_ext as tc

MEMORY = np.arange(8, dtype=np.float32)
POINTER = MEMORY.ctypes.data


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_objects_and_both_kinds_of_capsule_are_shared(dtype):
    array = sample(dtype).T
    for convert in (tc.as_tensor, tc.from_dlpack):
        producer = offering("__dlpack__", array)
        for data in (producer, array.__dlpack__(), array.__dlpack__(max_version=(1, 0))):
            result = convert(data, copy=False)
            assert_values(result, array)
            assert shares(result, array)


def test_a_negative_stride_is_copied():
    for data in (np.arange(3)[::-1], offering("__dlpack__", np.arange(3)[::-1])):
        assert tc.from_dlpack(data).tolist() == [2, 1, 0]
        with pytest.raises(ValueError, match="negative"):
            tc.from_dlpack(data, copy=False)


@pytest.mark.parametrize("legacy", [False, True])
def test_the_deleter_runs_once_after_the_last_view(legacy):
    managed = Managed(POINTER, (2, 3), legacy=legacy, byte_offset=8)
    row = tc.as_tensor(managed.capsule)[1]
    assert row.tolist() == [5, 6, 7] and managed.consumed and managed.deleted == 0
    with pytest.raises(ValueError, match="consumed already"):
        tc.as_tensor(managed.capsule)
    del row
    assert managed.deleted == 1


@pytest.mark.parametrize("options", [{"copy": True}, {"dtype": torch.int8}, {"device": "meta"}])
def test_a_copy_consumes_the_capsule_too(options):
    managed = Managed(POINTER, (8,))
    result = tc.as_tensor(managed.capsule, **options)
    assert result.shape == (8,) and managed.consumed and managed.deleted == 1


def test_null_deleters_empty_tensors_and_pinned_host_memory_are_legal():
    assert tc.as_tensor(Managed(POINTER, (2,), deleter=False).capsule).tolist() == [0, 1]
    assert tc.as_tensor(Managed(POINTER, (2,), device_type=3).capsule).is_cpu
    assert tc.as_tensor(Managed(POINTER + 4, None).capsule).item() == 1
    empty = Managed(None, (0, 3))
    assert tc.as_tensor(empty.capsule).shape == (0, 3) and empty.deleted == 1


def test_explain_and_a_refusal_leave_the_capsule_usable():
    managed = Managed(POINTER, (8,))
    assert tc.explain(managed.capsule).action == "alias"
    with pytest.raises(ValueError, match="copy=False"):
        tc.as_tensor(managed.capsule, torch.int8, copy=False)
    assert not managed.consumed and managed.deleted == 0
    assert_values(tc.as_tensor(managed.capsule), MEMORY)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"major": 2, "ndim": -7}, ValueError, "major version 2"),
        ({"ndim": -1}, ValueError, "ndim -1"),
        ({"ndim": 129}, ValueError, "ndim 129"),
        ({"shape": None, "ndim": 1}, ValueError, "no shape"),
        ({"shape": (-1,)}, ValueError, "negative length"),
        ({"shape": (2**62, 4)}, ValueError, "shape overflows"),
        ({"strides": (2**62,)}, ValueError, "strides"),
        ({"strides": (2**60,)}, ValueError, "strides"),
        ({"data": None}, ValueError, "pointer is 0"),
        ({"data": None, "byte_offset": 64}, ValueError, "pointer is 0"),
        ({"byte_offset": 2**64 - 8}, ValueError, "byte_offset"),
        ({"lanes": 4}, TypeError, "4 lanes"),
        ({"bits": 24}, TypeError, "24 bits"),
        ({"code": 3}, TypeError, "code 3"),
        ({"device_type": 8}, TypeError, "Metal"),
        ({"device_type": 99}, TypeError, "device type 99"),
    ],
)
def test_a_malformed_tensor_is_refused_and_left_alone(changes, error, message):
    managed = Managed(POINTER, **{"shape": (8,)} | changes)
    with pytest.raises(error, match=message):
        tc.from_dlpack(managed.capsule)
    assert not managed.consumed and managed.deleted == 0


def test_an_older_producer_is_asked_again_without_the_new_keywords():
    class Old:
        def __dlpack__(self, stream=None):
            assert stream is None
            return MEMORY.__dlpack__()

    assert shares(tc.from_dlpack(Old(), copy=False), MEMORY)


def test_a_producers_own_copy_counts_as_one():
    class Copying:
        def __dlpack__(self, **_):
            return Managed(POINTER, (8,), flags=2).capsule

    assert tc.explain(Copying()).action == "copy"
    with pytest.raises(ValueError, match="only a copy"):
        tc.as_tensor(Copying(), copy=False)


def test_a_producer_that_cannot_export_gives_way_to_another_protocol():
    class Unable:
        def __dlpack__(self, **_):
            raise BufferError("not today")

    with pytest.raises(BufferError, match="not today"):
        tc.as_tensor(Unable())
    assert tc.explain(Unable()) == tc.Plan("refuse", "dlpack", "not today")
    Unable.__array__ = lambda self: MEMORY
    assert shares(tc.as_tensor(Unable()), MEMORY)


@pytest.mark.parametrize(
    ("members", "error", "message"),
    [
        ({"__dlpack__": lambda self, **_: 5}, TypeError, "expected a DLPack capsule"),
        ({"__dlpack_device__": lambda self: "cpu"}, ValueError, "__dlpack_device__"),
        ({"__dlpack_device__": lambda self: (10, 0)}, TypeError, "ROCm"),
    ],
)
def test_a_misbehaving_producer_is_refused(members, error, message):
    usual = {"__dlpack__": MEMORY.__dlpack__, "__array__": MEMORY.__array__}
    with pytest.raises(error, match=message):
        tc.as_tensor(type("Odd", (), usual | members)())


def test_a_tensor_keeps_its_negative_bit_out_of_dlpack():
    with pytest.raises(BufferError, match="negative bit"):
        tc.from_dlpack(torch.tensor([1 + 2j]).conj().imag)
    original = torch.ones(2)
    assert tc.from_dlpack(original).data_ptr() == original.data_ptr()


@pytest.mark.parametrize("dtype", ["float32", "int8", "bool", "bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize("convert", [tc.as_tensor, tc.from_dlpack])
def test_a_jax_array_is_read_in_place_and_never_written(dtype, convert):
    array = jnp.array([1, 0, 1], dtype)
    result = convert(array)
    assert result.dtype == getattr(torch, dtype) and result.float().tolist() == [1, 0, 1]
    if result.is_cpu:
        assert (address(result) == array.unsafe_buffer_pointer()) == tc._C.copy_on_write
    result.zero_()
    assert array.astype("float32").tolist() == [1, 0, 1]
