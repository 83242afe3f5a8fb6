"""The module that pickles name for collate(). It has to stay."""

from ._batches.collate import collate

__all__ = ["collate"]

collate.__module__ = __name__
