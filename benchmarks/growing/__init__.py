"""The rows of growth.py. The statements of a module's rows run among that module's names."""

from __future__ import annotations

from typing import NamedTuple


class Row(NamedTuple):
    name: str  # the entry point, the input, and after a colon what `n` counts
    size: int  # the usual `n`
    setup: str  # not measured
    work: str
    power: int = 1  # the job itself grows as n ** power
    once: bool = False  # whether the work uses up its setup
