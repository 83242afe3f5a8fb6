"""The wheels of the extra `cuda12` have no nvcc, and give a build with CUDA all the same.

PyPI has no recent torch for CUDA 12, so the build has CUDA 12's headers and runtime beside a torch
for CUDA 13. On the simulator both call the same functions.
"""

import ctypes
import os
import shlex
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import ML_DTYPES, NUMPY_DTYPES, sample
from support.layouts import strided_arrays
from support.toolkits import Build

from tensorconv_ext._build import toolkit

pytestmark = pytest.mark.filterwarnings("ignore:.*imaginary")


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    build = Build(tmp_path_factory.mktemp("cache"))
    build.build("toolkit.find = lambda: toolkit.in_wheels(12)")
    return build


def test_the_host_code_compiles_against_cuda_12_and_shares_and_orders(build):
    paths = build.cuda_paths()
    assert build.binary.name.endswith("-cuda-operators.so")
    assert paths and all("/nvidia/cuda_" in path for path in paths)
    # A torch for CUDA 12 would have loaded this library.
    build.environment["LD_LIBRARY_PATH"] = str(toolkit.in_wheels(12).runtime.parent)
    build.convert_a_cupy_array(12, "assert launches == {'kernel'}")


@pytest.fixture(scope="module")
def gather(build):
    """The build's own strided copy, from an ndarray over the source to a tensor."""
    home, library = Path(torch.__file__).parent, build.work / "gather_on_host.so"
    parts = "cuda/gather_with_operators cpu/copy/job cpu/core/dtype".split()
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-shared", "-fPIC"]
    command += ["-Icsrc", f"-I{home / 'include'}", f"-I{sysconfig.get_path('include')}"]
    command += [Path(__file__).with_name("gather_on_host.cpp"), "-o", library]
    command += [f"objects/csrc/{part}.o" for part in parts]
    subprocess.run(
        [*command, f"-L{home / 'lib'}", "-lc10", "-ltorch_cpu"], cwd=build.work, check=True
    )
    shim = ctypes.CDLL(str(library))
    shim.gather_on_host.restype = ctypes.c_bool

    def run(array, target, source=None):
        # Its axes are reversed, as those of a stack along a later axis are out of order.
        result = torch.empty(array.shape[::-1], dtype=getattr(torch, target))
        result = result.permute(*reversed(range(array.ndim))) if array.ndim else result
        strides = [stride * result.itemsize for stride in result.stride()]
        assert shim.gather_on_host(
            ctypes.c_void_p(array.ctypes.data),
            shim.dtype_number((source or array.dtype.name).encode()),
            not array.dtype.isnative,
            ctypes.c_void_p(result.data_ptr()),
            shim.dtype_number(target.encode()),
            array.ndim,
            *((ctypes.c_int64 * array.ndim)(*row) for row in (array.shape, array.strides, strides)),
        )
        return result

    return run


@settings(max_examples=1000)
@given(array=strided_arrays().filter(np.size), target=st.none() | st.sampled_from(NUMPY_DTYPES))
def test_any_layout_and_cast_gives_numpys_values(gather, array, target):
    target = target or array.dtype.name
    np.testing.assert_array_equal(gather(array, target).numpy(), array.astype(target), strict=True)


@pytest.mark.parametrize("source", [*NUMPY_DTYPES, *ML_DTYPES, "complex32"])
def test_every_cast_of_a_reversed_array_matches_aten(gather, source):
    values = torch.linspace(0, 120, 50, dtype=torch.float64).to(getattr(torch, source))
    backwards = values.view(torch.uint8).numpy().view(f"V{values.itemsize}")[::-1].copy()[::-1]
    for target in [*NUMPY_DTYPES, *ML_DTYPES, "complex32"]:
        expected = values.to(getattr(torch, target)).view(torch.uint8)
        assert torch.equal(gather(backwards, target, source).view(torch.uint8), expected), target


def test_any_byte_is_a_bool_and_no_number_of_axes_is_too_many(gather):
    flags = gather(np.array([0, 2, 255], np.uint8).view(bool), "bool")
    assert flags.view(torch.uint8).tolist() == [0, 1, 1]
    deep = np.broadcast_to(sample("int8", (2, 1) * 12), (2,) * 24)
    assert np.array_equal(gather(deep, "int8").numpy(), deep)
