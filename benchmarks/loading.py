"""Copies, images and batches against NumPy, torch and torchvision."""

from __future__ import annotations

from typing import Any

import numpy as np
import PIL.Image
import torch
from harness import Case, best_times, compare, duration
from torch.utils.data import default_collate
from torchvision.transforms.functional import to_tensor

import tensorconv_ext as tc

COPIES = [
    Case(
        "1080p uint8 frame, channels reversed",
        "tc.as_tensor(frame[..., ::-1])",
        ["np.ascontiguousarray(frame[..., ::-1])", "torch.from_numpy(frame).flip(2)"],
        8,
    ),
    Case(
        "the frame to CHW float32",
        "tc.as_tensor(frame.transpose(2, 0, 1), torch.float32)",
        [
            "frame.transpose(2, 0, 1).astype(np.float32, order='C')",
            "np.ascontiguousarray(frame.transpose(2, 0, 1)).astype(np.float32)",
            "torch.from_numpy(frame).permute(2, 0, 1).contiguous().float()",
            "torch.empty(3, 1080, 1920).copy_(torch.from_numpy(frame).permute(2, 0, 1))",
        ],
        1.5,
    ),
    Case("16 MB of big-endian float32", "tc.as_tensor(big)", ["big.astype(np.float32)"], 1),
    Case("1080p Pillow image to CHW float32", "tc.image_to_tensor(image)", ["to_tensor(image)"], 3),
]
BATCH = Case("batch of 256 dicts", "tc.collate(batch)", ["default_collate(batch)"], 5)


def inputs() -> dict[str, Any]:
    random = np.random.default_rng(0)
    frame = random.integers(0, 256, (1080, 1920, 3), np.uint8)
    return globals() | {
        "to_tensor": to_tensor,
        "default_collate": default_collate,
        "tc": tc,
        "frame": frame,
        "big": random.random(4 << 20).astype(">f4"),
        "image": PIL.Image.fromarray(frame),
        "batch": [
            {"x": np.ones(16, np.float32), "mask": np.ones(16, np.uint8), "y": n, "weight": 0.5}
            for n in range(256)
        ],
    }


def share_of_memcpy(names: dict[str, Any], cores: int) -> None:
    """memcpy moves as many bytes as the result has, into memory that is mapped already."""
    print(f"\n| work | 1 thread | of memcpy | {cores} threads | of memcpy |\n|---|---|---|---|---|")
    for case in COPIES:
        source = np.ones(eval(case.ours, names).nbytes, np.uint8)
        buffers = {"source": source, "target": source.copy()}
        cells = []
        for threads in (1, cores):
            torch.set_num_threads(threads)
            ours, plain = best_times([case.ours, "np.copyto(target, source)"], names | buffers)
            cells += [duration(ours), f"{plain / ours:.0%}"]
        print(f"| {case.work} | {' | '.join(cells)} |")


def run() -> None:
    names, cores = inputs(), torch.get_num_threads()
    torch.set_num_threads(1)
    compare([*COPIES, BATCH], names)
    share_of_memcpy(names, cores)


if __name__ == "__main__":
    run()
