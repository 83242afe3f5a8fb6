"""image_to_tensor() gives the same bits on a device as on the host."""

import cupy
import numpy as np
import pytest
import torch
from support.arrays import Tagged, assert_same
from torch.utils._python_dispatch import TorchDispatchMode

import tensorconv_ext as tc

PIXELS = np.arange(256, dtype=np.uint8).repeat(3).reshape(16, 16, 3)
ROUTES = {
    "ndarray": lambda pixels: (pixels, "cuda"),
    "host tensor": lambda pixels: (torch.tensor(pixels), "cuda"),
    "tensor": lambda pixels: (torch.tensor(pixels).cuda(), None),
    "subclass": lambda pixels: (torch.tensor(pixels).cuda().as_subclass(Tagged), None),
    "cupy": lambda pixels: (cupy.asarray(pixels), None),
    "cupy to the host": lambda pixels: (cupy.asarray(pixels), "cpu"),
    "list": lambda pixels: ([cupy.asarray(pixels), torch.tensor(pixels).cuda()], None),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("dtype", [None, torch.float16, torch.bfloat16, torch.float64])
def test_each_of_the_256_values_is_scaled_as_on_the_host(route, dtype):
    image, device = ROUTES[route](PIXELS)
    result = tc.image_to_tensor(image, dtype=dtype, device=device).as_subclass(torch.Tensor).cpu()
    assert_same(result, tc.image_to_tensor(PIXELS, dtype=dtype).expand_as(result))


@pytest.mark.parametrize("route", ["tensor", "subclass"])
def test_the_divisor_is_on_the_device(route):
    """By a number from the host, torch's CUDA kernel multiplies with the reciprocal."""
    divisors = []

    class Divisions(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if "div" in func.__name__:
                divisors.append(args[1])
            return func(*args, **(kwargs or {}))

    image, _ = ROUTES[route](PIXELS)
    with Divisions():
        tc.image_to_tensor(image)
    assert [getattr(divisor, "is_cuda", False) for divisor in divisors] == [True]


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("value", "error"), [(40000, OverflowError), (0.9, ValueError)])
def test_a_pixel_that_the_dtype_cannot_hold_is_refused(route, value, error):
    image, device = ROUTES[route](np.array([[1, value]]))
    with pytest.raises(error, match=f"pixel value {value}"):
        tc.image_to_tensor(image, dtype=torch.uint8, device=device)
