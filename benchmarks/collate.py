"""collate() against default_collate, on the batches of everyday datasets."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from harness import Case, compare
from torch.utils.data import DataLoader, default_collate, get_worker_info

import tensorconv_ext as tc

Step = collections.namedtuple("Step", "state action reward done")


class Image(torch.Tensor):
    """A subclass that sees torch's functions, as torchvision's do."""


# For each kind of sample, the size of a batch and what makes sample n.
SAMPLES: dict[str, tuple[int, Callable[[int], Any]]] = {
    "(vector, label)": (1, lambda n: (torch.rand(16), n)),
    "(text, label)": (32, lambda n: ("text", n)),
    "(1 x 28 x 28 image, label)": (64, lambda n: (torch.rand(1, 28, 28), n)),
    "(3 x 224 x 224 image, label)": (32, lambda n: (torch.rand(3, 224, 224), n)),
    "the image with channels last": (32, lambda n: torch.rand(224, 224, 3).permute(2, 0, 1)),
    "a small one with channels last": (64, lambda n: torch.rand(32, 32, 3).permute(2, 0, 1)),
    "the image as a subclass": (32, lambda n: torch.rand(3, 224, 224).as_subclass(Image)),
    "a small one as a subclass": (64, lambda n: torch.rand(3, 32, 32).as_subclass(Image)),
    "3 x 128 x 128 image": (64, lambda n: torch.rand(3, 128, 128)),
    "224 x 224 x 3 uint8 ndarray": (32, lambda n: np.ones((224, 224, 3), np.uint8)),
    "a second of audio": (32, lambda n: torch.rand(16_000)),
    "a crop": (64, lambda n: torch.rand(80, 200)[:, 50:150]),
    "a column": (256, lambda n: torch.rand(32, 8)[:, 0]),
    "512 ids and their bool mask": (
        64,
        lambda n: {"ids": torch.arange(512), "mask": torch.ones(512, dtype=torch.bool)},
    ),
    "tensors of no axes": (256, lambda n: torch.tensor(n)),
    "a list of 64 ids": (32, lambda n: {"ids": [n] * 64}),
    "a named tuple of NumPy values": (
        256,
        lambda n: Step(np.ones(8, np.float32), np.int64(n), np.float32(1), np.bool_(False)),
    ),
    "tensors with gradients": (64, lambda n: torch.rand(64, requires_grad=True)),
}


def handed_over(batch: Any) -> None:
    """A worker has to move every tensor of its batch to shared memory, unless it is there."""
    if isinstance(batch, torch.Tensor):
        batch.share_memory_()
    elif not isinstance(batch, str):
        for field in batch.values() if isinstance(batch, dict) else batch:
            handed_over(field)


def report(_: object = None) -> None:
    in_worker = get_worker_info() is not None
    call = "handed_over({}(b[{}]))" if in_worker else "{}(b[{}])"
    batches = [[make(n) for n in range(size)] for size, make in SAMPLES.values()]
    cases = [
        Case(
            f"{len(batch)} x {work}",
            call.format("tc.collate", i),
            [call.format("default_collate", i)],
            1,
        )
        for i, (work, batch) in enumerate(zip(SAMPLES, batches, strict=True))
        if not (in_worker and "gradients" in work)  # which default_collate refuses
    ]
    compare(cases, globals() | {"tc": tc, "default_collate": default_collate, "b": batches})


def run() -> None:
    for threads in (torch.get_num_threads(), 1):
        torch.set_num_threads(threads)
        print(f"\nOn {threads} thread(s):\n")
        report()
    print("\nIn a DataLoader's worker:\n", flush=True)
    list(DataLoader([0], num_workers=1, collate_fn=report))  # type: ignore[arg-type]


if __name__ == "__main__":
    run()
