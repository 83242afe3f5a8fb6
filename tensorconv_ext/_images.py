"""The module that pickles name for image_to_tensor(). It has to stay."""

from ._batches.images import image_to_tensor

__all__ = ["image_to_tensor"]

image_to_tensor.__module__ = __name__
