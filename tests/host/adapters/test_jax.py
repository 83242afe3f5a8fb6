import jax
import numpy as np
import pytest
import torch
from support.arrays import sample

import tensorconv_ext as tc


def test_a_jax_array_outlives_a_resize():
    original = torch.full((2**23 + 16,), 7.0)
    converted = tc.to_jax(original)
    original.untyped_storage().resize_(0)
    assert (np.asarray(converted) == 7).all()


def test_to_jax_shares_where_it_can_and_copies_elsewhere():
    base = tc.tensor(sample("float32"))
    assert tc.to_jax(base).unsafe_buffer_pointer() == base.data_ptr()
    conjugate = torch.tensor([1 + 2j]).conj()
    for view in (
        base.mT,
        base[:, ::2],
        base[0, 0, 1:],
        base[0].expand(2, 3, 4),
        conjugate,
        conjugate.imag,
    ):
        result = tc.to_jax(view)
        assert isinstance(result, jax.Array) and result.tolist() == view.tolist()
    assert tc.to_jax(torch.tensor([-5])).tolist() == [-5]
    with pytest.raises(OverflowError, match="jax_enable_x64"):
        tc.to_jax(torch.tensor([2**40]))
    with pytest.raises(BufferError, match="requires grad"):
        tc.to_jax(torch.ones(1, requires_grad=True))
