"""Pillow's images."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import numpy.typing as npt

from .. import _C, _floors

_WORTH_IT = 128 * 128  # pixels


class _ArrowOnly:
    def __init__(self, image: Any) -> None:
        self.__arrow_c_array__ = image.__arrow_c_array__


def own_pixels(image: Any) -> object:
    """Pillow's memory as (H, W, C), which saves the copy that its array interface makes.

    Anything else comes back as it is.

    Its Arrow export is right only for 8-bit pixels of four bytes in one unpadded block of its own.
    The result changes with the image, so it is only a source to copy from.
    """
    pillow = sys.modules.get("PIL.Image")
    if not pillow or not isinstance(image, pillow.Image) or not hasattr(image, "__arrow_c_array__"):
        return image
    image.load()
    width, height = image.size
    if image.mode not in ("RGB", "RGBA") or image.readonly or pillow.core.get_alignment() != 1:
        return image
    if width * height < _WORTH_IT:
        return image
    try:
        padded = _C.to_numpy(_C.as_tensor(_ArrowOnly(image), device="cpu", protect_readonly=False))
    except (ValueError, BufferError):  # it is in several blocks, or a mode hides the memory
        return image
    return padded.reshape(height, width, 4)[..., : len(image.mode)]


def is_image(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")
    return pillow is not None and isinstance(value, pillow.Image)


def is_one_bit(image: object) -> bool:
    return getattr(image, "mode", None) == "1"


def describe_mode(mode: str) -> tuple[int, np.dtype[Any]]:
    """Its number of channels, and the dtype of each."""
    from PIL import Image, ImageMode

    try:
        described = ImageMode.getmode(mode)  # an old Pillow has more modes than MODES lists
    except (KeyError, TypeError):
        known = ", ".join(Image.MODES)
        raise ValueError(f"mode is {mode!r}, but it must be one of {known}") from None
    if not hasattr(described, "typestr"):
        _floors.require("PIL")
    return len(described.bands), np.dtype(described.typestr)


def from_pixels(pixels: npt.NDArray[Any], mode: str) -> Any:
    """A copy of a C-contiguous (H, W, C) array that is as describe_mode() says."""
    from PIL import Image

    height, width, _ = pixels.shape
    layout = "1;8" if mode == "1" else mode  # a byte for each bit
    return Image.frombytes(mode, (width, height), pixels.reshape(-1).view(np.uint8), "raw", layout)
