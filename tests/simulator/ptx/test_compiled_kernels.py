"""Kernels as NVRTC and Triton compile them."""

import cupy
import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from numba import cuda

from tensorconv_ext import simulator

SOURCE = r"""
struct Shape { __device__ virtual int sides() const = 0; };
struct Triangle : Shape { __device__ int sides() const override { return 3; } };
struct Square : Shape { __device__ int sides() const override { return 4; } };

extern "C" __global__ void objects(int* out) {
  Shape* shape = threadIdx.x % 2 ? (Shape*)new Square : new Triangle;
  out[threadIdx.x] = shape->sides();
  free(shape);
}

extern "C" __global__ void talks(int* out) {
  printf("%s %3d %lld %.2f %c%%\n", "thread", threadIdx.x, 1ll << 40, 0.5f, 'x');
  assert(out[0] == 0);
}
"""


@pytest.fixture(scope="module", params=[(), ("-G",)], ids=["optimised", "debug"])
def module(request):
    return cupy.RawModule(code=SOURCE, options=request.param)


def test_virtual_functions_and_the_heap(module):
    sides = cupy.asarray(np.zeros(40, np.int32))
    module.get_function("objects")((1,), (40,), (sides,))
    assert sides.get().tolist() == [3, 4] * 20


def test_printf_and_assert(module, capfd):
    with simulator.record() as record:
        module.get_function("talks")((1,), (2,), (cupy.asarray(np.int32([1])),))
    assert capfd.readouterr().out == "".join(f"thread   {i} {1 << 40} 0.50 x%\n" for i in range(2))
    (fault,) = record.faults
    assert "the assertion 'out[0] == 0' has failed" in fault


def test_a_cooperative_grid_synchronises():
    source = """#include <cooperative_groups.h>
    extern "C" __global__ void rotate(int* values) {
      auto grid = cooperative_groups::this_grid();
      for (int turn = 0; turn < 3; ++turn) {
        int next = values[(grid.thread_rank() + 64) % grid.size()];
        grid.sync();
        values[grid.thread_rank()] = next;
        grid.sync();
      }
    }"""
    values = cupy.asarray(np.arange(256, dtype=np.int32))
    cupy.RawKernel(source, "rotate", enable_cooperative_groups=True)((4,), (64,), (values,))
    np.testing.assert_array_equal(values.get(), np.roll(np.arange(256), -192))


def test_thrust_sorts_and_cub_sums():
    values = np.random.default_rng(0).integers(-1000, 1000, 30_000)
    np.testing.assert_array_equal(cupy.sort(cupy.asarray(values)).get(), np.sort(values))
    assert cupy.asarray(values).sum().get() == values.sum()


@triton.jit
def add(x, y, out, count, block: tl.constexpr):
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(out + at, tl.load(x + at, at < count) + tl.load(y + at, at < count), at < count)


@triton.jit
def softmax(x, out, width, block: tl.constexpr):
    columns = tl.arange(0, block)
    at = tl.program_id(0) * width + columns
    row = tl.load(x + at, columns < width, -float("inf"))
    powers = tl.exp(row - tl.max(row, 0))
    tl.store(out + at, powers / tl.sum(powers, 0), columns < width)


@triton.jit
def dot(x, y, out, depth, size: tl.constexpr):
    rows, columns = tl.arange(0, size)[:, None], tl.arange(0, size)[None, :]
    total = tl.zeros((size, size), tl.float32)
    for k in range(0, depth, size):
        total += tl.dot(
            tl.load(x + rows * depth + k + columns), tl.load(y + (k + rows) * size + columns)
        )
    tl.store(out + rows * size + columns, total)


def whole_numbers(*shape, seed=0):
    return torch.randint(-4, 5, shape, generator=torch.Generator().manual_seed(seed)).float()


def test_triton_adds():
    x, y, out = whole_numbers(1000), whole_numbers(1000, seed=1), torch.empty(1000, device="cuda")
    add[(4,)](x.cuda(), y.cuda(), out, 1000, 256)
    assert torch.equal(out.cpu(), x + y)


def test_triton_takes_a_softmax():
    x, out = whole_numbers(3, 200), torch.empty(3, 200, device="cuda")
    softmax[(3,)](x.cuda(), out, 200, 256)
    torch.testing.assert_close(out.cpu(), x.softmax(1))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float32])
def test_triton_multiplies_matrices(dtype):
    x, y, out = (
        whole_numbers(32, 128),
        whole_numbers(128, 32, seed=1),
        torch.empty(32, 32, device="cuda"),
    )
    dot[(1,)](x.to(dtype).cuda(), y.to(dtype).cuda(), out, 128, 32)
    assert torch.equal(out.cpu(), x @ y)


@pytest.mark.filterwarnings("ignore:.*Grid size")
def test_numbas_grid_synchronises():
    @cuda.jit
    def rotate(values):
        grid, at = cuda.cg.this_grid(), cuda.grid(1)
        for _ in range(3):
            following = values[(at + 48) % values.size]
            grid.sync()
            values[at] = following
            grid.sync()

    values = cuda.to_device(np.arange(240))
    rotate[5, 48](values)
    np.testing.assert_array_equal(values.copy_to_host(), np.roll(np.arange(240), -144))


def test_what_torch_has_nvrtc_compile_runs():
    source = "template <typename T> T thrice(T x) { return 3 * x; }"
    x = torch.arange(4.0, device="cuda")
    assert torch.cuda.jiterator._create_jit_fn(source)(x).tolist() == [0, 3, 6, 9]
