"""Memory that its object can close, resize or release stays for as long as a tensor shares it."""

import array
import ctypes
import gc
import mmap
import sys
from multiprocessing.shared_memory import SharedMemory

import cffi
import numpy as np
import pyarrow as pa
import pytest
import torch
from numpy.lib.stride_tricks import as_strided
from support.processes import run_python

import tensorconv_ext as tc

ffi = cffi.FFI()
ffi.cdef("void* calloc(size_t, size_t); void free(void*);")
libc = ffi.dlopen(None)
SIZE = 4096


def over(memory):
    """NumPy keeps a reference to the object, but does not hold its buffer."""
    return np.ndarray(SIZE, np.uint8, memory)


def interface(memory):
    return over(memory).__array_interface__


ROUTES = {
    "itself": lambda memory: tc.asarray(memory, dtype=torch.uint8),
    "ndarray": lambda memory: tc.as_tensor(over(memory)),
    "a view": lambda memory: tc.from_numpy(over(memory).reshape(2, -1)).view(-1),
    "as_strided": lambda memory: tc.as_tensor(as_strided(over(memory))),
    "frombuffer": lambda memory: tc.as_tensor(np.frombuffer(memory, np.uint8)),
    "memoryview": lambda memory: tc.as_tensor(memoryview(over(memory))),
    "dlpack": lambda memory: tc.from_dlpack(over(memory)),
    "from_buffer": lambda memory: tc.as_tensor(ffi.from_buffer(over(memory))),
    "owner": lambda memory: tc.from_array_interface(interface(memory), owner=memory),
    "pointer": lambda memory: tc.from_pointer(over(memory).ctypes.data, SIZE, "u1", owner=memory),
}
# How each is made, and how it lets go of its memory.
HOLDERS = {
    "mmap": (lambda: mmap.mmap(-1, SIZE), mmap.mmap.close),
    "bytearray": (lambda: bytearray(SIZE), bytearray.clear),
    "array": (lambda: array.array("B", bytes(SIZE)), lambda memory: memory.extend(bytes(SIZE))),
    "ctypes": (ctypes.c_uint8 * SIZE, lambda memory: ctypes.resize(memory, 1 << 20)),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("holder", HOLDERS)
def test_letting_go_raises_until_the_last_tensor_is_gone(route, holder):
    make, let_go = HOLDERS[holder]
    memory = make()
    tensors = [ROUTES[route](memory).add_(1) for _ in range(2)]
    while tensors:
        with pytest.raises((BufferError, ValueError)):
            let_go(memory)
        assert tensors.pop(0).sum() == over(memory).sum() == 2 * SIZE
    let_go(memory)


def test_shared_memory_and_a_memmap_stay_open_under_a_tensor(tmp_path):
    shared = SharedMemory(create=True, size=SIZE)
    shared.unlink()
    mapped = np.memmap(tmp_path / "data", np.uint8, "w+", shape=SIZE)
    tensors = [tc.as_tensor(over(shared.buf)), tc.as_tensor(mapped[1:])]
    for holder in (shared, mapped.base):
        with pytest.raises(BufferError):
            holder.close()
        assert tensors.pop(0).sum() == 0
        holder.close()
    with pytest.raises(ValueError, match="closed"):
        tc.as_tensor(mapped)


def test_a_field_of_a_ctypes_structure_guards_the_structure():
    fields = [("tag", ctypes.c_int), ("values", ctypes.c_float * 100)]
    record = type("Record", (ctypes.Structure,), {"_fields_": fields})()
    t = tc.as_tensor(record.values)
    with pytest.raises(ValueError, match="cannot be resized"):
        ctypes.resize(record, 1 << 20)
    assert t.sum() == 0


def allocated(free):
    return ffi.new_allocator(lambda size: libc.calloc(size, 1), free)("uint8_t[]", SIZE)


def collected(free):
    return ffi.gc(ffi.cast(f"uint8_t(*)[{SIZE}]", libc.calloc(SIZE, 1))[0], free)


CFFI_ROUTES = {
    "itself": tc.as_tensor,
    "buffer": lambda data: tc.as_tensor(ffi.buffer(data, SIZE)),
    "ndarray": lambda data: ROUTES["frombuffer"](ffi.buffer(data, SIZE)),
    "from_buffer": lambda data: tc.as_tensor(ffi.from_buffer(ffi.buffer(data, SIZE))),
    "gc": lambda data: tc.as_tensor(ffi.gc(data, id)),
    "pointer": lambda data: tc.from_pointer(data + 0, SIZE, torch.uint8, owner=data),
}


@pytest.fixture
def free():
    def free(pointer):
        free.calls += 1
        libc.free(pointer)

    free.calls = 0
    return free


@pytest.mark.parametrize("route", CFFI_ROUTES)
@pytest.mark.parametrize("make", [allocated, collected])
def test_a_released_cffi_array_is_freed_with_its_last_tensor(make, route, free):
    with make(free) as data:
        tensors = [CFFI_ROUTES[route](data).add_(1) for _ in range(2)]
        assert data[SIZE - 1] == 2
    while tensors:
        assert free.calls == 0 and tensors.pop(0).sum() == 2 * SIZE
    assert free.calls == 1
    del data
    assert free.calls == 1


def test_a_cffi_array_is_as_it_was_once_its_tensors_are_gone(free):
    before = sys.getrefcount(free)
    with allocated(free) as data:
        tc.as_tensor(data)
        assert free.calls == 0
    assert free.calls == 1 and sys.getrefcount(free) == before
    with pytest.raises(ValueError, match="has been released"):
        tc.tensor(data)


def test_a_destructor_that_was_removed_under_a_tensor_stays_removed(free):
    data = collected(free)
    t, address = tc.as_tensor(data), data + 0
    ffi.gc(data, None)
    del t, data
    gc.collect()
    assert free.calls == 0
    libc.free(address)


def test_a_destructor_that_fails_late_is_reported(monkeypatch):
    monkeypatch.setattr(sys, "unraisablehook", (reports := []).append)
    with ffi.gc(ffi.new("int[1]"), lambda data: 1 / 0) as data:
        t = tc.as_tensor(data)
    del t
    assert [report.exc_type for report in reports] == [ZeroDivisionError]


def test_large_blocks_are_read_after_their_release():
    code = """
        import cffi
        ffi, size = cffi.FFI(), 1 << 26
        makers = [
            lambda: ffi.new("uint8_t[]", size),
            lambda: ffi.gc(ffi.new("uint8_t[]", size), id),
            lambda: ffi.new_allocator(lambda n: ffi.new("char[]", n), None)("uint8_t[]", size),
            lambda: ffi.from_buffer(np.zeros(size, np.uint8)),
        ]
        for make in makers:
            with make() as data:
                t = tc.as_tensor(data)
            print(t.max().item())
        t = tc.as_tensor((moved := torch.zeros(size, dtype=torch.uint8)).numpy())
        moved.share_memory_()
        print(t.max().item())
    """
    assert run_python(code).split() == ["0"] * 5


def test_a_resizable_arrow_buffer_is_copied():
    memory = pa.allocate_buffer(SIZE, resizable=True)
    over(memory)[:] = 1
    tensors = [tc.as_tensor(memory), tc.as_tensor(over(memory))]
    with pytest.raises(ValueError, match="could resize or free"):
        tc.as_tensor(memory, copy=False)
    over(memory)[:] = 2
    memory.resize(1 << 26)
    assert [t.sum().item() for t in tensors] == [SIZE, SIZE]
