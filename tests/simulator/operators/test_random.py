"""Random operators follow the state of the CUDA generator."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

COUNT = 10_000
# Each with its mean.
DRAWS = {
    "rand": (lambda: torch.rand(COUNT, device="cuda"), 0.5),
    "half": (lambda: torch.rand(COUNT, device="cuda", dtype=torch.float16), 0.5),
    "randn": (lambda: torch.randn(COUNT, device="cuda"), 0),
    "randint": (lambda: torch.randint(3, (COUNT,), device="cuda"), 1),
    "randperm": (lambda: torch.randperm(COUNT, device="cuda") / COUNT, 0.5),
    "dropout": (lambda: F.dropout(torch.ones(COUNT, device="cuda"), 0.25), 1),
    "multinomial": (lambda: torch.ones(3, device="cuda").multinomial(COUNT, True), 1),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_repeats_the_values_and_each_call_has_new_ones(name):
    draw, mean = DRAWS[name]
    torch.manual_seed(1)
    host_state = torch.get_rng_state()
    first, second = draw(), draw()
    torch.cuda.manual_seed(1)
    assert torch.equal(draw(), first)
    assert not torch.equal(first, second)
    assert first.double().mean().item() == pytest.approx(mean, abs=0.04)
    assert torch.equal(torch.get_rng_state(), host_state)


@pytest.mark.parametrize("name", ["rand", "dropout"])
def test_replays_draw_what_eager_calls_would(name):
    draw, _ = DRAWS[name]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        values = draw()
    torch.manual_seed(2)
    expected = [draw(), draw()]
    torch.manual_seed(2)
    for eager in expected:
        graph.replay()
        assert torch.equal(values, eager)


def test_a_generator_of_one_s_own_leaves_the_default_one_alone():
    state = torch.cuda.get_rng_state()
    draws = [
        torch.rand(8, device="cuda", generator=torch.Generator("cuda").manual_seed(seed)).tolist()
        for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]
    assert torch.equal(torch.cuda.get_rng_state(), state)


def test_an_operator_that_reads_back_before_it_draws_moves_the_generator_on():
    ones = torch.ones(8, device="cuda")
    assert not torch.equal(torch.normal(ones, ones), torch.normal(ones, ones))


def test_dropout_s_gradient_uses_its_mask():
    x = torch.ones(100, device="cuda", requires_grad=True)
    dropped = F.dropout(x)
    dropped.sum().backward()
    assert torch.equal(x.grad, dropped)
