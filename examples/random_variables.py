"""A Pyro model in which random variables are values: its arithmetic has no sample calls."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

import pyro
import torch
from pyro.distributions import Distribution, Normal
from pyro.infer import SVI, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import tensorconv_ext as tc

# A variable has one value in each run of the model, however often it is used.
drawn: ContextVar[dict[str, torch.Tensor]] = ContextVar("drawn")


class RandomVariable(tc.TensorLike):
    def __init__(self, name: str, prior: Distribution) -> None:
        self.site, self.prior = name, prior


def value_in_this_run(variable: RandomVariable) -> torch.Tensor:
    values = drawn.get()
    if variable.site not in values:
        values[variable.site] = pyro.sample(variable.site, variable.prior)
    return values[variable.site]


def as_model(body: Callable[..., None]) -> Callable[..., None]:
    def run(*data: torch.Tensor) -> None:
        token = drawn.set({})
        try:
            body(*data)
        finally:
            drawn.reset(token)

    return run


tc.register_tensor_conversion_function(RandomVariable, value_in_this_run)
tc.register_tensor_shape_conversion_function(RandomVariable, lambda v: v.prior.shape())

slope = RandomVariable("slope", Normal(0.0, 5.0))
intercept = RandomVariable("intercept", Normal(0.0, 5.0))
log_noise = RandomVariable("log_noise", Normal(-1.0, 1.0))


@as_model
def model(x: torch.Tensor, y: torch.Tensor) -> None:
    line = Normal(slope * x + intercept, torch.exp(log_noise))
    pyro.sample("y", line.to_event(1), obs=y)


pyro.set_rng_seed(0)
x = torch.linspace(-1, 1, 100)
y = 2 * x - 1 + 0.1 * torch.randn(100)
guide = AutoNormal(model)
inference = SVI(model, guide, pyro.optim.Adam({"lr": 0.03}), Trace_ELBO())
for _ in range(600):
    inference.step(x, y)

posterior = {name: round(value.item(), 2) for name, value in guide.median().items()}
print(posterior)
assert abs(posterior["slope"] - 2) < 0.15 and abs(posterior["intercept"] + 1) < 0.15
