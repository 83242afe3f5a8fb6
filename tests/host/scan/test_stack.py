import numpy as np
import pytest
import torch
from support.arrays import Tagged, assert_same, sample

import tensorconv_ext as tc

BLOCK = sample("float32", (3, 2, 4))
ITEMS = {
    "ndarrays": lambda: list(BLOCK),
    "tensors": lambda: list(torch.from_numpy(BLOCK)),
    "lists": BLOCK.tolist,
    "mixed": lambda: (
        BLOCK[0].astype(">i2"),
        [BLOCK[1, 0], BLOCK[1, 1].tolist()],
        memoryview(BLOCK[2]),
    ),
    "generator": lambda: (row for row in BLOCK),
    "one ndarray": lambda: BLOCK,
    "one tensor": lambda: torch.from_numpy(BLOCK),
}


@pytest.mark.parametrize("items", ITEMS)
@pytest.mark.parametrize("dim", [0, 1, 2, -1, -3])
@pytest.mark.parametrize("dtype", [None, torch.int16])
def test_any_items_stack_as_in_torch(items, dim, dtype):
    result = tc.stack(ITEMS[items](), dim, dtype=dtype)
    assert_same(result, torch.stack(list(torch.from_numpy(BLOCK)), dim).to(dtype))
    assert result.is_contiguous()


def test_a_tensor_is_stacked_already():
    stacked = torch.ones(2, 3)
    assert tc.stack(stacked) is tc.stack(stacked, -2) is stacked
    assert tc.stack([stacked]).data_ptr() != stacked.data_ptr()


@pytest.mark.parametrize("dim", [0, 1])
def test_gradients_flow_through_a_stack(dim):
    leaf = torch.ones(2, requires_grad=True)
    for other in ([3, 4], torch.tensor([3, 4])):
        result = tc.stack([leaf * 2, other], dim)
        assert_same(result, torch.stack([leaf * 2, torch.tensor([3.0, 4])], dim))
        assert torch.autograd.grad(result.sum(), leaf)[0].tolist() == [2, 2]


def test_empty_items_keep_their_shape():
    assert tc.stack([np.ones((0, 3))] * 2, 1).shape == (0, 2, 3)


@pytest.mark.parametrize(
    ("items", "dim", "error", "message"),
    [
        ([np.ones(2), np.ones(3)], 1, ValueError, r"data\[1\] has shape \(3,\)"),
        ([np.ones(2)], 2, IndexError, "dim is 2"),
        (torch.ones(2), -2, IndexError, "dim is -2"),
        ([torch.eye(2).to_sparse()], 0, TypeError, "sparse"),
        (3, 0, TypeError, "not int"),
    ],
)
def test_stack_refuses(items, dim, error, message):
    with pytest.raises(error, match=message):
        tc.stack(items, dim)


@pytest.mark.parametrize("dtype", [None, torch.float64])
def test_a_subclass_comes_out_as_from_torch(dtype):
    tagged = torch.ones(2).as_subclass(Tagged)
    for items in ([tagged, tagged], [np.ones(2, "f"), tagged]):
        result = tc.stack(items, 1, dtype=dtype)
        assert (type(result), result.dtype) == (Tagged, dtype or torch.float32)
        assert result.tolist() == [[1, 1]] * 2
    assert type(tc.stack([torch.nn.Parameter(torch.ones(1))] * 2)) is torch.Tensor
    with pytest.raises(ValueError, match="ragged"):
        tc.stack([tagged, tagged[:1]])
