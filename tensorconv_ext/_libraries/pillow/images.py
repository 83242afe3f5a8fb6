"""Pillow's images."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from ... import _C, _floors

_WORTH_IT = 128 * 128  # pixels
PALETTE_MODES = ("P", "PA")
_GREY_MODES = ("1", "L", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")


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


def refuse_palette(image: Any, index: int | None = None) -> None:
    """For pixels that are about to be scaled. `index` is the image's position in a list."""
    if image.mode in PALETTE_MODES:
        name = "this image" if index is None else f"image[{index}]"
        colors = "RGBA" if image.mode == "PA" or "transparency" in image.info else "RGB"
        raise ValueError(
            f"{name} has mode {image.mode!r}, so its pixels are indices into a palette; call "
            f"convert({colors!r}) on it for its colors, or pass dtype=torch.int64 for the indices"
        )


def refuse_mixed_modes(images: Sequence[Any]) -> None:
    """Modes that differ in their number of channels are left to the check of the shapes."""
    first = None
    for index, image in enumerate(images):
        if not hasattr(image, "mode") or not is_image(image):
            continue
        first = index if first is None else first
        mode, expected = image.mode, images[first].mode
        if mode == expected or (mode in _GREY_MODES and expected in _GREY_MODES):
            continue
        if len(image.getbands()) == len(images[first].getbands()):
            raise ValueError(
                f"image[{index}] has mode {mode!r}, but image[{first}] has mode {expected!r}, "
                f"whose channels mean something else; call convert({expected!r}) on each image"
            )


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
