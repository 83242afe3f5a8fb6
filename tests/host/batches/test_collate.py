import collections
import types

import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.images import noise
from support.processes import run_python
from torch.utils.data import default_collate

import tensorconv_ext as tc

Pair = collections.namedtuple("Pair", "left right")
SAMPLES = {
    "number": lambda n: n,
    "float": lambda n: n + 0.1,
    "bool": lambda n: n > 1,
    "numpy scalars": lambda n: (np.float32(n), np.float64(n), np.uint8(n)),
    "arrays": lambda n: [np.full((2, 3), n, np.int16), torch.full((1,), n / 2), np.zeros(0)],
    "text": lambda n: {"name": str(n), "raw": b"x", "pair": ("a", n)},
    "nested": lambda n: {"a": Pair(n, {"b": [n, 1.0]}), "c": collections.OrderedDict(d=n)},
    "other containers": lambda n: (
        types.MappingProxyType({"a": n}),
        range(n, n + 2),
        collections.deque([n]),
    ),
    "gradients": lambda n: torch.ones(2, requires_grad=True) * n,
}


def assert_same_tree(ours, theirs):
    assert type(ours) is type(theirs)
    if isinstance(ours, torch.Tensor):
        assert_same(ours, theirs)
    elif isinstance(ours, str | bytes):
        assert ours == theirs
    else:
        pairs = [tree.items() if hasattr(tree, "items") else tree for tree in (ours, theirs)]
        for left, right in zip(*pairs, strict=True):
            assert_same_tree(left, right)


@pytest.mark.parametrize("kind", SAMPLES)
def test_it_matches_default_collate(kind):
    batch = [SAMPLES[kind](n) for n in range(4)]
    assert_same_tree(tc.collate(batch), default_collate(batch))


def test_it_takes_what_default_collate_refuses():
    batch = [{"image": noise("RGB"), "flipped": np.arange(3)[::-1]}] * 2
    result = tc.collate(batch)
    assert result["image"].shape == (2, 23, 37, 3) and result["flipped"].tolist() == [[2, 1, 0]] * 2


@pytest.mark.parametrize(
    ("batch", "error", "message"),
    [
        ([], ValueError, "at least one"),
        ([{"a": [1]}, {"a": [1, 2]}], ValueError, r"sample\['a'\] has the lengths \[1, 2\]"),
        ([np.ones(1), np.ones(2)], ValueError, r"data\[1\] has shape \(2,\)"),
        ([{"a": None}], TypeError, "NoneType"),
    ],
)
def test_a_bad_batch_is_named(batch, error, message):
    with pytest.raises(error, match=message):
        tc.collate(batch)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_writes_straight_into_shared_memory(method):
    code = f"""
        from support.loading import collate_and_report
        data = [{{"x": np.full(3, n, ">f4"), "n": n, "late": [1, 0.5][n % 2]}} for n in range(4)]
        loader = torch.utils.data.DataLoader(
            data, 2, num_workers=1, collate_fn=collate_and_report,
            multiprocessing_context={method!r}
        )
        print([(batch["x"][:, 0].tolist(), shared) for batch, shared in loader])
        print(collate_and_report(data)[1])
    """
    assert run_python(code).splitlines() == ["[([0.0, 1.0], True), ([2.0, 3.0], True)]", "False"]
