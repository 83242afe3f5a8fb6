"""CUDA hand-overs and the gather kernel. `--host-only` times just what the simulator can show."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Callable

import numpy as np
import torch
from harness import Case, compare, duration
from numba import cuda

import tensorconv_ext as tc


class Producer:
    """Holds its dict ready, so that only the consumer is timed."""

    def __init__(self) -> None:
        self.array = cuda.to_device(np.ones((3, 4), np.float32))
        self.__cuda_array_interface__ = dict(self.array.__cuda_array_interface__)


def import_overhead() -> None:
    producer = Producer()
    compare(
        [
            Case(
                "CUDA interface import, no stream", "tc.as_tensor(p)", ["torch.as_tensor(p)"], 1.5
            ),
            Case("the same from a Numba array", "tc.as_tensor(n)", ["torch.as_tensor(n)"], 1.5),
        ],
        {"tc": tc, "torch": torch, "p": producer, "n": producer.array},
    )


def device_seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(20):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        work()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1000)
    return min(times)


def hand_over() -> None:
    import cupy

    cycles = int(10**7 * 0.010 / device_seconds(lambda: torch.cuda._sleep(10**7)))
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


def gather() -> None:
    print("\nA reversed 256 MB array, as a share of cudaMemcpy's speed (goal: 80%)")
    for dtype in (torch.uint8, torch.float32, torch.float64):
        source = torch.zeros((256 << 20) // dtype.itemsize, dtype=dtype, device="cuda")
        target, backwards = torch.empty_like(source), tc.to_cupy(source)[::-1]
        plain = device_seconds(lambda source=source, target=target: target.copy_(source))
        ours = device_seconds(lambda backwards=backwards: tc.as_tensor(backwards))
        print(f"- {dtype}: {plain / ours:.0%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--host-only", action="store_true")
    host_only = parser.parse_args().host_only
    print(torch.cuda.get_device_name())
    import_overhead()
    if not host_only:
        hand_over()
        gather()
