"""A CuPy kernel, a torch op and a Numba kernel work on one buffer, each on its own stream.

Events order them. The host waits once, at the very end.
"""

from __future__ import annotations

from typing import Any

import cupy
import torch
from numba import cuda

import tensorconv_ext as tc

SIZE, BLOCK = 1 << 24, 256
set_to_three = cupy.ElementwiseKernel("", "float32 x", "x = 3", "set_to_three")


@cuda.jit
def add_one(values: Any) -> None:
    index = cuda.grid(1)
    if index < values.size:
        values[index] += 1


cupy_stream = cupy.cuda.Stream(non_blocking=True)
torch_stream = torch.cuda.Stream()
numba_stream = cuda.stream()

with cupy_stream, torch.cuda.stream(torch_stream):
    buffer = cupy.empty(SIZE, cupy.float32)
    set_to_three(buffer)

    with tc.borrow(buffer) as tensor:  # torch's stream waits for CuPy's
        tensor.mul_(2)
        array = tc.to_numba(tensor, stream=numba_stream)  # Numba's waits for torch's
        add_one[SIZE // BLOCK, BLOCK, numba_stream](array)
        tc.as_tensor(array).neg_()  # torch's waits for Numba's

    # Leaving the block has made CuPy's stream wait for torch's.
    assert (buffer.get() == -7).all()

print("-(3 * 2 + 1) = -7 in every element")
