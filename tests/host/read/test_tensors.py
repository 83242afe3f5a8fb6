import numpy as np
import pytest
import torch
from support.arrays import assert_same

import tensorconv_ext as tc


class Subclass(torch.Tensor):
    pass


@pytest.mark.parametrize(
    "original",
    [
        torch.ones(2, 3).T,
        torch.ones(2).as_subclass(Subclass),
        torch.nn.Parameter(torch.ones(2)),
        torch.eye(2).to_sparse(),
        torch.ones(2, device="meta"),
        torch.tensor([1j]).conj(),
    ],
    ids=["view", "subclass", "parameter", "sparse", "meta", "conjugate"],
)
def test_a_tensor_that_fits_is_returned_as_it_is(original):
    assert tc.as_tensor(original) is tc.asarray(original) is original
    assert tc.as_tensor(original, original.dtype, original.device, copy=False) is original
    assert tc.explain(original).action == "alias"


@pytest.mark.parametrize("options", [{"dtype": torch.float64}, {"copy": True}])
def test_as_tensor_keeps_the_history_through_a_copy(options):
    leaf = torch.ones(2, requires_grad=True)
    (tc.as_tensor(leaf, **options) * 3).sum().backward()
    assert leaf.grad.tolist() == [3, 3]


def test_tensor_gives_a_fresh_leaf():
    original = torch.ones(2, requires_grad=True) * 2
    for requires_grad in (False, True):
        result = tc.tensor(original, requires_grad=requires_grad)
        assert result.is_leaf and result.requires_grad == requires_grad
        assert result.tolist() == [2, 2] and result.data_ptr() != original.data_ptr()


def test_a_tensors_copy_keeps_its_memory_format():
    original = torch.rand(2, 3, 4, 5).to(memory_format=torch.channels_last)
    for result in (tc.tensor(original), tc.as_tensor(original, copy=True)):
        assert_same(result, original)
        assert result.stride() == original.stride()


@pytest.mark.parametrize("before", [False, True])
@pytest.mark.parametrize("asked", [None, False, True])
def test_asarray_never_changes_the_callers_tensor(before, asked):
    original = torch.ones(2, requires_grad=before)
    result = tc.asarray(original, requires_grad=asked)
    assert original.requires_grad == before and result.data_ptr() == original.data_ptr()
    assert result.requires_grad == (before if asked is None else asked)


@pytest.mark.parametrize("options", [{"dtype": torch.int8}, {"device": "meta"}])
def test_copy_false_refuses_a_cast_or_a_move(options):
    for data in (torch.ones(1), np.ones(1)):
        with pytest.raises(ValueError, match="copy=False.*(not torch.int8|not on meta)"):
            tc.as_tensor(data, copy=False, **options)


def test_a_typed_storage_keeps_its_dtype_and_an_untyped_one_is_bytes():
    original = torch.arange(4.0)
    typed, untyped = original.storage(), original.untyped_storage()
    for shared in (tc.as_tensor(typed), tc.as_tensor(untyped, torch.float32)):
        assert_same(shared, original)
        assert shared.data_ptr() == original.data_ptr()
    assert_same(tc.as_tensor(typed, torch.int8), original.to(torch.int8))
    assert_same(tc.as_tensor(untyped), original.view(torch.uint8))
    assert tc.tensor(typed).data_ptr() != original.data_ptr()
    assert tc.explain(typed).protocol == "storage"
    with pytest.raises(ValueError, match="no whole number"):
        tc.as_tensor(torch.UntypedStorage(3), torch.float32)
