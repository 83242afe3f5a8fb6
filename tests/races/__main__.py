"""Runs programs until one goes wrong: -m races [PROGRAMS] [FIRST_SEED]."""

import sys

import cupy
import torch
from support.gpu import settle, soon

import tensorconv_ext as tc

from .lanes import DEVICES, NUMBA_POOL, current_device
from .program import Program
from .surroundings import MANAGED


def leaked():
    tc.as_tensor(0)  # runs the queued releases
    used = 0
    for device in DEVICES:
        with current_device(device):
            used += cupy.get_default_memory_pool().used_bytes() + torch.cuda.memory_allocated(
                device
            )
            used += MANAGED.used_bytes()
    return used


def main(programs=1000, first=0):
    if NUMBA_POOL:
        tc.numba.use_torch_allocator()
    for seed in range(first, first + programs):
        Program(seed).run()
    settle()
    assert soon(lambda: not leaked()), f"{leaked()} bytes were never released"
    print(f"{programs} programs from seed {first}: no race, no leak")


main(*map(int, sys.argv[1:]))
