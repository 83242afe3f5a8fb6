"""Converts arrays from several libraries, and says for each whether it was shared, and why.

With a GPU, CuPy, torch and Numba then take turns on one buffer.
"""

from __future__ import annotations

import array
import importlib.util

import ml_dtypes
import numpy as np
import PIL.Image
import torch

import tensorconv_ext as tc

VALUES = [[1, 2, 3], [4, 5, 6]]


def show(name: str, data: object) -> None:
    plan = tc.explain(data)
    outcome = {"alias": "shared", "copy": "copied", "refuse": "refused"}[plan.action]
    print(f"{name:<24}{outcome} through {plan.protocol}: {plan.reason}")
    if plan.action != "refuse":
        result = tc.as_tensor(data)
        assert result.cpu().reshape(2, 3).tolist() == VALUES
        print(f"{'':<24}-> {result.dtype}, shape {tuple(result.shape)}, on {result.device}")


def on_the_host() -> None:
    grid = np.array(VALUES, np.float32)
    show("NumPy array", grid)
    show("NumPy, negative stride", grid[::-1].copy()[::-1])
    show("NumPy, big-endian", grid.astype(">f4"))
    show("NumPy, bfloat16", grid.astype(ml_dtypes.bfloat16))
    show("read-only bytes", bytes(range(1, 7)))
    show("Pillow image", PIL.Image.fromarray(grid.astype(np.uint8)))
    show("array.array", array.array("h", range(1, 7)))
    show("DLPack capsule", grid.__dlpack__())
    show("list of mixed rows", [grid[0], [4, 5, torch.tensor(6)]])
    show("masked array", np.ma.masked_greater(grid, 5))


def on_the_gpu() -> None:
    import cupy
    from numba import cuda

    with cupy.cuda.Stream(non_blocking=True), torch.cuda.stream(torch.cuda.Stream()):
        buffer = cupy.array(VALUES, cupy.float32)
        show("CuPy array", buffer)
        print("\nOne buffer, with a stream for each library:")
        with tc.borrow(buffer) as tensor:  # torch's stream waits for CuPy's
            tensor.mul_(2)
            print(f"  torch doubles CuPy's array at {tensor.data_ptr():#x}")
            stream = cuda.stream()
            numbas = tc.to_numba(tensor, stream=stream)  # Numba's waits for torch's
            seen = numbas.copy_to_host(stream=stream)
            stream.synchronize()
            print(f"  Numba reads {seen.tolist()}")
        print(f"  CuPy reads {buffer.get().tolist()} at {buffer.data.ptr:#x}")
        assert seen.tolist() == buffer.get().tolist() == (2 * np.array(VALUES)).tolist()


on_the_host()
if torch.cuda.is_available() and all(map(importlib.util.find_spec, ("cupy", "numba"))):
    on_the_gpu()
else:
    print("\nWith a GPU, CuPy and Numba, this also shows the three libraries on one buffer.")
