import numpy as np
import PIL.Image
import pytest
import torch
from support.images import MODES, noise

import tensorconv_ext as tc


def contents(image):
    return image.mode, image.size, image.tobytes()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("dtype", [None, torch.float64])
def test_it_undoes_image_to_tensor_in_every_mode(mode, dtype):
    image, dtype = noise(mode), torch.int64 if mode in ("P", "PA") else dtype
    assert contents(tc.to_image(tc.image_to_tensor(image, dtype=dtype), mode)) == contents(image)


@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I", "I;16"])
def test_the_common_modes_need_not_be_named(mode):
    assert contents(tc.to_image(tc.image_to_tensor(noise(mode)))) == contents(noise(mode))


@pytest.mark.parametrize(
    "dtype", [torch.float32, torch.float16, torch.bfloat16, torch.uint8, torch.int64]
)
def test_each_of_the_256_values_comes_back(dtype):
    image = PIL.Image.frombytes("RGB", (16, 16), bytes(range(256)) * 3)
    assert contents(tc.to_image(tc.image_to_tensor(image, dtype=dtype))) == contents(image)


def test_floats_are_rounded_and_clamped_and_the_tensor_is_left_alone():
    values = [[-1, 0.0019, 0.002, 0.999, 2, float("inf")]]
    tensor = torch.tensor(values, requires_grad=True)
    assert list(tc.to_image(tensor).tobytes()) == [0, 0, 1, 255, 255, 255]
    assert torch.equal(tensor, torch.tensor(values))


def test_a_mask_is_black_and_white():
    mask = torch.tensor([[True, False]])
    assert contents(tc.to_image(mask)) == ("1", (2, 1), b"\x80")
    assert tc.to_image(mask, "L").tobytes() == b"\xff\x00"


def test_a_batch_becomes_a_list_and_no_image_follows_its_tensor():
    images = [noise("L"), noise("L").rotate(180)]
    batch = tc.image_to_tensor(images, dtype=torch.uint8)
    results = tc.to_image(batch)
    batch.zero_()
    assert list(map(contents, results)) == list(map(contents, images))


def test_any_array_and_any_layout_will_do():
    planes = np.array(noise("RGB")).transpose(2, 0, 1)[:, ::-1]
    flipped = noise("RGB").transpose(PIL.Image.Transpose.FLIP_TOP_BOTTOM)
    assert contents(tc.to_image(planes)) == contents(flipped)
    assert tc.to_image(torch.ones(3, 0, 4)).size == (4, 0)


@pytest.mark.parametrize(
    ("tensor", "mode", "error", "message"),
    [
        (torch.ones(3), None, ValueError, r"has shape \(3,\)"),
        (torch.ones(8, 8, 3), None, ValueError, "has 8; .*movedim"),
        (torch.ones(3, 2, 2), "L", ValueError, "mode 'L' has 1 channel"),
        (torch.ones(3, 2, 2), "rgb", ValueError, "must be one of .*RGB"),
        (torch.full((1, 1), torch.nan), None, ValueError, "NaN"),
        ((torch.arange(300.0) - 1).sqrt().view(10, 10, 3).movedim(2, 0), None, ValueError, "NaN"),
        (torch.full((3, 1, 1), 256), None, OverflowError, "holds 0 to 255"),
        (torch.full((1, 1), 2**31), None, OverflowError, "mode 'I' holds"),
        (torch.full((1, 1), -1.0), "I;16", OverflowError, "holds 0 to 65535"),
        (noise("RGB", (4, 3)), None, TypeError, "got an image"),
        (torch.full((1, 1), 1j), None, TypeError, "complex64"),
        (torch.ones(1, 1, dtype=torch.uint8, device="meta"), None, BufferError, "meta"),
    ],
)
def test_what_is_no_image_is_refused(tensor, mode, error, message):
    with pytest.raises(error, match=message):
        tc.to_image(tensor, mode)
