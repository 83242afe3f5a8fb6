"""image_to_tensor()."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import torch

from . import _C

if TYPE_CHECKING:
    from ._C import _Device


_WORTH_IT = 128 * 128  # pixels


class _ArrowOnly:
    def __init__(self, image: Any) -> None:
        self.__arrow_c_array__ = image.__arrow_c_array__


def _pillows_own_pixels(image: Any) -> object:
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


def image_to_tensor(
    image: object, *, dtype: torch.dtype | None = None, device: _Device | None = None
) -> torch.Tensor:
    """Turn a Pillow image or an (H, W[, C]) array into a new (C, H, W) tensor.

    uint8 pixels and those of a one-bit image become floats from 0 to 1, unless `dtype` is no float.
    Other pixels keep their values.
    """
    if dtype is None and getattr(image, "mode", None) == "1":
        dtype = torch.get_default_dtype()
    pixels, finished = _C.host_image_planes(_pillows_own_pixels(image), dtype, device)
    if finished:
        return pixels

    if pixels.ndim not in (2, 3):
        raise ValueError(
            "an image has the axes (height, width) or (height, width, channels), but this "
            f"{type(image).__name__} has shape {tuple(pixels.shape)}"
        )
    planes = pixels[None] if pixels.ndim == 2 else pixels.permute(2, 0, 1)
    scales = planes.dtype == torch.uint8
    dtype = dtype or (torch.get_default_dtype() if scales else planes.dtype)
    planes = planes.to(dtype, memory_format=torch.contiguous_format, copy=True)
    return planes.div_(255) if scales and dtype.is_floating_point else planes
