"""What we use of Numba, and of torch for Numba, beyond their public interfaces."""

from __future__ import annotations

import os
import sys
import threading

import torch


def was_forked() -> bool:
    """Whether this process is a child of the one in which Numba started CUDA."""
    started_in = vars(sys.modules["numba.cuda"].cudadrv.driver.driver).get("pid")
    return started_in not in (None, os.getpid())


def on_foreign_thread() -> bool:
    """Whether neither Python nor autograd has started this thread."""
    is_unknown = type(threading.current_thread()).__name__ == "_DummyThread"
    return is_unknown and torch._C._current_graph_task_id() == -1
