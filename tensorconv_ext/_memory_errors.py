"""MemoryError for the public functions that run torch's operators from Python."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import _C

_P = ParamSpec("_P")
_R = TypeVar("_R")


def raises_memory_error(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """torch reports a lack of host memory as a RuntimeError."""

    @functools.wraps(function)
    def guarded(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        try:
            return function(*args, **kwargs)
        except RuntimeError as error:
            _C.raise_if_out_of_memory(error)
            raise

    return guarded
