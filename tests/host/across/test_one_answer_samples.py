"""One answer by every route: for the same samples, as_tensor, stack, pad, collate and tree agree on
values and dtype, or all refuse, and the order of the samples changes only the order of the rows.

A failure prints its seed and its samples.
"""

import array
import collections
import random
import warnings

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
import xarray as xr
from support.refilling import Calling

import tensorconv_ext as tc

CASES_PER_SEED = 1400
DTYPES = "bool uint8 int8 int16 uint16 int32 int64 uint64 float16 float32 float64 complex64".split()
TARGETS = [torch.bool, torch.uint8, torch.int64, torch.float16, torch.float32, torch.float64]
EDGES = [-1, 200, 70000, 2**24 + 1, 2**53 + 1, 2**63, 0.1, -2.5, 1e30, np.inf, np.nan, 1j]


def values_of(chance, dtype, shape):
    """Mostly small numbers, and some of those at the edge of what `dtype` holds."""
    kind = np.dtype(dtype).kind
    if kind in "iu":
        limits = np.iinfo(dtype)
        edges = [x for x in EDGES if isinstance(x, int) and limits.min <= x <= limits.max]
    else:
        edges = [x for x in EDGES if kind == "c" or not isinstance(x, complex)]
    pool = [0, 1, 2, 3] * 3 + (edges if chance.random() < 0.5 else [])
    with np.errstate(over="ignore"):
        return np.array(chance.choices(pool, k=int(np.prod(shape))), dtype).reshape(shape)


def nested(values, leaf, row=list):
    return row(nested(each, leaf, row) for each in values) if values.ndim else leaf(values[()])


def mixed_numbers(values):
    """Whole floats become ints, as after a trip through JSON."""
    is_float = values.dtype.kind == "f"
    return nested(values, lambda x: int(x) if is_float and float(x).is_integer() else x.item())


def with_gradient(values):
    return torch.tensor(values, requires_grad=values.dtype.kind == "f")


ANY_SHAPE = {
    "ndarray": np.array,
    "swapped": lambda values: values.astype(values.dtype.newbyteorder()),
    "reversed": lambda values: np.flip(np.flip(values).copy()),
    "tensor": torch.tensor,
    "gradient": with_gradient,
    "__array__": lambda values: Calling(int, values),
    "xarray": xr.DataArray,
    "jax": jax.device_put,
    "objects": lambda values: values.astype(object),
}
PYTHON_DATA = {
    "list": lambda values: values.tolist(),
    "mixed numbers": mixed_numbers,
    "numpy scalars": lambda values: nested(values, lambda x: x),
    "tensor scalars": lambda values: nested(values, lambda x: with_gradient(np.array(x))),
    "list of arrays": lambda values: list(values) if values.ndim else values[()],
}
ONE_AXIS = {
    "tuple": lambda values: tuple(values.tolist()),
    "deque": lambda values: collections.deque(values.tolist()),
    "array.array": lambda values: array.array(values.dtype.char, values.tolist()),
    "arrow": pa.array,
    "pandas": pd.Series,
    "polars": pl.Series,
}


def sample_of(chance, holders, dtype, shape):
    values = values_of(chance, dtype, shape)
    name = chance.choice(holders)
    if name in ONE_AXIS and (len(shape) != 1 or dtype in ("bool", "float16", "complex64")):
        name = "list"
    # Python data without items cannot tell its later axes.
    if name not in ANY_SHAPE and 0 in shape[:-1]:
        name = "ndarray"
    with warnings.catch_warnings(), np.errstate(over="ignore"):
        warnings.simplefilter("ignore")
        return (ANY_SHAPE | PYTHON_DATA | ONE_AXIS)[name](values)


def samples_of(chance, ragged):
    everything = [*ANY_SHAPE, *PYTHON_DATA, *PYTHON_DATA, *ONE_AXIS]
    holders = chance.sample(everything, chance.choice([1, 2, 4]))
    dtypes = chance.sample(DTYPES, chance.choice([1, 2, 3]))
    shape = [chance.choice([0, 1, 1, 2, 2, 2, 3, 3]) for _ in range(chance.randint(ragged, 2))]
    return [
        sample_of(
            chance,
            holders,
            chance.choice(dtypes),
            (chance.randint(1, 3), *shape[1:]) if ragged else tuple(shape),
        )
        for _ in range(chance.randint(1, 4))
    ], len(shape)


