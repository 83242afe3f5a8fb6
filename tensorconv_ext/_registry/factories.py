"""conversions(), which routes torch's factories through ours."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from .. import _C
from . import tables

_OURS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.as_tensor: _C.as_tensor,
    torch.asarray: _C.asarray,
    torch.tensor: _C.tensor,
}
_TORCHS_OWN = (torch.Tensor, np.ndarray, np.generic, torch.TypedStorage, torch.UntypedStorage)
_TORCHS_ERRORS = (TypeError, ValueError, RuntimeError)


def _needs_us(data: Any) -> bool:
    """True for foreign arrays, which torch may read as sequences or without their stream."""
    for _ in range(_C.max_depth):
        if tables.is_registered(data):
            return True
        if not (isinstance(data, list | tuple) and data):
            break
        data = data[0]
    return not isinstance(data, _TORCHS_OWN) and _C.is_tensor_like(data)


def _error_of_both(ours: type, torchs: type, *args: object) -> Exception:
    return _subclass_of_both(ours, torchs)(*args)


@functools.cache
def _subclass_of_both(ours: type[Exception], torchs: type[Exception]) -> type[Exception]:
    def reduce(self: Exception) -> tuple[object, ...]:
        return _error_of_both, (ours, torchs, *self.args)

    return type(ours.__name__, (ours, torchs), {"__module__": __name__, "__reduce__": reduce})


class _Routing(TorchFunctionMode):
    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func not in _OURS:
            return func(*args, **kwargs)
        if _needs_us(args[0] if args else kwargs.get("data", kwargs.get("obj"))):
            return _OURS[func](*args, **kwargs)
        try:
            return func(*args, **kwargs)
        except _TORCHS_ERRORS as error:  # ours takes more, and says why where it does not
            torchs = next(kind for kind in _TORCHS_ERRORS if isinstance(error, kind))
        try:
            return _OURS[func](*args, **kwargs)
        except (*_TORCHS_ERRORS, OverflowError, MemoryError) as error:
            # Code inside the block may have been written for torch, and catch what torch raises.
            if isinstance(error, torchs) or type(error).__module__ != "builtins":
                raise
            raise _error_of_both(type(error), torchs, *error.args) from error


def conversions() -> AbstractContextManager[Any]:
    """Inside it, torch.as_tensor, torch.asarray and torch.tensor take all that ours do.

    It takes no arguments, and holds for the current thread. Tensors, ndarrays and Python sequences
    that torch converts itself keep torch's result.

    Raises:
        TypeError, ValueError, OverflowError: From a factory inside the block, as from ours. Where
            torch refuses the same data with another type, the error is of that type too.

    Example:
        >>> with tc.conversions():
        ...     torch.tensor(np.arange(3)[::-1])
        tensor([2, 1, 0])
    """
    return _Routing()
