"""CUDA hand-overs and the gather kernel. `--host-only` times just what the simulator can show."""

from __future__ import annotations

import argparse
import statistics
import sys
import time
import traceback
from collections.abc import Callable

import cupy
import numpy as np
import torch
from gpu_batches import trees
from harness import Case, compare, duration
from numba import cuda

import tensorconv_ext as tc

PAUSE = 10**7  # cycles, about 5 ms


class Producer:
    """Holds its dict ready, so that only the consumer is timed."""

    def __init__(self) -> None:
        self.array = cuda.to_device(np.ones((3, 4), np.float32))
        self.__cuda_array_interface__ = dict(self.array.__cuda_array_interface__)


def overhead() -> None:
    producer = Producer()
    names = {"tc": tc, "torch": torch, "cupy": cupy, "cuda": cuda, "p": producer}
    names |= {"n": producer.array, "c": cupy.empty((3, 4), np.float32)}
    names["t"] = torch.empty(3, 4, device="cuda")
    torch.cuda.synchronize()
    cases = [
        Case("CUDA interface import, no stream", "tc.as_tensor(p)", ["torch.as_tensor(p)"], 1.5),
        Case("Numba array to tensor", "tc.as_tensor(n)", ["torch.as_tensor(n)"], 1.5),
        Case("CuPy array to tensor", "tc.as_tensor(c)", ["torch.as_tensor(c)"], 1.5),
        Case("tensor to Numba", "tc.to_numba(t)", ["cuda.as_cuda_array(t)"], 1),
        Case("tensor to CuPy", "tc.to_cupy(t)", ["cupy.from_dlpack(t)"], 1),
    ]
    compare(cases, names)


def device_seconds(work: Callable[[], object]) -> float:
    """The time between two events. The host's time to launch the work does not count."""
    work()
    times = []
    for _ in range(20):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        # The device stays busy until both events and the work are queued.
        torch.cuda._sleep(PAUSE)
        start.record()
        result = work()
        end.record()
        end.synchronize()
        del result
        times.append(start.elapsed_time(end) / 1000)
    return min(times)


def hand_over() -> None:
    cycles = int(PAUSE * 0.010 / device_seconds(lambda: torch.cuda._sleep(PAUSE)))
    producer, stream = Producer(), torch.cuda.Stream()
    producer.__cuda_array_interface__["stream"] = stream.cuda_stream

    def host_seconds(convert: Callable[[object], object]) -> float:
        times = []
        for _ in range(30):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(cycles)
            start = time.perf_counter()
            convert(producer)
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    ours = host_seconds(tc.as_tensor)
    print(f"\nHost time per hand-over with 10 ms of work pending: {duration(ours)}")
    for peer in (cupy.asarray, cuda.as_cuda_array):
        print(f"- {ours / host_seconds(peer):.2%} of {peer.__name__} (goal: under 1%)")


def gather(megabytes: int) -> None:
    print(f"\nA reversed {megabytes} MB array, as a share of cudaMemcpy's speed (goal: 80%)")
    for dtype in (torch.uint8, torch.float32, torch.float64):
        source = torch.zeros((megabytes << 20) // dtype.itemsize, dtype=dtype, device="cuda")
        target, backwards = torch.empty_like(source), tc.to_cupy(source)[::-1]
        plain = device_seconds(lambda source=source, target=target: target.copy_(source))
        ours = device_seconds(lambda backwards=backwards: tc.as_tensor(backwards))
        print(f"- {dtype}: {plain / ours:.0%} ({duration(ours)} against {duration(plain)})")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-only", action="store_true")
    parser.add_argument("--megabytes", type=int, default=256, help="of the reversed array")
    options = parser.parse_args()
    print(torch.cuda.get_device_name())
    on_device = [] if options.host_only else [hand_over, trees, lambda: gather(options.megabytes)]
    status = 0
    for part in (overhead, *on_device):
        try:
            part()
        except Exception:  # a run on hardware is rare, so the other figures are still wanted
            traceback.print_exc()
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
