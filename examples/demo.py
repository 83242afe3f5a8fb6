"""Converts arrays from several libraries, and says for each whether it was shared, and why."""

from __future__ import annotations

import array

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import PIL.Image
import scipy.sparse
import torch

import tensorconv_ext as tc

VALUES = [[1, 2, 3], [4, 5, 6]]
grid = np.array(VALUES, np.float32)
inputs: dict[str, object] = {
    "NumPy array": grid,
    "NumPy, negative stride": grid[::-1].copy()[::-1],
    "NumPy, big-endian": grid.astype(">f4"),
    "NumPy, bfloat16": grid.astype(ml_dtypes.bfloat16),
    "JAX array": jnp.array(VALUES),
    "Pillow image": PIL.Image.fromarray(grid.astype(np.uint8)),
    "SciPy CSR array": scipy.sparse.csr_array(grid),
    "array.array": array.array("h", [1, 2, 3, 4, 5, 6]),
    "DLPack capsule": grid.__dlpack__(),
    "list of mixed rows": [grid[0], [4, 5, torch.tensor(6)]],
    "masked array": np.ma.masked_greater(grid, 5),
}

for name, data in inputs.items():
    plan = tc.explain(data)
    outcome = {"alias": "shared", "copy": "copied", "refuse": "refused"}[plan.action]
    print(f"{name:<24}{outcome} through {plan.protocol}: {plan.reason}")
    if plan.action != "refuse":
        result = tc.as_tensor(data)
        assert result.to_dense().reshape(2, 3).tolist() == VALUES
        print(f"{'':<24}-> {result.dtype}, shape {tuple(result.shape)}, on {result.device}")
