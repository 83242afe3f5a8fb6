"""A tensor that goes out and comes back any number of times holds only its first storage."""

import weakref

import cupy
import pytest
import torch
from numba import cuda
from support import gpu
from support.gpu import NEW, OLD
from support.holds import assert_held_until_done, watched

import tensorconv_ext as tc

ROUND_TRIPS = {
    "export": lambda t: tc.as_tensor(tc.export(t)),
    "from_dlpack": tc.from_dlpack,
    "capsule": lambda t: tc.as_tensor(tc.export(t).__dlpack__()),
    "to_cupy": lambda t: tc.as_tensor(tc.to_cupy(t)[:]),
    "cupy.asarray": lambda t: tc.as_tensor(cupy.asarray(tc.export(t))),
    "to_numba": lambda t: tc.as_tensor(tc.to_numba(t)[:]),
    "as_cuda_array": lambda t: tc.as_tensor(cuda.as_cuda_array(tc.export(t), sync=False)),
    "CuPy, then Numba": lambda t: tc.as_tensor(cuda.as_cuda_array(tc.to_cupy(t), sync=False)),
    "Numba, then CuPy": lambda t: tc.as_tensor(cupy.asarray(tc.to_numba(t))),
    "torch's interface": lambda t: tc.as_tensor(cupy.asarray(t)),
    "a pointer": lambda t: tc.from_pointer(t.data_ptr(), t.shape, t.dtype, owner=t),
    "wrapped": tc.cupy.wrap(lambda array: array.reshape(-1)[:], writes=()),
}


@pytest.mark.parametrize("route", ROUND_TRIPS)
@pytest.mark.parametrize("library", [gpu.Torch(), gpu.CuPy()], ids=["own", "imported"])
def test_no_chain_of_storages_forms(route, library):
    t = tc.as_tensor(library.array(OLD))
    address, storages = t.data_ptr(), []
    for _ in range(100):
        t = ROUND_TRIPS[route](t)
        storages.append(weakref.ref(t.untyped_storage()))
    gpu.settle()
    assert gpu.soon(lambda: sum(storage() is not None for storage in storages) <= 2)
    assert t.data_ptr() == address and t.tolist() == OLD


@pytest.mark.parametrize("route", ROUND_TRIPS)
def test_the_first_owner_is_held_for_a_stream_in_the_middle(route):
    producer, released = watched(gpu.CuPy().array(OLD))
    t, middle = ROUND_TRIPS[route](tc.as_tensor(producer.pop())), torch.cuda.Stream()
    t = ROUND_TRIPS[route](t)
    tc.record_stream(t, middle)
    gpu.stall(middle)
    t = ROUND_TRIPS[route](ROUND_TRIPS[route](t))
    del t
    assert_held_until_done(released, middle)


def test_an_array_with_a_finalizer_is_held_itself():
    """It may be a piece that a user's pool has cut from a tensor, and takes back as it dies."""
    piece, returned = tc.to_cupy(tc.from_dlpack(gpu.Torch().array(NEW)))[:4], []
    weakref.finalize(piece, returned.append, True)
    t = tc.as_tensor(piece)
    del piece
    assert not returned
    del t
    assert gpu.soon(lambda: returned)


@pytest.mark.parametrize(
    ("cut", "size"), [(..., 192), ((slice(None), 0), 160), ((1, 2, 1), 8), (slice(0), 0)]
)
def test_cupys_memory_has_the_size_that_the_tensor_covers(cut, size):
    t = torch.zeros(4, 3, 2, dtype=torch.float64, device="cuda")[cut]
    array = tc.to_cupy(t)
    assert array.data.mem.size == size and array.shape == t.shape
