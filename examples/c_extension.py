"""Compiles any_array.c, a C extension that takes any array, and calls it."""

from __future__ import annotations

import array
import importlib
import os
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from types import ModuleType

import numpy as np
import torch


def build(folder: str) -> ModuleType:
    headers = [sysconfig.get_path("include"), Path(torch.__file__).with_name("include")]
    command = [os.environ.get("CC", "cc"), "-O2", "-Wall", "-Werror", "-shared", "-fPIC"]
    command += [f"-isystem{path}" for path in headers]
    source = Path(__file__).with_name("any_array.c")
    subprocess.run([*command, source, "-o", Path(folder, "any_array.so")], check=True)
    sys.path.insert(0, folder)
    return importlib.import_module("any_array")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        any_array = build(folder)
    for data in (
        [[1, 2], [3, 4]],
        range(5),
        array.array("h", [4, 6]),
        np.arange(5, dtype=">f4")[::-1],
        np.array([[1.0, 9, 2], [3, 9, 4]])[:, ::2],
        torch.tensor([2.5, 7.5], dtype=torch.bfloat16),
        torch.tensor([-4j, -6j], dtype=torch.complex128).conj().imag,
    ):
        assert any_array.total(data) == 10
        print(f"{type(data).__name__:<8} sums to 10")
