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


@pytest.mark.parametrize("value", [1e300, -3.5e38, 1e300 + 0j, 1e300j, complex(np.inf, 1e300)])
def test_a_float_that_narrowing_would_make_infinite_is_refused(value):
    t = torch.from_numpy(np.array([np.nan, np.inf, value]))
    for view in (t, t[2], t.conj()):
        with pytest.raises(OverflowError, match="jax_enable_x64"):
            tc.to_jax(view)
    with jax.enable_x64():
        assert tc.to_jax(t).tolist()[2] == value


@pytest.mark.parametrize("dtype", [np.complex128, np.float64])
def test_other_floats_are_rounded(dtype):
    values = np.array([np.nan, -np.inf, 0.1, 3.4028235e38, 1e-300], dtype)
    result = tc.to_jax(torch.from_numpy(values))
    np.testing.assert_array_equal(result, values.astype(result.dtype))
    assert tc.to_jax(torch.from_numpy(values[:0])).shape == (0,)
