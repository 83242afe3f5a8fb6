"""conversions(), which routes torch's factories through ours."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from . import _C, _registry

_OURS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.as_tensor: _C.as_tensor,
    torch.asarray: _C.asarray,
    torch.tensor: _C.tensor,
}
_TORCHS_OWN = (torch.Tensor, np.ndarray, np.generic, torch.TypedStorage, torch.UntypedStorage)
_DEEPEST = 128


def _needs_us(data: Any) -> bool:
    """torch would read some of these as sequences, or without regard to their stream."""
    for _ in range(_DEEPEST):
        if _registry.is_registered(data):
            return True
        if not (isinstance(data, list | tuple) and data):
            break
        data = data[0]
    return not isinstance(data, _TORCHS_OWN) and _C.is_tensor_like(data)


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
        if not _needs_us(args[0] if args else kwargs.get("data", kwargs.get("obj"))):
            try:
                return func(*args, **kwargs)
            except (TypeError, ValueError, RuntimeError):
                pass  # ours takes more, and says why where it does not
        return _OURS[func](*args, **kwargs)


def conversions() -> AbstractContextManager[Any]:
    """Inside it, torch.as_tensor, torch.asarray and torch.tensor take all that ours do.

    Tensors, ndarrays and Python sequences that torch converts itself keep torch's result. It holds
    for the current thread.
    """
    return _Routing()
