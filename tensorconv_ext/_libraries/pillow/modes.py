"""to_image(): a tensor's values in one of Pillow's modes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
from PIL import Image, ImageMode

from ... import _C, _floors
from .images import PALETTE_MODES

_BY_CHANNELS = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
_ONE_CHANNEL = {torch.bool: "1", torch.uint8: "L", torch.uint16: "I;16"}


def _describe_mode(mode: str) -> tuple[int, np.dtype[Any]]:
    """The mode's number of channels, and the dtype of each."""
    try:
        described = ImageMode.getmode(mode)  # an old Pillow has more modes than MODES lists
    except (KeyError, TypeError):
        known = ", ".join(Image.MODES)
        raise ValueError(f"mode is {mode!r}, but it must be one of {known}") from None
    if not hasattr(described, "typestr"):
        _floors.require("PIL")
    return len(described.bands), np.dtype(described.typestr)


def _from_pixels(pixels: npt.NDArray[Any], mode: str) -> Any:
    """A copy of a C-contiguous (H, W, C) array that is as _describe_mode() says."""
    height, width, _ = pixels.shape
    layout = "1;8" if mode == "1" else mode  # a byte for each bit
    return Image.frombytes(mode, (width, height), pixels.reshape(-1).view(np.uint8), "raw", layout)


def _default_mode(channels: int, dtype: torch.dtype) -> str:
    if channels not in _BY_CHANNELS:
        raise ValueError(
            f"an image has 1 to 4 channels, but this one has {channels}; to_image() takes "
            "(channels, height, width), so call movedim(-1, -3) on pixels whose channels are last"
        )
    if channels == 1 and not dtype.is_floating_point:
        return _ONE_CHANNEL.get(dtype, "I")
    return _BY_CHANNELS[channels]


def _whole_numbers(planes: torch.Tensor, stored: np.dtype[Any], mode: str) -> torch.Tensor:
    """Floats as the values of a mode that stores integers."""
    if planes.dtype != torch.float64:
        planes = planes.float()  # a narrower float could not hold the product
    scales = stored == np.uint8
    if scales:
        planes = planes.mul(255).clamp_(0, 255)
    # isnan() would allocate a mask, and max() a contiguous copy.
    if planes.numel() and math.isnan(planes.amax()):
        raise ValueError(
            f"the tensor has NaN, which mode {mode!r} cannot hold; replace it with nan_to_num()"
        )
    if stored.kind == "b":
        return planes >= 0.5
    return planes.round_().to(torch.uint8) if scales else planes.round()


def _stored_pixels(planes: torch.Tensor, stored: np.dtype[Any], mode: str) -> npt.NDArray[Any]:
    """(N, C, H, W) as a C-contiguous (N, H, W, C) array of the dtype that the mode stores."""
    if stored.kind == "f":
        planes = planes.float()
    elif planes.is_floating_point():
        planes = _whole_numbers(planes, stored, mode)
    pixels = _C.to_numpy(planes, force=True).transpose(0, 2, 3, 1)
    if stored.kind in "iu" and pixels.size and not np.can_cast(pixels.dtype, stored):
        low, high, limits = pixels.min().item(), pixels.max().item(), np.iinfo(stored)
        if low < limits.min or high > limits.max:
            raise OverflowError(
                f"the values go from {low} to {high}, but mode {mode!r} holds {limits.min} to "
                f"{limits.max}; clamp them, or pass another mode"
            )
    if pixels.dtype == bool and stored == np.uint8:
        pixels = pixels * np.uint8(255)
    if not pixels.flags.c_contiguous:
        # The copy engine interleaves the channels several times faster than NumPy.
        pixels = _C.to_numpy(_C.tensor(pixels, device="cpu"))
    return pixels.astype(stored, copy=False)


def to_image(t: object, mode: str | None) -> Any:
    if isinstance(t[0] if isinstance(t, list | tuple) and t else t, Image.Image):
        raise TypeError("to_image() takes a tensor, but got an image; its convert() sets the mode")
    given = t if isinstance(t, torch.Tensor) else _C.as_tensor(t, device="cpu")
    if given.ndim not in (2, 3, 4):
        raise ValueError(
            "to_image() takes the axes (height, width) or (channels, height, width), or one more "
            f"in front for a batch, but this {type(t).__name__} has shape {tuple(given.shape)}"
        )
    if given.is_complex():
        raise TypeError(f"an image has no {given.dtype} pixels; pass abs() or real of the tensor")
    planes = given.detach()[(None,) * (4 - given.ndim)]
    if mode is None:
        mode = _default_mode(planes.shape[1], planes.dtype)
    channels, stored = _describe_mode(mode)
    if mode in PALETTE_MODES and planes.is_floating_point():
        raise TypeError(
            f"mode {mode!r} holds indices into a palette, but the tensor is {planes.dtype}; pass "
            "the indices as integers, or leave the mode out and call quantize() on the image"
        )
    if channels != planes.shape[1]:
        raise ValueError(
            f"mode {mode!r} has {channels} channel(s), but the shape {tuple(given.shape)} has "
            f"{planes.shape[1]}; leave the mode out, and call convert({mode!r}) on the image"
        )
    images = [_from_pixels(each, mode) for each in _stored_pixels(planes, stored, mode)]
    return images if given.ndim == 4 else images[0]
