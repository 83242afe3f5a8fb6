"""Checks for the test suites of libraries that produce arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

__all__ = ["check_producer"]

_Array = TypeVar("_Array")


def check_producer(
    make: Callable[[], _Array], *, write: Callable[[_Array], object] | None = None
) -> None:
    """Check each exchange protocol of an array against its specification, and against the others.

    The protocols are DLPack, the CUDA array interface, NumPy's three, the buffer protocol and
    Arrow's array. DLPack's deleters are counted, and each export has to release what it holds.

    Args:
        make: Gives a new array at each call, on the host or on a CUDA device.
        write: Queues a write that changes the array's values, on the producer's stream, and does
            not wait for it. With it, a consumer that follows a protocol has to read the new values.

    Raises:
        AssertionError: It lists each finding, with its protocol.
        TypeError: `make` or `write` is not callable. An exception from either passes through.

    Example:
        >>> tc.testing.check_producer(lambda: np.arange(6.0).reshape(2, 3).T)
    """
    from ._producers.audit import Audit  # few programs need it

    if not callable(make):
        raise TypeError(
            f"make is a {type(make).__name__}, but it must be a function that gives one"
        )
    if write is not None and not callable(write):
        raise TypeError(f"write is a {type(write).__name__}, but it must be a function or None")
    if findings := Audit(make).run(write):
        raise AssertionError("\n- ".join(["this producer breaks its protocols:", *findings]))
