"""image_to_tensor()."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from . import _C

if TYPE_CHECKING:
    from ._C import _Device


def image_to_tensor(
    image: object, *, dtype: torch.dtype | None = None, device: _Device | None = None
) -> torch.Tensor:
    """Turn a Pillow image or an (H, W[, C]) array into a new (C, H, W) tensor.

    uint8 pixels and those of a one-bit image become floats from 0 to 1, unless `dtype` is no float.
    Other pixels keep their values.
    """
    if dtype is None and getattr(image, "mode", None) == "1":
        dtype = torch.get_default_dtype()
    pixels, finished = _C.host_image_planes(image, dtype, device)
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