def answer(route, *arguments):
    """What there is to compare of its result, or None if it refuses."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "[Cc]asting complex")
            result = route(*arguments)
    except (TypeError, ValueError, OverflowError):
        return None
    if not isinstance(result, torch.Tensor):
        return repr(result)
    return result.dtype, tuple(result.shape), result.requires_grad, repr(result.tolist())


def in_order(route, order):
    """The route for the samples in another order, with its rows put back."""

    def reordered(samples):
        result = route([samples[index] for index in order])
        rows = [order.index(row) for row in range(len(order))]
        return torch.stack([result[row] for row in rows]) if torch.is_tensor(result) else result

    return reordered


def assert_one_answer(chance, routes, samples, seed):
    order = chance.sample(range(len(samples)), len(samples))
    answers = {name: answer(route, samples) for name, route in routes.items()}
    for name, route in routes.items():
        answers[f"{name} in the order {order}"] = answer(in_order(route, order), samples)
    by_answer = collections.defaultdict(list)
    for name, found in answers.items():
        by_answer[found].append(name)
    assert len(by_answer) == 1, f"seed {seed}, {samples!r}: {dict(by_answer)}"
    return next(iter(by_answer))


def in_field(**options):
    return lambda samples: tc.collate([{"x": sample} for sample in samples], **options)["x"]


def is_plain_sequence(sample):
    return isinstance(sample, tuple | collections.deque)


def routes_for(samples, ndim, dtype):
    routes = {
        "as_tensor": lambda items: tc.as_tensor(items, dtype),
        "iterator": lambda items: tc.as_tensor(iter(items), dtype),
        "nested iterator": lambda items: tc.as_tensor([iter(items)], dtype)[0],
        "stack": lambda items: tc.stack(items, dtype=dtype),
        "stack last": lambda items: tc.stack(items, -1, dtype=dtype).movedim(-1, 0),
    }
    if ndim:
        routes["pad"] = lambda items: tc.pad(items, dtype=dtype)[0]
        routes["pad of an iterator"] = lambda items: tc.pad(iter(items), dtype=dtype)[0]
    # collate() takes no dtype, keeps all digits of single floats, and opens sequences.
    if dtype is None and not any(type(sample) is float for sample in samples):
        if not all(map(is_plain_sequence, samples)):
            routes["collate with pad"] = in_field(pad=0)
        if not all(is_plain_sequence(sample) or type(sample) is list for sample in samples):
            routes["collate"] = in_field()
    return routes


@pytest.mark.parametrize("seed", range(8))
def test_samples_of_one_shape(seed):
    chance, accepted = random.Random(seed), 0
    for _ in range(CASES_PER_SEED):
        samples, ndim = samples_of(chance, ragged=False)
        dtype = chance.choice(TARGETS) if chance.random() < 0.3 else None
        found = assert_one_answer(chance, routes_for(samples, ndim, dtype), samples, (seed, dtype))
        accepted += found is not None
    assert CASES_PER_SEED * 0.7 < accepted < CASES_PER_SEED


def padded_by_hand(samples):
    """Each row as as_tensor() gives it, in the dtype that pad() has chosen."""
    dtype = tc.pad(samples)[0].dtype
    rows = [tc.as_tensor([sample], dtype)[0] for sample in samples]
    longest = max(map(len, rows))
    gaps = [torch.zeros(longest - len(row), *row.shape[1:], dtype=dtype) for row in rows]
    return torch.stack([torch.cat(pair) for pair in zip(rows, gaps, strict=True)])


@pytest.mark.parametrize("seed", range(4))
def test_rows_of_different_lengths(seed):
    chance, accepted = random.Random(seed), 0
    for _ in range(CASES_PER_SEED):
        samples, _ = samples_of(chance, ragged=True)
        routes = {
            "by hand": padded_by_hand,
            "pad": lambda items: tc.pad(items)[0],
            "pad of an iterator": lambda items: tc.pad(iter(items))[0],
        }
        if not all(map(is_plain_sequence, samples)):
            routes["collate with pad"] = in_field(pad=0)
        accepted += assert_one_answer(chance, routes, samples, seed) is not None
    assert CASES_PER_SEED * 0.7 < accepted < CASES_PER_SEED


def is_leaf(sample):
    """A tree opens tuples, and lists of arrays. It leaves empty lists and object arrays alone."""
    if isinstance(sample, np.ndarray) and sample.dtype == object:
        return sample.size > 0
    while type(sample) is list and sample:
        sample = sample[0]
        if isinstance(sample, np.ndarray | torch.Tensor):
            return False
    return not is_plain_sequence(sample) and type(sample) is not list


@pytest.mark.parametrize("seed", range(2))
def test_a_leaf_of_a_tree(seed):
    chance = random.Random(seed)
    for _ in range(CASES_PER_SEED):
        for leaf in filter(is_leaf, samples_of(chance, ragged=False)[0]):
            in_tree = answer(lambda x: tc.tree.as_tensor({"a": [x, "text"]})["a"][0], leaf)
            assert in_tree == answer(tc.as_tensor, leaf), f"seed {seed}, {leaf!r}"


@pytest.mark.parametrize(
    ("samples", "refused"),
    [
        ([[0.5], pl.Series([2**24 + 1])], True),
        ([[0.5], np.ones(1, int), pa.array([2**24 + 1])], True),
        ([[0.5], pd.Series([2**24 + 1]), np.ones(1)], False),
        ([2, np.float16(1), np.array(70000)], False),
        ([[2**70], [1], [0.5]], False),
        ([[1, 0.5], np.ones(2, np.uint64)], False),
        ([[[0.1]], np.ones((1, 1))], False),
        ([[70000], [np.float16(1)], [0.5]], False),
    ],
)
def test_a_later_sample_can_widen_the_dtype_enough(samples, refused):
    routes = routes_for(samples, np.ndim(samples[0]), None)
    for seed in range(10):
        assert (assert_one_answer(random.Random(seed), routes, samples, seed) is None) == refused
