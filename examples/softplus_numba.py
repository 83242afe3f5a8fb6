"""Two Numba kernels as a differentiable op: softplus and its gradient."""

from __future__ import annotations

import math
from typing import Any

import torch
from numba import cuda

import tensorconv_ext as tc


@cuda.jit
def softplus_forward(x: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        out[i] = max(x[i], 0) + math.log1p(math.exp(-abs(x[i])))


@cuda.jit
def softplus_backward(x: Any, grad: Any, out: Any) -> None:
    i = cuda.grid(1)
    if i < x.size:
        out[i] = grad[i] / (1 + math.exp(-x[i]))


forward = tc.numba.wrap(softplus_forward, writes=["out"])
backward = tc.numba.wrap(softplus_backward, writes=["out"])


class Softplus(torch.autograd.Function):
    """The kernels get contiguous arrays, also for a slice or the stride-0 gradient of a sum."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x)
        out = x.new_empty(x.shape)
        forward.forall(x.numel())(x.reshape(-1), out.view(-1))
        return out

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor) -> torch.Tensor:
        (x,) = ctx.saved_tensors
        out = x.new_empty(x.shape)
        backward.forall(x.numel())(x.reshape(-1), grad.reshape(-1), out.view(-1))
        return out


if __name__ == "__main__":
    values, weights = torch.randn(2, 512, 256)
    x = values.cuda().requires_grad_()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):  # the kernels follow torch to any stream, forward and backward
        result = Softplus.apply(x)
        (gradient,) = torch.autograd.grad(result, x, weights.cuda())
        torch.testing.assert_close(result.cpu(), torch.nn.functional.softplus(values))
        torch.testing.assert_close(gradient.cpu(), weights * values.sigmoid())
    print("The values and the gradient match torch's.")
