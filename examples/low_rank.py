"""Riemannian optimisation, with geoopt, of a matrix that is held as U, d and V."""

from __future__ import annotations

import geoopt
import torch

import tensorconv_ext as tc


class LowRank:
    def __init__(self, rows: int, columns: int, rank: int) -> None:
        stiefel = geoopt.Stiefel()
        self.u = geoopt.ManifoldParameter(stiefel.random(rows, rank), manifold=stiefel)
        self.d = geoopt.ManifoldParameter(torch.ones(rank))
        self.v = geoopt.ManifoldParameter(stiefel.random(columns, rank), manifold=stiefel)


tc.register_tensor_conversion_function(LowRank, lambda m: (m.u * m.d) @ m.v.T)
tc.register_tensor_shape_conversion_function(LowRank, lambda m: (len(m.u), len(m.v)))

torch.manual_seed(0)
target = torch.randn(12, 2) @ torch.randn(2, 9) / 3
matrix = LowRank(*target.shape, rank=2)
optimizer = geoopt.optim.RiemannianAdam([matrix.u, matrix.d, matrix.v], lr=0.05)
for _ in range(600):
    optimizer.zero_grad()
    loss = torch.linalg.norm(target - matrix) ** 2
    loss.backward()
    optimizer.step()

found, wanted = torch.svd(matrix).S[:2].detach(), torch.svd(target).S[:2]
print(f"squared error {loss:.1e}; singular values {found.tolist()}, wanted {wanted.tolist()}")
assert torch.allclose(found, wanted, rtol=0.02)
assert torch.allclose(matrix.u.T @ matrix.u, torch.eye(2), atol=1e-3)
