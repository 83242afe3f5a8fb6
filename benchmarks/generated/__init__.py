"""The rows of the grid. Each module crosses a few lists, so that no input is special.

A generator yields a Case with the names that its statements use, and makes its data only then.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeAlias

from harness import Case

Rows: TypeAlias = Iterator[tuple[Case, dict[str, Any]]]
