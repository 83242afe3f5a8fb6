"""Pillow's images."""

from __future__ import annotations

from typing import Any

import torch
from PIL import Image

from ... import _C
from ..records import Library

_WORTH_IT = 128 * 128  # pixels
PALETTE_MODES = ("P", "PA")
_GREY_MODES = ("1", "L", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")


class _ArrowOnly:
    def __init__(self, image: Any) -> None:
        self.__arrow_c_array__ = image.__arrow_c_array__


def _own_pixels(image: Any) -> object:
    """Pillow's memory as (H, W, C), which saves the copy that its array interface makes.

    Pillow's Arrow export is right only for 8-bit pixels of four bytes in one unpadded block of the
    image's own. Any other image comes back as it is. The result changes with the image, so it is
    only a source to copy from.
    """
    if not hasattr(image, "__arrow_c_array__"):
        return image
    image.load()
    width, height = image.size
    if image.mode not in ("RGB", "RGBA") or image.readonly or Image.core.get_alignment() != 1:
        return image
    if width * height < _WORTH_IT:
        return image
    try:
        padded = _C.to_numpy(_C.as_tensor(_ArrowOnly(image), device="cpu", protect_readonly=False))
    except (ValueError, BufferError):  # it is in several blocks, or a mode hides the memory
        return image
    return padded.reshape(height, width, 4)[..., : len(image.mode)]


def _refuse_palette(image: Any, dtype: torch.dtype | None, index: int | None = None) -> None:
    """Indices must not be scaled, as a float dtype would. `index` is the position in a list."""
    if image.mode in PALETTE_MODES and getattr(dtype, "is_floating_point", dtype is None):
        name = "this image" if index is None else f"image[{index}]"
        colors = "RGBA" if image.mode == "PA" or "transparency" in image.info else "RGB"
        raise ValueError(
            f"{name} has mode {image.mode!r}, so its pixels are indices into a palette; call "
            f"convert({colors!r}) on it for its colors, or pass dtype=torch.int64 for the indices"
        )


def _refuse_mixed_modes(images: list[Any]) -> None:
    """Modes that differ in their number of channels are left to the check of the shapes."""
    first = None
    for index, image in enumerate(images):
        if not isinstance(image, Image.Image):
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


def _pixels_in_list(image: Any, index: int, dtype: torch.dtype | None) -> object:
    if not isinstance(image, Image.Image):
        return image
    _refuse_palette(image, dtype, index)
    if dtype is None and image.mode == "1":
        return _C.as_tensor(image, torch.get_default_dtype(), "cpu")
    return _own_pixels(image)


def _pixels(given: Any, dtype: torch.dtype | None) -> tuple[object, torch.dtype | None]:
    if isinstance(given, list):
        _refuse_mixed_modes(given)
        return [_pixels_in_list(each, index, dtype) for index, each in enumerate(given)], dtype
    _refuse_palette(given, dtype)
    if dtype is None and given.mode == "1":
        dtype = torch.get_default_dtype()
    return _own_pixels(given), dtype


# An image loads its pixels when they are first read, from a file object that may be the user's.
LIBRARY = Library(pixels=_pixels, runs_user_code=True)
