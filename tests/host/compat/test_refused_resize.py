"""A resize that is refused leaves the tensor as it was, and not reaching past its memory."""

import numpy as np
import pytest
import torch

import tensorconv_ext as tc

RESIZES = {
    "resize_": lambda t: t.resize_(10**7),
    "resize_as_": lambda t: t.resize_as_(torch.empty(3000, 3000)),
    "set_": lambda t: t.set_(t.untyped_storage(), 1, (10**7,), (1,)),
    "set_ to another": lambda t: t.set_(imported()[0].untyped_storage(), 1, (10**7,), (1,)),
    "channels last": lambda t: t.resize_(9, 9, 99, 99, memory_format=torch.channels_last),
}


def exported_shared_memory():
    t = torch.arange(6.0).view(2, 3).share_memory_()
    return t, tc.to_numpy(t)


def imported():
    return tc.as_tensor(np.arange(6.0).reshape(2, 3)), None


@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("make", [exported_shared_memory, imported])
def test_the_tensor_and_its_views_keep_their_layout(make, resize):
    whole, _export = make()
    for t in (whole, whole.T[1:]):
        layout, values = (t.shape, t.stride(), t.storage_offset()), t.tolist()
        with pytest.raises(RuntimeError, match="not resizable"):
            RESIZES[resize](t)
        assert (t.shape, t.stride(), t.storage_offset()) == layout
        assert t.tolist() == values


def test_a_resize_that_fits_still_works():
    assert imported()[0].resize_(2, 2).tolist() == [[0, 1], [2, 3]]
