"""Heat spreads over a periodic grid that is split across MPI ranks, by rows and then by columns.

    mpiexec -n 2 python examples/halo_exchange.py [DEVICE]

`lend` gives MPI a row as it is, and a column as a copy that is written back. The device `cuda`
needs a CUDA-aware MPI.
"""

from __future__ import annotations

import sys

import torch
from mpi4py import MPI

import tensorconv_ext as tc

WORLD = MPI.COMM_WORLD
SIDE, STEPS = 8 * WORLD.size, 5


def exchange_halos(tile: torch.Tensor, axis: int) -> None:
    """The first and last lines along `axis` become copies of the neighbours' edges."""
    before, after = (WORLD.rank - 1) % WORLD.size, (WORLD.rank + 1) % WORLD.size
    for edge, halo, to, source in ((1, -1, before, after), (-2, 0, after, before)):
        with (
            tc.lend(tile.select(axis, edge), wait=True) as sent,
            tc.lend(tile.select(axis, halo), wait=True) as received,
        ):
            WORLD.Sendrecv(sent, dest=to, recvbuf=received, source=source)


def spread(grid: torch.Tensor) -> torch.Tensor:
    return sum(grid.roll(step, axis) for step in (-1, 1) for axis in (0, 1)) / 4


def main(device: str = "cpu") -> None:
    torch.manual_seed(0)
    start = torch.rand(SIDE, SIDE).to(device)
    width = SIDE // WORLD.size
    lines = torch.arange(WORLD.rank * width - 1, (WORLD.rank + 1) * width + 1, device=device) % SIDE
    for axis, name in enumerate(("rows", "columns")):
        whole, tile = start, start.index_select(axis, lines)
        for _ in range(STEPS):
            whole, tile = spread(whole), spread(tile)
            exchange_halos(tile, axis)
        assert WORLD.allreduce(torch.equal(tile, whole.index_select(axis, lines)), MPI.LAND)
        if WORLD.rank == 0:
            print(f"{WORLD.size} ranks, split by {name}: the same as on one")


if __name__ == "__main__":
    main(*sys.argv[1:])
