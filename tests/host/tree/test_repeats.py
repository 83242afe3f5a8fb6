"""A few containers that hold each other many times over stand for more than any walk can visit."""

import collections
import dataclasses
import signal

import numpy as np
import pytest
import torch

import tensorconv_ext as tc

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(repr=False, eq=False)
class Node:
    left: object
    right: object


def in_object_array(left, right):
    array = np.empty(3, object)
    array[0], array[1] = left, right
    return array


JOINS = {
    "list": lambda a, b: [a, b],
    "tuple": lambda a, b: (a, b),
    "dict": lambda a, b: {"a": a, "b": b},
    "dataclass": Node,
    "named tuple": Pair,
    "OrderedDict": lambda a, b: collections.OrderedDict(a=a, b=b),
    "deque": lambda a, b: collections.deque([a, b]),
    "list in a dataclass": lambda a, b: Node([a, b], None),
}
LEAVES = {"numbers": lambda: 1, "arrays": lambda: np.ones(1), "text": lambda: "a"}
WALKS = {
    "tree": tc.tree.as_tensor,
    "collate": lambda x: tc.collate([x, x]),
    "collate with pad": lambda x: tc.collate([{"x": x}], pad=0),
}


def crossed(join, leaf, levels=40):
    a, b = leaf(), leaf()
    for _ in range(levels):
        a, b = join(a, b), join(b, a)
    return a


def raised_by(walk, data):
    """The report of a failed test would print `data`, and so never end."""
    try:
        walk(data)
    except BaseException as error:
        return type(error)
    return None


@pytest.mark.parametrize("walk", WALKS)
@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("leaf", LEAVES)
def test_they_are_refused(walk, join, leaf):
    raised = raised_by(WALKS[walk], crossed(JOINS[join], LEAVES[leaf]))
    assert raised is MemoryError


def test_they_are_refused_on_the_other_routes_too():
    numbers, arrays = (crossed(JOINS["list"], LEAVES[leaf]) for leaf in ("numbers", "arrays"))
    raised = [
        raised_by(tc.tree.to_numpy, arrays),
        raised_by(tc.tree.as_tensor, crossed(JOINS["list"], list)),
        raised_by(tc.tree.as_tensor, crossed(in_object_array, LEAVES["arrays"])),
        raised_by(tc.tree.as_tensor, [[None] * 5000, crossed(Node, list)]),
        raised_by(tc.pad, [numbers]),
        raised_by(tc.pad, iter([numbers])),
        raised_by(tc.as_tensor, [iter([numbers])]),
    ]
    assert raised == [MemoryError] * 7


def test_a_result_that_takes_no_memory_is_made_at_once():
    empty, numbers = crossed(JOINS["list"], list), crossed(JOINS["list"], LEAVES["numbers"])
    shapes = [
        tc.as_tensor(empty).shape[:-1],
        tc.collate([empty], pad=0).shape[1:-1],
        tc.shape_of(numbers),
        tc.as_tensor(numbers, device="meta").shape,
    ]
    assert shapes == [(2,) * 40] * 4
    assert tc.tree.to_numpy([numbers, "a"])[1] == "a"


@pytest.mark.parametrize("walk", WALKS)
def test_repeats_that_fit_are_converted(walk):
    result = WALKS[walk](crossed(Node, LEAVES["arrays"], 12))
    node = result["x"] if type(result) is dict else result
    for _ in range(12):
        node = node.right
    assert type(node) is torch.Tensor


ROW = [0] * 100_000
LONG_WALKS = {
    "leaves": lambda: tc.tree.as_tensor((ROW,) * 10**6, device="meta"),
    "rows": lambda: tc.pad([[ROW]] * 10**6, device="meta"),
    "lists": lambda: tc.collate([[ROW, [None]]] * 10**6, pad=0),
}


@pytest.mark.parametrize("walk", LONG_WALKS)
def test_ctrl_c_ends_a_long_walk(walk):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.1)
    try:
        raised = raised_by(lambda run: run(), LONG_WALKS[walk])
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert raised is KeyboardInterrupt
