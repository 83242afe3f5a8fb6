"""NumPy and DLPack's consumers get a TensorLike's tensor."""

import numpy as np
import pytest
import torch
from support.registering import Box, unbox, unbox_for_writing

import tensorconv_ext as tc


class Value(Box, tc.TensorLike):
    pass


def copied_unless_written(box, as_ref=False):
    return box.value if as_ref else box.value.clone()


@pytest.mark.parametrize("function", [unbox_for_writing, copied_unless_written])
@pytest.mark.parametrize("take", [np.asarray, np.from_dlpack, torch.from_dlpack, tc.from_dlpack])
def test_a_consumer_shares_the_objects_own_tensor(register, function, take):
    register(Value, function)
    value = Value(torch.ones(2, 2))
    assert torch.as_tensor(take(value)).data_ptr() == value.value.data_ptr()


def test_a_write_through_numpy_reaches_the_object(register):
    register(Value, copied_unless_written)
    value = Value(torch.ones(2))
    np.asarray(value)[0] = 0
    np.array(value)[1] = 7
    np.asarray(value, np.float64)[1] = 7
    assert value.value.tolist() == [0, 1]


def test_an_object_without_as_ref_is_read(register):
    register(Value, unbox)
    value = Value(torch.tensor(3))
    assert np.asarray(value) == torch.from_dlpack(value).item() == 3


def test_a_negative_bit_is_not_dropped(register):
    register(Value, unbox)
    with pytest.raises(BufferError, match="resolve_neg"):
        torch.from_dlpack(Value(torch.tensor([2j]).conj().imag))


def test_a_gradient_is_not_dropped(register):
    register(Value, unbox_for_writing)
    value = Value(torch.ones(2, requires_grad=True))
    for take in (np.asarray, torch.from_dlpack):
        with pytest.raises((RuntimeError, BufferError), match="grad"):
            take(value)


def test_an_object_that_its_function_declines_is_read_by_its_own_protocol(register):
    class Declined(Box, tc.TensorLike):
        __array_interface__ = property(lambda self: self.value.__array_interface__)

    value = Declined(np.ones(2))
    assert not hasattr(value, "__array__") and not hasattr(value, "__dlpack__")
    register(Declined, lambda _: NotImplemented)
    assert tc.as_tensor(value).data_ptr() == value.value.ctypes.data
    register(Value, lambda _: NotImplemented)
    with pytest.raises(TypeError):
        np.asarray(Value(None))


def test_a_protocol_of_a_later_base_class_keeps_precedence(register):
    class Base:
        def __array__(self, dtype=None, copy=None):
            return np.array([7])

    class Both(Value, Base):
        pass

    register(Both, lambda both: torch.from_numpy(np.asarray(both)))
    assert (Both(None) + 1).tolist() == [8]
