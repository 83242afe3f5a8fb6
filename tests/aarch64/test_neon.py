"""The copy engine, compiled for aarch64 and run by qemu. scripts/test-aarch64 provides both."""

import ctypes
import functools
import itertools
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support import copies
from support.arrays import ML_DTYPES, NUMPY_DTYPES, sample
from support.layouts import strided_arrays
from support.processes import ROOT

from tensorconv_ext._build.recipe import CXX_FLAGS

DTYPES = re.findall(r'ROW\(.*?"(\w+)"', (ROOT / "csrc/cpu/core/dtype_table.h").read_text())
# What uses torch's threads needs Python too, for the GIL.
SOURCES = [
    path for path in (ROOT / "csrc/cpu/copy").glob("*.cpp") if "parallel.h" not in path.read_text()
]


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    program = tmp_path_factory.mktemp("aarch64") / "driver"
    compiler = [*shlex.split(os.environ["AARCH64_CXX"]), *CXX_FLAGS, "-Werror"]
    headers = [f"-I{ROOT / 'csrc'}", "-isystem", Path(torch.__file__).parent / "include"]
    sources = [Path(__file__).with_name("driver.cpp"), *SOURCES]
    subprocess.run([*compiler, *headers, *sources, "-static", "-o", program], check=True)
    assert program.read_bytes()[18:20] == (183).to_bytes(2, "little")  # ELF's EM_AARCH64
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["qemu-aarch64", program], **pipes) as driver:

        def run(array, dtype, vectors, weaves=False):
            reach = [(n - 1) * step for n, step in zip(array.shape, array.strides, strict=True)]
            before, size = -sum(min(r, 0) for r in reach), sum(map(abs, reach)) + array.itemsize
            source, target = DTYPES.index(array.dtype.name), DTYPES.index(dtype.name)
            header = [
                weaves,
                vectors,
                source,
                not array.dtype.isnative,
                target,
                array.ndim,
                size,
                before,
            ]
            driver.stdin.write(
                np.array([*header, *array.shape, *array.strides], np.int64).tobytes()
            )
            driver.stdin.write(ctypes.string_at(array.ctypes.data - before, size))
            driver.stdin.flush()
            result = driver.stdout.read(array.size * dtype.itemsize)
            return np.frombuffer(result, dtype).reshape(array.shape)

        yield run


@settings(max_examples=1500)
@given(array=strided_arrays(), target=st.none() | st.sampled_from(NUMPY_DTYPES))
def test_any_layout_and_cast_gives_numpys_values(copy, array, target):
    copies.check_layout(copy, array, target)


@pytest.mark.parametrize("dtype", copies.TRANSPOSED_DTYPES)
def test_transposes_and_rotations_give_numpys_values(copy, dtype):
    copies.check_transposes(copy, dtype)


def test_one_channel_of_an_image_gives_numpys_floats(copy):
    copies.check_channels(copy)


def test_rows_of_any_length_are_moved_and_filled(copy):
    copies.check_rows(copy)


def test_int64_of_any_size_is_rounded_once(copy):
    copies.check_int64_casts(copy)


@pytest.mark.parametrize("source", NUMPY_DTYPES + ML_DTYPES)
def test_every_cast_rounds_as_torch_does(copy, source):
    copies.check_casts(copy, source)


@pytest.mark.parametrize(
    "source", ["uint8", "int16", "int32", "int64", "float32", "float64", "complex128"]
)
def test_columns_are_woven_into_numpys_rows(copy, source):
    for rows, columns in itertools.product([16, 65, 131], [4, 5, 16, 17, 32]):
        table = sample(source, (columns, rows)).T
        copies.check_layout(functools.partial(copy, weaves=True), table, None)
        for target in ["float32", "float64"] if table.itemsize in (4, 8) else []:
            assert np.array_equal(copy(table, np.dtype(target), True, weaves=True), table)
