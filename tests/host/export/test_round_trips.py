"""A tensor that goes out and comes back any number of times holds only its first storage."""

import weakref

import numpy as np
import pytest
import torch

import tensorconv_ext as tc

ROUND_TRIPS = {
    "export": lambda t: tc.as_tensor(tc.export(t)),
    "from_dlpack": tc.from_dlpack,
    "to_numpy": lambda t: tc.as_tensor(tc.to_numpy(t)),
    "a view": lambda t: tc.from_numpy(tc.to_numpy(t)[:]),
    "np.asarray": lambda t: tc.as_tensor(np.asarray(tc.export(t))),
    "memoryview": lambda t: tc.as_tensor(memoryview(tc.export(t))),
    "wrapped": tc.numba.wrap(lambda array: array[:], writes=()),
}


@pytest.mark.parametrize("route", ROUND_TRIPS)
@pytest.mark.parametrize("first", [torch.arange, np.arange])
def test_no_chain_of_storages_forms(route, first):
    t = tc.as_tensor(first(5))
    address, storages = t.data_ptr(), []
    for _ in range(100):
        t = ROUND_TRIPS[route](t)
        storages.append(weakref.ref(t.untyped_storage()))
    assert sum(storage() is not None for storage in storages) <= 2
    assert t.data_ptr() == address and t.tolist() == [0, 1, 2, 3, 4]


def test_the_memory_outlives_a_resize_of_the_first_tensor():
    first = torch.arange(5)
    last = tc.from_dlpack(tc.from_dlpack(first))
    first.resize_(10**6).zero_()
    del first
    assert last.tolist() == [0, 1, 2, 3, 4]


def test_an_array_with_a_finalizer_is_held_itself():
    piece, returned = tc.to_numpy(torch.arange(5))[:2], []
    weakref.finalize(piece, returned.append, True)
    t = tc.as_tensor(piece)
    del piece
    assert not returned
    del t
    assert returned


@pytest.mark.parametrize("through", ["__del__", "an attribute", "a slot"])
def test_so_is_an_array_whose_subclass_acts_as_it_dies(through):
    returned = []
    ending = {"__del__": lambda self: returned.append(True)}
    members = {"__del__": ending, "a slot": {"__slots__": ["part"]}}.get(through, {})
    piece = tc.to_numpy(torch.arange(5)).view(type("Piece", (np.ndarray,), members))
    if through != "__del__":
        piece.part = type("Part", (), ending)()
    t = tc.as_tensor(piece)
    del piece
    assert not returned
    del t
    assert returned
