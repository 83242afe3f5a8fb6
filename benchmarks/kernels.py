"""Host time of a wrapped launch on three contiguous tensors: kernels.py [njit] [cuda].

The peer of a CUDA launch is the glue that a careful user writes by hand. It runs on the simulator
too, whose launches cost both sides the same.
"""

from __future__ import annotations

import itertools
import sys
import warnings
from typing import Any

import numba
import numpy as np
import torch
from harness import Case, best_times, compare, duration

import tensorconv_ext as tc

SOURCE = """extern "C" __global__ void add_vectors(const float* a, const float* b, float* out) {
  out[threadIdx.x] = a[threadIdx.x] + b[threadIdx.x];
}"""


def add_vectors(a: Any, b: Any, out: Any) -> None:
    out[0] = a[0] + b[0]


def new_vector(a: Any, b: Any, scratch: Any) -> Any:
    return a + b


def on_host() -> None:
    functions = {"writes": numba.njit(add_vectors), "returns": numba.njit(new_vector)}
    names = functions | {f"wrapped_{n}": tc.numba.wrap(f, writes=[2]) for n, f in functions.items()}
    names |= dict(zip("abc", torch.ones(3, 8), strict=True))
    names |= dict(zip("xyz", np.ones((3, 8), np.float32), strict=True))
    print("| @njit function | wrapped | bare, on ndarrays | more | goal |\n|---|---|---|---|---|")
    for work, call in {
        "writes an argument": "writes({}, {}, {})",
        "writes a keyword argument": "writes({}, {}, out={})",
        "returns an array": "returns({}, {}, {})",
    }.items():
        ours, bare = best_times([f"wrapped_{call.format(*'abc')}", call.format(*"xyz")], names)
        goal = "under 5 µs" + ("" if ours - bare < 5e-6 else " (missed)")
        print(
            f"| {work} | {duration(ours)} | {duration(bare)} | {duration(ours - bare)} | {goal} |"
        )
    print()


def on_device() -> None:
    import cupy
    from numba import cuda

    raw, jitted = cupy.RawKernel(SOURCE, "add_vectors"), cuda.jit(add_vectors)
    streams: dict[int, Any] = {}  # Numba caches a launch's configuration by its stream object

    def cupy_glue(*tensors: torch.Tensor) -> None:
        device = tensors[0].device
        stream = torch.cuda.current_stream(device)
        with cupy.cuda.Device(device.index), cupy.cuda.Stream.from_external(stream):
            raw((1,), (8,), tuple(cupy.from_dlpack(t.detach()) for t in tensors))

    def numba_glue(convert: Any, *tensors: torch.Tensor) -> None:
        with torch.cuda.device(tensors[0].device):
            handle = torch.cuda.current_stream().cuda_stream
            if handle not in streams:
                streams[handle] = cuda.external_stream(handle)
            jitted[1, 8, streams[handle]](*map(convert, tensors))

    names = {"cupy_glue": cupy_glue, "numba_glue": numba_glue, "dlpack": torch.Tensor.detach}
    names["interface"] = lambda t: cuda.as_cuda_array(t.detach(), sync=False)
    names |= {"raw": tc.cupy.wrap(raw, writes=[2]), "jitted": tc.numba.wrap(jitted, writes=[2])}
    names |= {name: torch.empty(8, device="cuda") for name in "abc"}
    # More tensors than wrap() remembers arrays for.
    names["new"] = itertools.cycle([tuple(rows) for rows in torch.empty(999, 3, 8, device="cuda")])
    cases = [
        Case("RawKernel", "raw((1,), (8,), (a, b, c))", ["cupy_glue(a, b, c)"], 1),
    ]
    for work, given in (("@cuda.jit", "a, b, c"), ("@cuda.jit, new addresses", "*next(new)")):
        peers = [f"numba_glue({route}, {given})" for route in ("dlpack", "interface")]
        cases.append(Case(work, f"jitted[1, 8]({given})", peers, 1))
    with torch.cuda.stream(torch.cuda.Stream()):
        compare(cases, names)
        torch.cuda.synchronize()


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*Grid size")
    if not hasattr(np, "row_stack"):  # numba-cuda 0.30 compiles no kernel without it
        np.row_stack = np.vstack
    for part in sys.argv[1:] or ["njit", *["cuda"] * torch.cuda.is_available()]:
        {"njit": on_host, "cuda": on_device}[part]()
