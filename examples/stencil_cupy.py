"""A CuPy RawKernel as a differentiable op: the five-point Laplacian, with zeros past the edges."""

from __future__ import annotations

import cupy
import torch

import tensorconv_ext as tc

SOURCE = """
extern "C" __global__ void laplacian(const double* u, double* out, int rows, int columns) {
  const int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
  if (x >= columns || y >= rows) return;
  const long long at = (long long)y * columns + x;
  out[at] = (x > 0 ? u[at - 1] : 0) + (x + 1 < columns ? u[at + 1] : 0) +
            (y > 0 ? u[at - columns] : 0) + (y + 1 < rows ? u[at + columns] : 0) - 4 * u[at];
}
"""
TILE = 16
kernel = tc.cupy.wrap(cupy.RawKernel(SOURCE, "laplacian"), writes=[1])


@torch.library.custom_op("example::laplacian", mutates_args=())
def laplacian(u: torch.Tensor) -> torch.Tensor:
    if u.dtype != torch.float64:  # a RawKernel knows nothing of its pointers' types
        raise TypeError(f"laplacian() takes float64, not {u.dtype}")
    rows, columns = u.shape
    out = u.new_empty(rows, columns)
    grid = ((columns + TILE - 1) // TILE, (rows + TILE - 1) // TILE)
    kernel(grid, (TILE, TILE), (u, out, cupy.int32(rows), cupy.int32(columns)))
    return out


laplacian.register_fake(lambda u: u.new_empty(u.shape))
laplacian.register_autograd(lambda ctx, grad: laplacian(grad))  # the operator is symmetric


def reference(u: torch.Tensor) -> torch.Tensor:
    padded = torch.nn.functional.pad(u, (1, 1, 1, 1))
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * u


if __name__ == "__main__":
    values, weights = torch.rand(2, 40, 50, dtype=torch.float64)
    u, expected = values.cuda().requires_grad_(), values.clone().requires_grad_()
    reference(expected).backward(weights)
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # the kernel follows torch to any stream, forward and backward
        result = laplacian(u)
        (gradient,) = torch.autograd.grad(result, u, weights.cuda())
        torch.testing.assert_close(result.cpu(), reference(values))
        torch.testing.assert_close(gradient.cpu(), expected.grad)
    print("The values and the gradient match torch's.")
