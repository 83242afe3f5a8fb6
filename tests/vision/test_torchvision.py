"""image_to_tensor against the real torchvision, which exists only for the CUDA build of torch."""

import numpy as np
import pytest
import torch
from support.arrays import assert_same, sample
from support.images import MODES, noise
from torch.utils.data import default_collate
from torchvision import tv_tensors
from torchvision.transforms.functional import to_tensor

import tensorconv_ext as tc


@pytest.fixture(params=[torch.float32, torch.float64, torch.float16], autouse=True)
def default_dtype(request):
    torch.set_default_dtype(request.param)
    yield
    torch.set_default_dtype(torch.float32)


# torchvision reads 16-bit pixels as signed, or cuts them to 8 bits. It scales a palette's indices.
@pytest.mark.parametrize("mode", [mode for mode in MODES if not mode.startswith(("I;16", "P"))])
def test_images_match_bit_for_bit(mode):
    assert_same(tc.image_to_tensor(noise(mode)), to_tensor(noise(mode)))


@pytest.mark.parametrize("dtype", ["uint8", "bool", "int16", "float32", "float64"])
@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (50, 70, 3), (5, 7, 9)])
def test_arrays_match_bit_for_bit(dtype, shape):
    array = sample(dtype, shape)
    assert_same(tc.image_to_tensor(array), to_tensor(array))
    assert_same(tc.image_to_tensor(array[..., ::-1]), to_tensor(np.array(array[..., ::-1])))


@pytest.mark.parametrize(
    ("returned", "expected"), [("Tensor", torch.Tensor), ("TVTensor", tv_tensors.Image)]
)
def test_tv_tensors_choose_the_class_of_the_result(returned, expected):
    pixels = sample("uint8", (5, 7, 3))
    image = tv_tensors.Image(pixels)
    with tv_tensors.set_return_type(returned):
        planes, batch = tc.image_to_tensor(image), tc.collate([image, image])
        assert type(batch) is type(default_collate([image, image]))
    assert type(planes) is expected and torch.equal(planes, to_tensor(pixels))
    assert batch.shape == (2, 5, 7, 3)
