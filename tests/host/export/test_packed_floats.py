"""float4_e2m1fn_x2 has two values in each element. DLPack hands it over, and nothing casts it."""

import numpy as np
import pytest
import torch

import tensorconv_ext as tc

FLOAT4 = torch.float4_e2m1fn_x2


class OnlyDlpack:
    def __init__(self, tensor):
        self.__dlpack__ = tensor.__dlpack__


def packed():
    return torch.arange(12, dtype=torch.uint8).view(3, 4).view(FLOAT4)


SHARING = {
    "a tensor": tc.from_dlpack,
    "a capsule": lambda t: tc.from_dlpack(t.__dlpack__()),
    "as_tensor of a capsule": lambda t: tc.as_tensor(t.__dlpack__(max_version=(1, 1))),
    "as_tensor of a producer": lambda t: tc.as_tensor(OnlyDlpack(t)),
    "an export": lambda t: tc.as_tensor(tc.export(t)),
    "into torch": lambda t: torch.from_dlpack(tc.export(t)),
    "tvm": lambda t: tc.from_tvm(tc.to_tvm(t)),
}
COPYING = {
    "from_dlpack": lambda t: tc.from_dlpack(t, copy=True),
    "tensor": lambda t: tc.tensor(OnlyDlpack(t)),
    "__dlpack__": lambda t: torch.from_dlpack(tc.export(t).__dlpack__(copy=True)),
}


@pytest.mark.parametrize("route", SHARING)
def test_it_is_shared(route):
    result = SHARING[route](original := packed())
    assert (result.dtype, result.shape, result.data_ptr()) == (FLOAT4, (3, 4), original.data_ptr())


@pytest.mark.parametrize("route", COPYING)
@pytest.mark.parametrize("index", [np.s_[:], np.s_[1:, ::2]], ids=str)
def test_it_is_copied_bit_for_bit(route, index):
    result = COPYING[route](original := packed().T[index])
    assert result.dtype == FLOAT4 and result.data_ptr() != original.data_ptr()
    assert torch.equal(result.view(torch.uint8), original.view(torch.uint8))


@pytest.mark.parametrize("offer", [OnlyDlpack, tc.export])
@pytest.mark.parametrize(
    "convert",
    [
        lambda x: tc.as_tensor(x, torch.float32),
        lambda x: tc.as_tensor([x, np.ones((3, 4))]),
        lambda x: tc.pad([x, x], value=1),
        lambda x: tc.tree.as_tensor([x], float_dtype=torch.float32),
        lambda x: tc.image_to_tensor(x, dtype=torch.float32),
        tc.index_tensor,
    ],
)
def test_what_needs_its_values_says_so(offer, convert):
    with pytest.raises(TypeError, match="float4_e2m1fn_x2"):
        convert(offer(packed()))


def test_the_protocols_and_libraries_that_cannot_name_it_do_not_get_it():
    exported = tc.export(packed())
    assert not hasattr(exported, "__array_interface__")
    assert not hasattr(exported, "__arrow_c_array__")
    assert exported.tobytes() == bytes(range(12))
    with pytest.raises(BufferError, match="use DLPack"):
        memoryview(exported)
    for convert in (tc.to_numpy, tc.to_jax):
        with pytest.raises(TypeError, match=r"has no torch\.float4"):
            convert(packed())
