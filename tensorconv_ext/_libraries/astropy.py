"""astropy's quantities and columns."""

from __future__ import annotations

from typing import Any

from .records import Library


def _unit(data: Any) -> object:
    return None if data.unit == "" else data.unit


LIBRARY = Library(unit=_unit)
