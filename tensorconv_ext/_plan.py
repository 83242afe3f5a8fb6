"""The result of explain()."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Plan:
    """What as_tensor would do with an object, through which protocol, and why."""

    action: Literal["alias", "copy", "refuse"]
    protocol: str
    reason: str

    def __str__(self) -> str:
        return f"{self.action} ({self.protocol}): {self.reason}"
