import pytest
import torch

import tensorconv_ext as tc


def packed():
    return torch.arange(12, dtype=torch.uint8).view(3, 4).cuda().view(torch.float4_e2m1fn_x2)


def test_it_is_shared_both_ways():
    t = packed()
    exported = tc.export(t)
    for result in (
        tc.from_dlpack(t.__dlpack__()),
        tc.as_tensor(exported),
        torch.from_dlpack(exported),
    ):
        assert (result.dtype, result.shape, result.data_ptr()) == (t.dtype, t.shape, t.data_ptr())
    assert not hasattr(exported, "__cuda_array_interface__")


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_it_is_copied_bit_for_bit(device):
    t = packed()[:, ::2]
    result = tc.from_dlpack(t, device=device, copy=True)
    assert result.dtype == t.dtype and result.view(torch.uint8).tolist() == [
        [0, 2],
        [4, 6],
        [8, 10],
    ]


@pytest.mark.parametrize("convert", [tc.to_cupy, tc.to_numba, tc.cupy.wrap(len, writes=())])
def test_a_library_that_lacks_it_does_not_get_it(convert):
    with pytest.raises(TypeError, match="float4"):
        convert(packed())
