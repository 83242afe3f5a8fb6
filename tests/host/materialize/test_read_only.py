import pickle
import threading
import weakref

import numpy as np
import pytest
import torch
from support.arrays import read_only, shares
from support.producers import offering

import tensorconv_ext as tc

ROUTES = {
    "as_tensor": tc.as_tensor,
    "asarray": tc.asarray,
    "from_numpy": tc.from_numpy,
    "from_dlpack": tc.from_dlpack,
    "frombuffer": lambda a: tc.frombuffer(a, dtype=torch.float64),
    "buffer": lambda a: tc.as_tensor(memoryview(a)),
    "interface": lambda a: tc.as_tensor(offering("__array_interface__", a)),
    "struct": lambda a: tc.as_tensor(offering("__array_struct__", a)),
    "method": lambda a: tc.as_tensor(offering("__array__", a)),
}
WRITES = {
    "in place": lambda t: t.add_(1),
    "through a view": lambda t: t[:].view(2, 2).add_(1),
    "out=": lambda t: torch.add(t, 1, out=t),
    "index": lambda t: t.__setitem__([0, 1, 2, 3], t + 1),
    "numpy()": lambda t: t.numpy().__iadd__(1),
    "to_numpy": lambda t: tc.to_numpy(t).__iadd__(1),
    "export": lambda t: np.from_dlpack(tc.export(t)).__iadd__(1),
    "dlpack": lambda t: torch.from_dlpack(t).add_(1),
    "storage": lambda t: t.untyped_storage().copy_((t + 1).untyped_storage()),
    "shared memory": lambda t: t.share_memory_().add_(1),
}


def test_torch_has_the_hook_from_2_13_on():
    if torch.__version__ >= "2.13":
        assert tc._C.copy_on_write
    assert tc.explain(b"ab").action == ("alias" if tc._C.copy_on_write else "copy")


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("write", WRITES)
def test_a_write_changes_the_tensor_and_never_the_source(route, write):
    array = read_only(np.arange(4.0))
    result = ROUTES[route](array)
    assert result.sum() == 6 and shares(result, array) == tc._C.copy_on_write
    WRITES[write](result)
    assert result.tolist() == [1, 2, 3, 4] and array.tolist() == [0, 1, 2, 3]


def test_a_read_only_file_mapping_survives_a_write(tmp_path):
    np.arange(4.0).tofile(tmp_path / "data")
    result = tc.as_tensor(np.memmap(tmp_path / "data", np.float64, "r"))
    assert result.add_(1).tolist() == [1, 2, 3, 4]
    assert np.fromfile(tmp_path / "data").tolist() == [0, 1, 2, 3]


def test_views_stay_joined_across_the_first_write_and_the_owner_is_released_at_the_end():
    array = read_only(np.arange(6.0).reshape(2, 3)[:, 1:])
    alive, result = weakref.ref(array), tc.as_tensor(array)
    row = result[1]
    del array
    result.mul_(2)
    assert row.tolist() == [8, 10] and pickle.loads(pickle.dumps(result)).tolist()[0] == [2, 4]
    del result, row
    assert alive() is None


def test_copy_false_holds_only_where_the_write_can_be_caught():
    array = read_only(np.arange(4.0))
    if tc._C.copy_on_write:
        assert shares(tc.as_tensor(array, copy=False), array)
    else:
        with pytest.raises(ValueError, match="read-only"):
            tc.as_tensor(array, copy=False)


def test_protect_readonly_false_shares_it_as_it_is():
    array = read_only(np.arange(4.0))
    assert tc.as_tensor(array, protect_readonly=False, copy=False).data_ptr() == array.ctypes.data


def test_arrays_that_numpy_warns_about_writing_are_protected():
    original = np.zeros(3)
    spread, _ = np.broadcast_arrays(original, np.zeros((2, 3)))
    tc.as_tensor(spread)[0].add_(1)
    assert not original.any()


def test_no_concurrent_first_write_is_lost():
    array = read_only(np.zeros((4, 100_000)))
    for _ in range(30):
        result, start = tc.as_tensor(array), threading.Barrier(4)

        def write(row, start=start):
            start.wait()
            row.add_(1)

        threads = [threading.Thread(target=write, args=(row,)) for row in result]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert bool((result == 1).all()) and not array.any()


@pytest.mark.parametrize("route", sorted(set(ROUTES) - {"frombuffer"}))
@pytest.mark.parametrize("index", [np.s_[:, 3], np.s_[:, 3:5], np.s_[::100]], ids=str)
def test_a_thin_slice_takes_only_its_own_size_when_it_is_written(route, index):
    array = read_only(np.arange(1e6).reshape(2000, 500))
    result = ROUTES[route](array[index])
    assert np.array_equal(result.add_(1).numpy(), array[index] + 1)
    assert result.untyped_storage().nbytes() == array[index].nbytes


def test_a_thin_slice_is_shared_if_that_is_asked_for_or_it_is_writable():
    writable = np.zeros((2000, 500))[:, 3]
    column = read_only(writable.view())
    assert tc.explain(column).action == "copy" and shares(tc.as_tensor(writable), writable)
    assert shares(tc.as_tensor(column, protect_readonly=False), column)
    if tc._C.copy_on_write:
        assert shares(tc.as_tensor(column, copy=False), column)
