"""Reading one item may run code that refills or resizes another."""

import dask
import dask.array
import numpy as np
import pytest
import torch
from support.arrays import Tagged, shares
from support.refilling import RESIZES, ArrayFrame, Calling, DLPackFrame, Frame, InterfaceFrame, Reel

import tensorconv_ext as tc

SHAPE = (2, 3)
# Each gives the items along its first axis.
JOINS = {
    "as_tensor": tc.as_tensor,
    "stack": lambda items: tc.stack(items, 1).movedim(1, 0),
    "stack last": lambda items: tc.stack(items, -1).movedim(-1, 0),
    "pad": lambda items: tc.pad(items)[0],
    "pad nested": lambda items: tc.pad([[item] for item in items])[0][:, 0],
    "collate": tc.collate,
    "collate with pad": lambda items: tc.collate([{"x": item} for item in items], pad=0)["x"],
    "tree": lambda items: torch.stack(tc.tree.as_tensor(items)),
    "images": lambda items: tc.image_to_tensor(items)[:, 0],
}


def assert_filled_with(result, values):
    assert result.tolist() == [np.full(SHAPE, value).tolist() for value in values]


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("kind", [ArrayFrame, InterfaceFrame, DLPackFrame, Frame])
def test_items_may_refill_one_buffer(join, kind, register):
    if kind is Frame:
        register(Frame, lambda frame: torch.from_numpy(frame.filled()))
    buffer = np.zeros(SHAPE, np.float32)
    a, b, c = (kind(buffer, value) for value in (1, 2, 3))
    assert_filled_with(JOINS[join]([a, b, c]), [1, 2, 3])
    assert_filled_with(JOINS[join]([a, b, a]), [1, 2, 1])
    assert_filled_with(JOINS[join]([a, b, np.full(SHAPE, 0.5)]), [1, 2, 0.5])


@pytest.mark.parametrize("join", [name for name in JOINS if name not in ("tree", "pad nested")])
@pytest.mark.parametrize("wrap", [np.asarray, torch.from_numpy])
def test_a_plain_array_is_read_before_a_later_item_refills_it(join, wrap):
    buffer = np.ones(SHAPE)
    assert_filled_with(JOINS[join]([wrap(buffer), ArrayFrame(buffer, 2)]), [1, 2])


def test_a_row_is_read_before_an_item_inside_a_later_row_refills_it():
    buffer = np.ones(3)
    rows = [buffer[None], ArrayFrame(buffer[None], 2), [ArrayFrame(buffer, 3)]]
    assert tc.pad(rows)[0][:, 0, 0].tolist() == [1, 2, 3]
    numbers = [1.0]
    assert tc.pad([numbers, Calling(lambda: numbers.__setitem__(0, 5), [2])])[0][0] == 1


@pytest.mark.parametrize("join", ["as_tensor", "stack", "pad", "collate"])
@pytest.mark.parametrize("count", [3, 40])
@pytest.mark.parametrize("zeros", [np.zeros, torch.zeros])
def test_a_sequence_may_refill_one_buffer(join, count, zeros):
    assert_filled_with(JOINS[join](Reel(zeros(SHAPE), range(count))), range(count))


def test_refilled_items_beside_a_subclass_or_gradients():
    frames = [ArrayFrame(buffer, n) for buffer in [np.zeros(SHAPE, np.float32)] for n in (1, 2)]
    leaf = torch.zeros(SHAPE, requires_grad=True)
    for first in (torch.zeros(SHAPE).as_subclass(Tagged), leaf):
        for join in ("stack", "pad", "collate", "collate with pad"):
            assert_filled_with(result := JOINS[join]([first, *frames]), [0, 1, 2])
            if first is leaf:
                assert_filled_with(torch.autograd.grad(result.sum(), leaf)[0][None], [1])


@pytest.mark.parametrize("join", ["stack", "stack last", "pad", "collate with pad"])
@pytest.mark.parametrize("resize", RESIZES)
@pytest.mark.parametrize("kind", [torch.Tensor, Tagged])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_tensor_that_a_later_item_resizes_is_refused(join, resize, kind, lazy):
    first = torch.ones(SHAPE).as_subclass(kind)
    later = Calling(lambda: RESIZES[resize](first), np.ones(SHAPE))
    if lazy:
        later = dask.array.from_delayed(dask.delayed(later.__array__)(), SHAPE, float)
    with pytest.raises(ValueError, match="changed while|reaches past|ragged"):
        JOINS[join]([first, later, first])


@pytest.mark.parametrize("resize", RESIZES)
def test_the_error_names_the_tensor_that_was_resized(resize):
    items = [np.ones(4), torch.ones(4), Calling(lambda: RESIZES[resize](items[1]), np.ones(4))]
    with pytest.raises(ValueError, match=r"data\[1\] changed while it was being converted"):
        tc.stack(items, 1)


def test_a_generator_may_free_a_tensor_that_it_has_given():
    def items():
        for value in (1, 2):
            yield (given := torch.full(SHAPE, value))
            given.untyped_storage().resize_(0)

    for join in ("stack", "pad"):
        assert_filled_with(JOINS[join](items()), [1, 2])


def test_leaves_that_only_wrap_one_array_stay_shared():
    array = np.array([1, np.nan])
    leaves = tc.tree.as_tensor([Calling(int, array), Calling(int, array), Calling(int, array[1:])])
    assert shares(leaves[0], array) and shares(leaves[1], array) and shares(leaves[2], array[1:])


def test_leaves_that_refill_one_buffer_with_other_values_each_time_are_refused():
    buffer = np.zeros(2)
    counting = [Calling(lambda: np.add(buffer, 1, out=buffer), buffer) for _ in range(2)]
    with pytest.raises(ValueError, match=r"batch\[1\]: .*one buffer.*copy"):
        tc.tree.as_tensor(counting)
