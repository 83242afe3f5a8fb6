"""Wrapped functions, lend, borrow and the registry, on the host."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable
from typing import Any

import torch

import tensorconv_ext as tc

from . import Row


class Box(tc.TensorLike):
    def __init__(self) -> None:
        self.value = torch.ones(4)


def unbox(box: Box, as_ref: bool) -> torch.Tensor:
    return box.value


def echo(*arguments: Any, **keywords: Any) -> Any:
    return [array[:1] for array in (*arguments, *keywords.values())]


def ignore(*arguments: Any) -> None:
    pass


def open_together(block: Callable[[Any], Any], arrays: Iterable[Any]) -> None:
    with contextlib.ExitStack() as stack:
        for array in arrays:
            stack.enter_context(block(array))


def register_and_remove(register: Callable[..., tc.Registration], classes: list[type]) -> None:
    for handle in [register(cls, ignore) for cls in classes]:
        handle.remove()


tc.register_tensor_conversion_function(Box, unbox)

LAYOUTS = {
    "contiguous": "x = list(torch.ones(n, 16))",
    "transposed": "x = [torch.ones(4, 4).T for _ in range(n)]",
    "columns of one matrix": "x = list(torch.ones(16, n).T)",
}
CLASSES = "x = [type('Many', (), {}) for _ in range(n)]"
BOXES = "x = [Box() for _ in range(n)]"

ROWS = [
    *(
        Row(f"{name}, {layout}: arguments", 40, setup, work)
        for layout, setup in LAYOUTS.items()
        for name, work in {
            "numba.wrap": "tc.numba.wrap(echo, writes=range(n))(*x)",
            "tvm.wrap": "tc.tvm.wrap(ignore)(*x)",
            "lend, all open": "open_together(tc.lend, x)",
        }.items()
    ),
    Row(
        "numba.wrap, by keyword: arguments",
        40,
        "x = {f'a{i}': torch.ones(4) for i in range(n)}",
        "tc.numba.wrap(echo, writes=x)(**x)",
    ),
    Row(
        "numba.wrap, strided: rows",
        10_000,
        "x = torch.ones(n, 64)[:, ::2]",
        "tc.numba.wrap(echo, writes=0)(x)",
    ),
    Row("borrow, all open: arguments", 40, LAYOUTS["contiguous"], "open_together(tc.borrow, x)"),
    *(
        Row(f"{name}: types", 100, CLASSES, f"register_and_remove(tc.{name}, x)")
        for name in (
            "register_tensor_conversion_function",
            "register_tensor_shape_conversion_function",
        )
    ),
    Row("TensorLike, in torch.stack: arguments", 100, BOXES, "torch.stack(x)"),
    Row("TensorLike, views: arguments", 100, BOXES, "torch.broadcast_tensors(*x)"),
    Row("conversions: arguments", 100, BOXES, "with tc.conversions(): torch.tensor(x)"),
]
