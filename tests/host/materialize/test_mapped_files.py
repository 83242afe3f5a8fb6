"""A write to a tensor over a read-only file copies it, or only the written pages of a huge one."""

import mmap
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from support.arrays import read_only
from support.memory import peak_bytes
from support.processes import run_python

import tensorconv_ext as tc

SIZE, OFFSET = 1 << 40, 4100  # more than any RAM, and in no page's start
NORESERVE = 0x4000  # mmap.MAP_NORESERVE from Python 3.13 on


def by_mmap(path):
    with open(path, "rb") as file:
        return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))[OFFSET:]


def by_arrow(path):
    with pa.memory_map(str(path)) as file:
        return file.read_buffer()[OFFSET:]


MAPPERS = {
    "numpy": lambda path: np.memmap(path, np.uint8, "r", OFFSET),
    "mmap": by_mmap,
    "arrow": lambda path: by_arrow(path)[: 1 << 39],
}


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a file"
    with path.open("wb") as file:
        file.truncate(SIZE)
        file.seek(OFFSET)
        file.write(b"\1\2\3")
    yield path
    path.unlink(missing_ok=True)


@pytest.mark.parametrize("mapper", MAPPERS)
def test_a_file_larger_than_memory_takes_a_write(path, mapper):
    source = MAPPERS[mapper](path)
    t = tc.as_tensor(source)
    assert t[:3].numpy().tolist() == [1, 2, 3]
    t[1] = t[-1] = 9
    assert t[:3].tolist() == [1, 9, 3] and t[-1] == 9
    assert np.fromfile(path, np.uint8, 3, offset=OFFSET).tolist() == [1, 2, 3]
    assert bytes(source[:3]) == b"\1\2\3"


@pytest.mark.resident_memory
def test_a_module_that_asks_for_a_writable_pointer_costs_no_memory(path):
    rows = tc.as_tensor(np.memmap(path, np.float32, "r", 8192, (1 << 34, 8)))[:4]
    lstm = torch.nn.LSTM(8, 2)
    lstm(torch.zeros(4, 8))
    assert peak_bytes(lambda: (lstm(rows), rows[0].numpy())) < 20 << 20


def test_a_file_that_was_deleted_or_replaced_is_not_mixed_up(tmp_path):
    for mapper in (by_mmap, by_arrow):
        (path := tmp_path / mapper.__name__).write_bytes(b"\1" * (4 << 20))
        t = tc.as_tensor(mapper(path))
        path.unlink()
        for other in (path, path.with_name(path.name + " (deleted)")):
            other.write_bytes(b"\7" * (4 << 20))
        assert t.add_(1).unique().tolist() == [2]


def test_a_huge_file_that_was_deleted_takes_a_write(path):
    t = tc.as_tensor(by_mmap(path))
    path.unlink()
    path.with_name(path.name + " (deleted)").write_bytes(b"\7" * (4 << 20))
    t[1] = 9
    assert t[:3].tolist() == [1, 9, 3]


@pytest.mark.parametrize("size", [4 << 20, SIZE // 4])
def test_pages_that_a_private_mapping_has_changed_are_kept(path, size):
    with path.open("rb") as file:
        private = np.frombuffer(mmap.mmap(file.fileno(), size, mmap.MAP_PRIVATE | NORESERVE), "u1")
    private[[5, 3 << 20]] = 7
    t = tc.as_tensor(read_only(private))
    t[0] = 1
    assert t[[0, 5, OFFSET, 3 << 20]].tolist() == [1, 7, 1, 7] and private[0] == 0


@pytest.mark.resident_memory
def test_a_copy_that_cannot_be_made_names_the_way_out():
    code = """
        import mmap
        huge = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, mmap.PROT_READ)
        try:
            tc.as_tensor(huge)[:1].add_(1)
        except MemoryError as error:
            print("protect_readonly" in str(error) or not tc._C.copy_on_write)
        print(tc.as_tensor(huge, protect_readonly=False)[:1].numpy())
    """
    assert run_python(code).split() == ["True", "[0]"]


SAVING = """
    import mmap, pyarrow as pa
    path, values = {path!r}, np.arange({count}, dtype=np.float64)
    np.save(path, values)
    t = {load}
    {write}
    np.save(path, t.numpy())
    print(np.array_equal(np.load(path), {factor} * values), t[-1].item() == {factor} * values[-1])
"""
LOADS = {
    "numpy": "tc.as_tensor(np.load(path, mmap_mode='r'))",
    "arrow": "tc.frombuffer(pa.memory_map(path).read_buffer(), dtype=torch.float64, offset=128)",
}


@pytest.mark.parametrize(
    ("load", "count", "factor"),
    [("numpy", 1 << 17, 2), ("numpy", 1 << 23, 1), ("arrow", 1 << 20, 2)],
)
def test_a_tensor_is_saved_over_the_file_that_it_came_from(tmp_path, load, count, factor):
    write = f"t.mul_({factor})" if factor > 1 else ""
    path = str(tmp_path / "values.npy")
    code = SAVING.format(path=path, count=count, load=LOADS[load], write=write, factor=factor)
    assert run_python(code) == "True True"


def test_first_writes_to_small_slices_map_the_file_no_further_time(path):
    source = np.memmap(path, np.uint8, "r")
    tensors = [tc.as_tensor(source[i << 20 : (i + 1) << 20]).add_(1) for i in range(50)]
    assert Path("/proc/self/maps").read_text().count(str(path)) == 1
    assert tensors[0][OFFSET : OFFSET + 3].tolist() == [2, 3, 4] and tensors[-1].max() == 1


def test_a_huge_mapping_that_the_kernel_has_split_takes_a_write(path):
    with path.open("rb") as file:
        source = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    source.madvise(mmap.MADV_RANDOM, 1 << 30, 1 << 30)
    t = tc.as_tensor(source)
    t[-1] = 9
    assert t[OFFSET] == 1 and t[-1] == 9 and source[-1] == 0


def test_a_thin_slice_of_a_huge_file_is_not_read(path):
    source = np.memmap(path, np.uint8, "r")[OFFSET::4096]
    t = tc.as_tensor(source)
    t[1] = 9
    assert t.stride() == (4096,) and t[:3].tolist() == [1, 9, 0] and source[1] == 0
