import numpy as np
import pytest
import torch
from support.arrays import assert_same

import tensorconv_ext as tc

LIKE = torch.arange(4.0, dtype=torch.float64)
SPARSE = torch.eye(2).to_sparse()
INDICES, VALUES = torch.tensor([[0, 1], [1, 1]]), torch.ones(2)


@pytest.mark.parametrize(
    "sizes", [(), (0,), (2, 3), (np.int64(2),), (torch.Size([2, 1]),), (torch.Size(),)]
)
def test_sizes_make_an_uninitialised_tensor(sizes):
    for ours, theirs in (
        (tc.legacy.new(LIKE, *sizes), LIKE.new(*sizes)),
        (tc.legacy.Tensor(*sizes), torch.Tensor(*sizes)),
    ):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)


@pytest.mark.parametrize(
    "data", [[2, 3], (2, 3), [[1.5]], [], range(3), np.arange(2), np.array(1.0)], ids=str
)
def test_data_takes_the_dtype_of_the_model(data):
    assert_same(tc.legacy.new(LIKE, data), LIKE.new(data))
    assert_same(tc.legacy.Tensor(data), torch.Tensor(data))


def test_tensors_storages_and_fitting_ndarrays_are_aliased():
    for data in (LIKE, LIKE.storage(), LIKE.untyped_storage(), LIKE.numpy()):
        result = tc.legacy.new(LIKE, data)
        assert_same(result, LIKE)
        assert result is not LIKE and result.data_ptr() == LIKE.data_ptr()
    assert tc.legacy.Tensor(LIKE).data_ptr() == LIKE.data_ptr()
    assert tc.legacy.Tensor(torch.ones(1, requires_grad=True)).grad_fn is not None


def test_keywords_and_the_default_device():
    assert tc.legacy.new(LIKE, size=(2, 3), device="cpu").shape == (2, 3)
    assert tc.legacy.Tensor(data=[1]).tolist() == [1]
    assert tc.legacy.new(LIKE.to("meta"), [1, 2]).is_meta
    with torch.device("meta"):
        assert tc.legacy.Tensor([1]).device == torch.Tensor([1]).device


@pytest.mark.parametrize(
    "arguments",
    [(), (2, 3), (torch.Size([2, 3]),), (INDICES, VALUES), (INDICES, VALUES.double(), (3, 3))],
)
def test_the_sparse_forms_match_torch(arguments):
    assert_same(tc.legacy.new(SPARSE, *arguments), SPARSE.new(*arguments))


@pytest.mark.parametrize(
    ("like", "arguments", "options", "error"),
    [
        (LIKE, (VALUES,), {}, TypeError),
        (LIKE, (LIKE.to("meta"),), {}, TypeError),
        (LIKE, (LIKE,), {"device": "cpu"}, TypeError),
        (VALUES, (LIKE.storage(),), {}, TypeError),
        (LIKE, (2,), {"device": "meta"}, ValueError),
        (LIKE, (-1,), {}, ValueError),
        (LIKE, (2.5,), {}, TypeError),
        (LIKE, (True,), {}, TypeError),
        (LIKE, ([1], [2]), {}, TypeError),
        (SPARSE, ([2, 3],), {}, TypeError),
        (SPARSE, (INDICES.int(), VALUES), {}, TypeError),
        (SPARSE.to_sparse_csr(), (), {}, TypeError),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_torch_refuses_is_refused(like, arguments, options, error):
    with pytest.raises((TypeError, RuntimeError)):
        like.new(*arguments, **options)
    with pytest.raises(error):
        tc.legacy.new(like, *arguments, **options)
