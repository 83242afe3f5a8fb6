"""Runs each entry point at its usual size and at ten times that, and compares the costs.

It exits with status 1 if a row's time or peak memory grows faster than its job needs. The rows for
CUDA run where torch has a device, which may be the simulator's.
"""

from __future__ import annotations

import argparse
import ctypes
import gc
import importlib
import re
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from growing import Row
from harness import duration

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.memory import peak_bytes

FACTOR = 10
TIME_SLACK = 3  # quadratic work needs FACTOR
MEMORY_SLACK = 2
LEAST_BYTES = 1 << 20  # below this a peak shows the allocator, and not the work
LEAST_SECONDS = 0.01  # of a round
QUICK_SECONDS = 0.05  # a row below it can be tried at a larger size
ROUNDS, MOST_SECONDS = 5, 2  # for one size of a row
LIBC = ctypes.CDLL(None)


class Cost(NamedTuple):
    seconds: float
    peak: int


class Measurement:
    """One row at one size."""

    def __init__(self, row: Row, n: int, names: dict[str, Any]) -> None:
        self.row, self.names = row, names | {"n": n}
        self.work = compile(row.work, row.name, "exec")
        self.given: dict[str, Any] | None = None

    def settle(self) -> None:
        self.names.get("settle", bool)()

    def run(self, count: int = 1) -> None:
        for _ in range(count):
            exec(self.work, dict(self.given))  # what the work assigns dies with it

    def prepare(self) -> None:
        self.settle()
        if self.given is None or self.row.once:
            self.given = dict(self.names)
            exec(self.row.setup, self.given)

    def seconds(self, count: int = 1) -> float:
        self.prepare()
        start = time.process_time()
        self.run(count)
        return (time.process_time() - start) / count

    def peak(self) -> int:
        """Of the host and of torch's device memory together."""
        self.prepare()
        LIBC.malloc_trim(0)  # or the work would reuse pages that are resident already
        if not torch.cuda.is_initialized():
            return peak_bytes(self.run)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        return peak_bytes(self.run) + torch.cuda.max_memory_allocated() - before

    def cost(self) -> Cost:
        first = self.seconds()
        if first > MOST_SECONDS / 2:  # perhaps an import or a compilation
            first = self.seconds()
        count = 1 if self.row.once else max(1, min(1000, int(LEAST_SECONDS / max(first, 1e-6))))
        rounds = min(ROUNDS, int(MOST_SECONDS / max(first, LEAST_SECONDS)))
        times = [first, *(self.seconds(count) for _ in range(rounds))]
        cost = Cost(min(times), max(0, self.peak()))
        self.settle()
        return cost


class Growth(NamedTuple):
    row: Row
    usual: Cost
    large: Cost

    @property
    def needed(self) -> int:
        return FACTOR**self.row.power

    @property
    def time(self) -> float:
        return self.large.seconds / self.usual.seconds

    @property
    def memory(self) -> float:
        return max(self.large.peak, LEAST_BYTES) / max(self.usual.peak, LEAST_BYTES)

    @property
    def faults(self) -> list[str]:
        ratios = {"time": self.time / TIME_SLACK, "memory": self.memory / MEMORY_SLACK}
        return [what for what, ratio in ratios.items() if ratio > self.needed]


def measure(row: Row, names: dict[str, Any], scale: float) -> Growth:
    def at(n: int) -> Growth:
        gc.collect()
        gc.disable()  # a full collection costs what all the process's objects do
        try:
            costs = [Measurement(row, size, names).cost() for size in (n, n * FACTOR)]
        finally:
            gc.enable()
        return Growth(row._replace(size=n), *costs)

    growth = at(n := max(1, round(row.size * scale)))
    if "time" not in growth.faults:
        return growth
    # Linear work jumps once, where it leaves the cache, and so does any under a neighbour's load.
    # What grows too fast does so at larger sizes too.
    return at(5 * n if growth.large.seconds < QUICK_SECONDS else n)


def all_rows(groups: list[str]) -> Iterator[tuple[Row, dict[str, Any]]]:
    for group in groups:
        module = importlib.import_module(f"growing.{group}")
        gc.freeze()  # so that a collection does not walk the libraries
        yield from ((row, vars(module)) for row in module.ROWS)


def main() -> int:
    groups = ["arrays", "batches", "calls", *["device"] * torch.cuda.is_available()]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="NAME", help="a regular expression for names")
    parser.add_argument("--group", action="append", choices=groups, help="only these groups")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the usual sizes")
    parser.add_argument("--list", action="store_true", help="print the names, and run nothing")
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    pattern = "|".join(options.rows)
    rows = [pair for pair in all_rows(options.group or groups) if re.search(pattern, pair[0].name)]
    if not rows:
        parser.error(f"no row matches {pattern!r}; --list prints their names")
    if options.list:
        print(*(row.name for row, _ in rows), sep="\n")
        return 0

    print(
        "| row | usual size | its time | time ratio | large peak | memory ratio | needed | flag |"
    )
    print("|---" * 8 + "|")
    flagged = 0
    for row, names in rows:
        try:
            growth = measure(row, names, options.scale)
        except ModuleNotFoundError as error:
            print(f"| {row.name} | not run, since {error.name} is not installed |{' |' * 6}")
            continue
        flagged += bool(growth.faults)
        print(
            f"| {row.name} | {growth.row.size:,} | {duration(growth.usual.seconds)} "
            f"| {growth.time:.1f}x | {growth.large.peak / (1 << 20):.1f} MiB "
            f"| {growth.memory:.1f}x | {growth.needed}x | {', '.join(growth.faults)} |",
            flush=True,
        )
    print(f"\n{flagged} of {len(rows)} rows grow faster than their job needs.")
    return int(flagged > 0)


if __name__ == "__main__":
    sys.exit(main())
