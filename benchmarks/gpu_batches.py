"""A tree of small arrays on its way to CUDA and back. gpu.py runs it too."""

from __future__ import annotations

import numpy as np
import torch
from harness import Case, compare
from torch.utils._pytree import tree_map

import tensorconv_ext as tc


def trees() -> None:
    """Each call ends with its data in place, so the device's time counts as well as the host's."""
    arrays = {f"field {index}": np.ones((4, 8), np.float32) for index in range(30)}
    names = {"tc": tc, "tree_map": tree_map, "wait": torch.cuda.synchronize, "a": arrays}
    names["t"] = tc.tree.as_tensor(arrays, device="cuda")
    names["up"] = lambda x: torch.as_tensor(x, device="cuda")
    names["up_async"] = lambda x: torch.as_tensor(x).to("cuda", non_blocking=True)
    names["down"] = lambda x: x.numpy(force=True)
    cases = [
        Case(
            "tree of 30 small arrays to CUDA",
            "tc.tree.as_tensor(a, device='cuda'); wait()",
            ["tree_map(up, a); wait()", "tree_map(up_async, a); wait()"],
            1,
        ),
        Case("the tree back", "tc.tree.to_numpy(t, force=True)", ["tree_map(down, t)"], 1),
    ]
    print()
    compare(cases, names)


if __name__ == "__main__":
    trees()
