"""cupy.random is seeded, and has the right distributions."""

import cupy
import numpy as np
import pytest
from scipy import stats

COUNT = 4001


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda state, dtype: state.rand(COUNT, dtype=dtype), stats.uniform()),
        (lambda state, dtype: state.normal(2, 3, COUNT, dtype), stats.norm(2, 3)),
        (lambda state, dtype: state.lognormal(0, 0.5, COUNT, dtype), stats.lognorm(0.5)),
    ],
)
def test_values_follow_their_distribution(draw, expected, dtype):
    values = draw(cupy.random.RandomState(0), dtype).get()
    assert values.dtype == dtype
    assert stats.kstest(values, expected.cdf).pvalue > 0.001


def test_integers_are_even_over_their_range():
    values = cupy.random.RandomState(0).randint(0, 10, COUNT).get()
    assert stats.chisquare(np.bincount(values, minlength=10)).pvalue > 0.001


def test_a_seed_repeats_the_values_and_each_call_has_new_ones():
    state = cupy.random.RandomState(1)
    first, second = state.rand(8).tolist(), state.rand(8).tolist()
    state.seed(1)
    assert state.rand(8).tolist() == first
    assert not set(first) & set(second)
    assert cupy.random.RandomState(2).rand(8).tolist() != first
