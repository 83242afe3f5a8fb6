"""What we use of CuPy beyond its public interface."""

from __future__ import annotations

from typing import Any


def memory_owner(unowned_memory: Any) -> object:
    return getattr(unowned_memory, "_owner", None)


def pools_for(pooled_memory: Any, stream: int) -> bool:
    """Whether the block returns to its pool's arena for that stream. False if that is unknown."""
    try:
        chunk = pooled_memory.__reduce__()[2][0]
        return chunk.arena is pooled_memory.pool()._arena(stream)
    except (AttributeError, IndexError, TypeError):
        return False
