"""pint's quantities. They pass protocols on to their magnitude, which loses its mask."""

from __future__ import annotations

from typing import Any

import pint.util
import torch

from .records import Adapted, Library


def _unit(quantity: Any) -> object:
    return quantity.units if pint.util.to_units_container(quantity) else None


def adapt(quantity: Any, dtype: torch.dtype | None) -> Adapted:
    return Adapted("pint", quantity.magnitude)


LIBRARY = Library(adapt, unit=_unit)
