"""Reading one item may run code that refills or resizes another."""

import cupy
import numpy as np
import pytest
import torch
from support.refilling import RESIZES, ArrayFrame, Calling, DeviceFrame, DLPackFrame, Frame, Reel

import tensorconv_ext as tc

# Each gives the items along its first axis.
JOINS = {
    "as_tensor": lambda items: tc.as_tensor(items, device="cuda"),
    "stack": lambda items: tc.stack(items, 1, device="cuda").T,
    "stack to the host": lambda items: tc.stack(items, device="cpu"),
    "pad": lambda items: tc.pad(items, device="cuda")[0],
    "tree": lambda items: torch.stack(tc.tree.as_tensor(items, device="cuda")),
    "tree to the host": lambda items: torch.stack(tc.tree.as_tensor(items, device="cpu")),
}


@pytest.mark.parametrize("join", JOINS)
@pytest.mark.parametrize("kind", [ArrayFrame, DeviceFrame, DLPackFrame, Frame])
@pytest.mark.parametrize("count", [2, 9])
def test_items_may_refill_one_buffer(join, kind, count, register):
    if kind is Frame:
        register(Frame, lambda frame: frame.filled())
    buffer = {ArrayFrame: np.zeros(4), Frame: torch.zeros(4).cuda()}.get(kind, cupy.zeros(4))
    result = JOINS[join]([kind(buffer, value) for value in range(count)])
    assert result.tolist() == [[value] * 4 for value in range(count)]


@pytest.mark.parametrize("join", ["as_tensor", "stack", "pad"])
def test_a_sequence_may_refill_one_buffer(join):
    for buffer in (cupy.zeros(4), torch.zeros(4, device="cuda")):
        assert JOINS[join](Reel(buffer, [1, 2])).tolist() == [[1] * 4, [2] * 4]


@pytest.mark.parametrize("join", ["as_tensor", "stack", "stack to the host", "pad"])
@pytest.mark.parametrize("resize", RESIZES)
def test_a_tensor_that_a_later_item_resizes_is_refused(join, resize):
    first = torch.ones(4, dtype=torch.float64, device="cuda")
    with pytest.raises(ValueError, match=r"\[0\] changed while"):
        JOINS[join]([first, Calling(lambda: RESIZES[resize](first), np.ones(4))])
