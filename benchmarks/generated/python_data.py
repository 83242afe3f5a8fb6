"""Python data: containers by leaves by sizes, and stacks of arrays."""

from __future__ import annotations

import collections
import fractions
import itertools
from collections.abc import Callable
from typing import Any

import datasets
import numpy as np
import torch
from harness import Case

import tensorconv_ext as tc

from . import Rows

NUMBERS: dict[str, Callable[[int], Any]] = {
    "floats": lambda i: i / 8,
    "ints": lambda i: i,
    "large ints": lambda i: i << 35,
    "bools": lambda i: i % 3 == 0,
    "complex numbers": lambda i: complex(i, 1),
    "ints and floats": lambda i: i / 8 if i % 5 == 4 else i,
    "NumPy float32": np.float32,
    "NumPy float64": np.float64,
    "NumPy int64": np.int64,
    "0-d ndarrays": lambda i: np.array(i, np.float32),
    "0-d tensors": lambda i: torch.tensor(float(i)),
    "fractions": lambda i: fractions.Fraction(i, 8),
}
CONTAINERS: dict[str, Callable[[list[Any]], Any]] = {
    "list": list,
    "tuple": tuple,
    "deque": collections.deque,
    "pairs": lambda items: list(zip(items[::2], items[1::2], strict=True)),
    "rows": lambda items: [items[: len(items) // 4] for _ in range(4)],
    "named tuples": lambda items: [Point(*items[i : i + 2]) for i in range(0, len(items), 2)],
    "object array": lambda items: np.fromiter(items, object),
}
ARRAYS: dict[str, Callable[[int], Any]] = {
    "ndarrays": lambda n: np.ones((n, 4), np.float32),
    "stepped ndarrays": lambda n: np.ones((n, 8), np.float32)[:, ::2],
    "transposed ndarrays": lambda n: np.ones((4, n), np.float32).T,
    "bool ndarrays": lambda n: np.ones((n, 4), bool),
    "tensors": lambda n: torch.ones(n, 4),
    "transposed tensors": lambda n: torch.ones(4, n).T,
    "tensors that require grad": lambda n: torch.ones(n, 4, requires_grad=True),
    "parameters": lambda n: torch.nn.Parameter(torch.ones(n, 4)),
}
STACKS = {"4 small": (4, 2), "1000 small": (1000, 16), "32 large": (32, 8192)}
Point = collections.namedtuple("Point", "x y")


def _as_numpy(dtype: torch.dtype) -> str:
    return f"np.{torch.empty(0, dtype=dtype).numpy().dtype.name}"


def _number_row(work: str, data: Any, dtype: torch.dtype, given: bool, goal: float = 1) -> Rows:
    option, kind = f", dtype={dtype}" if given else "", _as_numpy(dtype)
    peers = [
        f"torch.tensor(x{option})",
        f"torch.from_numpy(np.array(x, {kind}))",
        f"torch.from_numpy(np.fromiter(x, {kind}, len(x)))",
        "torch.stack(x)",
    ]
    yield Case(work, f"tc.tensor(x{option})", peers, goal), {"x": data}


def numbers() -> Rows:
    for leaf, container, count in itertools.product(NUMBERS, CONTAINERS, (8, 20_000)):
        data = CONTAINERS[container]([NUMBERS[leaf](i) for i in range(count)])
        dtype = tc.tensor(data).dtype
        goal = 4 if (leaf, container, count) == ("complex numbers", "list", 20_000) else 1
        work = f"{count} {leaf}, {container}"
        yield from _number_row(work, data, dtype, False, goal)
    for leaf, dtype in itertools.product(
        ("floats", "ints", "NumPy float64", "NumPy int64", "0-d tensors"),
        (torch.float16, torch.float32, torch.int32),
    ):
        items = [NUMBERS[leaf](i) for i in range(20_000)]
        yield from _number_row(f"20000 {leaf} as {dtype}", items, dtype, True)


def lazy() -> Rows:
    for count in (8, 20_000):
        peers = ["torch.arange(len(x))", "torch.from_numpy(np.arange(len(x)))", "torch.tensor(x)"]
        yield Case(f"range({count})", "tc.tensor(x)", peers, 1), {"x": range(count)}
        floats = [i / 8 for i in range(count)]
        for name, source in {"iterator": "iter(x)", "generator": "(v for v in x)"}.items():
            peers = [
                f"torch.tensor(list({source}))",
                f"torch.from_numpy(np.fromiter({source}, np.float32))",
            ]
            yield Case(f"{name} of {count} floats", f"tc.tensor({source})", peers, 1), {"x": floats}
        table = datasets.Dataset.from_dict({"floats": floats, "lists": [[v, v] for v in floats]})
        for name in table.column_names:
            work = f"Hugging Face column of {count} {name}"
            peers = ["torch.tensor(x[:], dtype=torch.float64)"]
            yield Case(work, "tc.tensor(x)", peers, 1), {"x": table[name]}


def stacks() -> Rows:
    for leaf, size, dim in itertools.product(ARRAYS, STACKS, (0, 1, 2)):
        count, length = STACKS[size]
        names = {"x": [ARRAYS[leaf](length) for _ in range(count)]}
        peers = [
            f"torch.stack(x, {dim})",
            f"torch.from_numpy(np.ascontiguousarray(np.stack(x, {dim})))",
            f"torch.stack([torch.from_numpy(a) for a in x], {dim})",
        ]
        if dim == 0 and "ndarrays" in leaf:
            peers.append("torch.from_numpy(np.array(x))")
        goal = 1.5 if dim == 0 and leaf in ("stepped ndarrays", "transposed ndarrays") else 1
        yield Case(f"stack {size} {leaf}, dim={dim}", f"tc.stack(x, {dim})", peers, goal), names
        if dim == 0:
            peers = ["torch.stack(x).double()", "torch.from_numpy(np.array(x, np.float64))"]
            ours = "tc.stack(x, dtype=torch.float64)"
            yield Case(f"stack {size} {leaf} as float64", ours, peers, 1), names
