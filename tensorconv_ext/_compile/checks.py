"""The conditions under which traced code does what the compiled functions do."""

from __future__ import annotations

from typing import Any

import torch

from .. import _C
from . import _compat

# Those whose promotion and whose casts from Python numbers are torch's own.
PLAIN_DTYPES = (
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64),
    *(torch.complex64, torch.complex128),
)


def require(condition: bool) -> None:
    """Otherwise the graph breaks at the user's call, and the real function runs."""
    if not condition:
        _compat.break_graph()


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def _is_valid_target(dtype: Any, device: Any) -> bool:
    try:
        return _C.explain(b"\0", dtype, device).action != "refuse"
    except Exception:  # the real function raises it again
        return False


def require_target(dtype: Any, device: Any) -> None:
    if dtype is not None or device is not None:
        require(dtype is None or isinstance(dtype, torch.dtype))
        require(device is None or isinstance(device, (torch.device, str, int)))
        require(_is_valid_target(dtype, device))


def require_flags(*flags: Any) -> None:
    require(all(flag is None or isinstance(flag, bool) for flag in flags))


def require_plain_cast(array: torch.Tensor, dtype: torch.dtype) -> None:
    """For a tensor that stands for an ndarray, or for a NumPy scalar, which looks the same.

    A scalar that does not fit its dtype is an error, and the graph cannot see its value.
    """
    if array.dtype != dtype:
        require(dtype.is_complex or not array.dtype.is_complex)
        holds_all = dtype in (torch.float32, torch.float64, torch.complex64, torch.complex128)
        widens = array.dtype in PLAIN_DTYPES and not array.dtype.is_floating_point
        require(array.ndim > 0 or holds_all or (widens and dtype == torch.int64))
