"""What compat/ assumes of CPython, NumPy and torch, and which would fail without a word."""

import numpy as np
import pytest
import torch
from support.arrays import NUMPY_DTYPES, address, sample

import tensorconv_ext as tc


def test_reference_counts_tell_a_new_array_from_one_that_is_kept():
    class Maker:
        def __array__(self):
            return np.ones(3)

    class Keeper:
        array = np.ones(3)

        def __array__(self):
            return self.array

    class Viewer(Keeper):
        def __array__(self):
            return self.array[:]

    actions = [tc.explain(cls()).action for cls in (Maker, Keeper, Viewer)]
    assert actions == ["copy", "alias", "alias"]
    assert address(tc.tensor(Viewer())) != Keeper.array.ctypes.data


def test_reference_counts_tell_new_bytes_in_an_interface_from_kept_ones():
    class Image:
        def __init__(self, pixels):
            self.pixels = pixels

        @property
        def __array_interface__(self):
            return {"shape": (3,), "typestr": "|u1", "data": self.pixels()}

    kept = bytearray(3)
    assert tc.explain(Image(lambda: bytearray(3))).action == "copy"
    assert tc.explain(Image(lambda: kept)).action == "alias"


def test_reference_counts_tell_a_new_tensor_from_one_that_is_kept(register):
    class Source:
        def __init__(self, give):
            self.give = give

    register(Source, lambda source: source.give())
    kept = torch.ones(2)
    gives = [lambda: torch.ones(2), lambda: kept, lambda: kept[:]]
    assert [tc.explain(Source(give)).action for give in gives] == ["copy", "alias", "alias"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_numpys_flag_for_arrays_that_warn_on_a_write_is_known():
    base = np.zeros(3)
    view, _ = np.broadcast_arrays(base, np.zeros((2, 3)))
    assert view.flags.writeable == bool(view.flags.num & (1 << 31))
    tc.as_tensor(view)[0].add_(1)
    assert base.tolist() == [0, 0, 0]


@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_a_numpy_scalar_has_its_value_behind_its_header(dtype):
    values = sample(dtype, (40,))
    assert tc.tensor(list(values)).tolist() == values.tolist()


def test_ints_are_read_on_both_sides_of_one_digit():
    edges = [
        sign * (2**bits + step) for bits in (0, 15, 30, 60) for step in (-1, 0) for sign in (1, -1)
    ]
    assert tc.tensor(edges).tolist() == edges


def test_a_change_to_a_base_class_gives_its_subclasses_a_new_version():
    class Base:
        __slots__ = ()

    class Derived(Base):
        __slots__ = ()

    for _ in range(3):
        assert not tc.is_tensor_like(Derived())
    Base.__array__ = lambda self: np.ones(1)
    assert tc.is_tensor_like(Derived())


def test_a_resize_hands_the_old_allocation_to_the_deleter_that_we_put_in():
    t = torch.ones(1 << 16)
    exported, before = tc.to_numpy(t), t.data_ptr()
    t.resize_(1 << 17).zero_()
    takers = [torch.zeros(1 << 16) for _ in range(8)]
    assert before not in [other.data_ptr() for other in (t, *takers)]
    assert exported.ctypes.data == before and exported.all()


def test_torch_still_knows_shared_memory_that_was_exported():
    t = torch.ones(2).share_memory_()
    exported = tc.to_numpy(t)
    assert t.is_shared()
    with pytest.raises(RuntimeError, match="not resizable"):
        t.untyped_storage().resize_(1 << 16)
    assert exported.tolist() == [1, 1]


def test_torch_runs_our_hook_before_a_write_and_not_before_a_read():
    data = bytes(8)
    t = tc.as_tensor(data)
    start = np.frombuffer(data, np.uint8).ctypes.data
    assert t.sum() == 0 and (address(t) == start) == tc._C.copy_on_write
    t.add_(1)
    assert address(t) != start and data == bytes(8)
