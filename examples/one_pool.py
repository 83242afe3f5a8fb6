"""CuPy and torch take turns at a buffer of 60% of the device. That fits only in one pool."""

from __future__ import annotations

import cupy
import torch

import tensorconv_ext as tc

SIZE = torch.cuda.mem_get_info()[0] * 6 // 10


def take_turns() -> None:
    for _ in range(3):
        cupy.empty(SIZE, cupy.uint8)  # freed at once, but kept by the pool that it came from
        torch.empty(SIZE, dtype=torch.uint8, device="cuda")


try:
    take_turns()
except torch.OutOfMemoryError:
    print("With two pools it runs out of memory.")

tc.cupy.use_torch_allocator()
take_turns()
print(f"With one it fits, in {torch.cuda.max_memory_reserved() / SIZE:.1f} times the buffer.")
