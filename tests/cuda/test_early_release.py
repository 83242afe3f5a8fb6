"""Device memory stays under a tensor, whatever its owner does."""

import cffi
import pytest
import torch

import tensorconv_ext as tc


def test_a_tensor_that_is_the_owner_cannot_be_resized():
    owner = torch.ones(4, device="cuda")
    t = tc.from_pointer(owner.data_ptr(), 4, torch.float32, owner=owner)
    with pytest.raises(RuntimeError, match="not resizable"):
        owner.resize_(1 << 20)
    assert t.tolist() == [1] * 4


def test_a_released_cffi_owner_keeps_its_memory():
    ffi, blocks = cffi.FFI(), [torch.ones(4, device="cuda")]
    with ffi.gc(ffi.cast("float*", blocks[0].data_ptr()), lambda _: blocks.clear()) as pointer:
        t = tc.from_pointer(pointer, 4, torch.float32, owner=pointer)
    assert blocks and t.tolist() == [1] * 4
