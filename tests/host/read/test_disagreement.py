"""Objects that offer several protocols: each fact comes from the one that can state it."""

import av
import ml_dtypes
import numpy as np
import pytest
import torch
import warp
from support.arrays import address, read_only
from support.producers import Managed

import tensorconv_ext as tc


def producer(base=object, *arguments, **protocols):
    """Each keyword is a protocol without its underscores, and a callable is called each time."""
    members = {
        f"__{name}__": property(lambda _, value=value: value() if callable(value) else value)
        for name, value in protocols.items()
    }
    return type("Producer", (base,), members)(*arguments)


def dlpack_of(array):
    return lambda: array.__dlpack__


def fail(error):
    def raising():
        raise error

    return raising


def test_warps_bfloat16_is_no_uint16():
    array = warp.array([1.5, 2], dtype=warp.bfloat16, device="cpu")
    for convert in (tc.as_tensor, tc.from_array_interface, lambda a: tc.stack([a])[0]):
        assert (convert(array).dtype, convert(array).tolist()) == (torch.bfloat16, [1.5, 2])
    assert tc.as_tensor(warp.array([1, 2], dtype=warp.uint16, device="cpu")).dtype == torch.uint16


@pytest.mark.parametrize(
    ("dtype", "stand_in"),
    [
        (torch.bfloat16, torch.int16),
        (torch.bfloat16, torch.float16),
        (torch.float8_e4m3fn, torch.uint8),
        (torch.float8_e5m2, torch.int8),
        (torch.bool, torch.uint8),
    ],
)
def test_dlpacks_dtype_counts_and_the_interface_keeps_its_read_only_flag(dtype, stand_in):
    values = torch.tensor([[1.5, 0]]).to(dtype)
    fields = read_only(values.view(stand_in).numpy()).__array_interface__
    result = tc.as_tensor(producer(array_interface=fields, dlpack=dlpack_of(tc.export(values))))
    assert result.dtype == dtype and result.tolist() == values.tolist()
    result.view(stand_in).zero_()
    assert values.view(stand_in).any()


def test_bytes_that_stand_in_for_a_dtype_that_torch_lacks_are_refused():
    memory = np.ones((1, 4), np.uint8)
    float8_e3m4 = Managed(memory.ctypes.data, (1, 4), code=7, bits=8).capsule
    both = producer(
        array_interface=memory.__array_interface__, dlpack=lambda: lambda **_: float8_e3m4
    )
    with pytest.raises(TypeError, match="code 7"):
        tc.as_tensor(both)


def test_a_padded_plane_of_pyav_gives_its_pixels():
    pixels = np.arange(900).reshape(30, 30).astype(np.uint8)
    plane = av.VideoFrame.from_ndarray(pixels, "gray").planes[0]
    assert memoryview(plane).shape > (900,)
    assert tc.as_tensor(plane).tolist() == pixels.tolist() and tc.shape_of(plane) == (30, 30)


@pytest.mark.parametrize("protocol", ["dlpack", "array", "array_struct"])
def test_a_buffer_of_bytes_gives_way_and_stays_read_only(protocol):
    typed = np.ones((2, 2), np.float32)
    offer = {protocol: lambda: getattr(typed, f"__{protocol}__")}
    tc.as_tensor(producer(bytes, typed.tobytes(), **offer)).add_(1)
    assert tc.as_tensor(producer(bytearray, typed.tobytes(), **offer)).tolist() == [[1, 1]] * 2


def test_bytes_stay_if_nothing_better_works():
    data = producer(bytearray, b"\1\2", dlpack=fail(RuntimeError()))
    assert (tc.as_tensor(data).tolist(), tc.explain(data).protocol) == ([1, 2], "buffer")


@pytest.mark.parametrize("error", [ValueError, TypeError, RuntimeError, NotImplementedError])
def test_a_protocol_that_fails_gives_way_to_the_next(error):
    values = np.array([1.5, 2], ml_dtypes.bfloat16)
    failing = dict.fromkeys(["cuda_array_interface", "array_interface", "dlpack"], fail(error("x")))
    assert tc.as_tensor(producer(**failing, array=lambda: lambda: values)).tolist() == [1.5, 2]
    with pytest.raises(error, match="first"):
        tc.as_tensor(producer(array_interface=fail(error("first")), dlpack=fail(KeyError())))


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
def test_an_interrupt_or_a_lack_of_memory_ends_the_search(error):
    with pytest.raises(error):
        tc.as_tensor(producer(array_interface=fail(error()), dlpack=dlpack_of(np.ones(1))))


@pytest.mark.parametrize("fault", [{"typestr": "<V8"}, {"shape": None}, {"version": "3"}])
def test_the_mask_and_the_read_only_flag_of_a_faulty_interface_survive(fault):
    array = np.ones(2)
    fields = read_only(array).__array_interface__ | fault
    result = tc.as_tensor(producer(array_interface=fields, dlpack=dlpack_of(array)))
    assert result.add_(1).tolist() == [2, 2] and address(result) != array.ctypes.data
    masked = producer(array_interface=fields | {"mask": array}, dlpack=dlpack_of(array))
    with pytest.raises(ValueError, match="mask"):
        tc.as_tensor(masked)


def test_a_ctypes_array_whose_items_differ_from_its_bytes_is_read_by_its_items():
    warp.init()
    for value in (warp.vec2h(1.5, 2), warp.mat33(*range(9)), [warp.mat22h(1, 2, 3, 0.5)] * 2):
        expected = torch.tensor(value, dtype=torch.float32)
        assert torch.equal(tc.as_tensor(value), expected)
    assert tc.as_tensor(warp.mat22d(0.1, 2, 3, 4)).tolist() == [[0.1, 2], [3, 4]]
    for vector in (warp.vec3, warp.vec3d, warp.vec3ub):
        assert tc.explain(vector(1, 2, 3)).action == "alias"


def test_bytes_are_not_read_from_under_a_mask():
    with pytest.raises(ValueError, match="mask"):
        tc.frombuffer(np.ma.array([1.0, 2], mask=[0, 1]), dtype=torch.float64)
