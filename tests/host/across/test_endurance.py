"""Many rounds, huge arrays, little memory and several processes."""

import array
import contextlib
import gc
import sys

import numpy as np
import pyarrow as pa
import pytest
import torch
from support.arrays import read_only
from support.memory import resident
from support.processes import run_python
from support.producers import HostBuffer, Managed, offering
from support.registering import Box, unbox

import tensorconv_ext as tc

ARRAY = np.arange(64.0)
TENSOR = torch.arange(64.0)
FROZEN, BUFFER, ARROW = read_only(ARRAY), array.array("d", ARRAY), pa.array(ARRAY)
INTERFACE, BROKEN, BOX = HostBuffer(ARRAY), HostBuffer(ARRAY, strides=(1, 2)), Box(TENSOR)
STRUCT, METHOD, DLPACK = (
    offering(f"__{name}__", ARRAY) for name in ("array_struct", "array", "dlpack")
)
CHUNKS, NULLS = pa.chunked_array([ARROW, ARROW]), pa.array([1, None])
WATCHED = [ARRAY, TENSOR, FROZEN, BUFFER, ARROW, INTERFACE, BROKEN, BOX, STRUCT, METHOD, DLPACK]

PATHS = {
    "ndarray": lambda: (tc.as_tensor(ARRAY), tc.as_tensor(ARRAY[::-1], torch.int8)),
    "first write": lambda: tc.as_tensor(FROZEN).data_ptr(),
    "buffer": lambda: (tc.as_tensor(BUFFER), tc.frombuffer(BUFFER, dtype=torch.int8)),
    "interfaces": lambda: [tc.as_tensor(data) for data in (INTERFACE, STRUCT, METHOD)],
    "dlpack": lambda: (tc.as_tensor(DLPACK), tc.tensor(ARRAY.__dlpack__())),
    "arrow": lambda: (tc.as_tensor(ARROW), tc.as_tensor(CHUNKS)),
    "python data": lambda: (tc.tensor([range(64), ARRAY, iter(BUFFER)]), tc.tensor([1.5, 2])),
    "stack": lambda: tc.stack([TENSOR, INTERFACE, BOX], 1),
    "registered": lambda: (tc.as_tensor(BOX, stride=(1,)), tc.shape_of(BOX)),
    "explain": lambda: (tc.explain(DLPACK), tc.explain(BROKEN)),
    "export": lambda: (
        tc.to_numpy(TENSOR),
        memoryview(tc.export(TENSOR)),
        tc.export(TENSOR).__dlpack__(),
    ),
    "tvm": lambda: tc.from_tvm(tc.to_tvm(TENSOR)),
}
ERROR_PATHS = {
    "malformed": lambda: tc.as_tensor(BROKEN),
    "copy=False": lambda: tc.as_tensor(DLPACK, torch.int8, copy=False),
    "count": lambda: tc.frombuffer(BUFFER, dtype=torch.int8, count=10**6),
    "nulls": lambda: tc.as_tensor(NULLS),
    "ragged": lambda: tc.tensor([ARRAY, BOX, TENSOR[1:]]),
    "refused export": lambda: tc.export(TENSOR).__dlpack__(stream=5),
}


@pytest.mark.resident_memory
@pytest.mark.parametrize("name", PATHS | ERROR_PATHS)
def test_100_000_rounds_leave_references_and_memory_flat(register, name):
    register(Box, unbox)
    path = (PATHS | ERROR_PATHS)[name]
    with pytest.raises(ValueError) if name in ERROR_PATHS else contextlib.nullcontext():
        path()

    def after(rounds):
        for _ in range(rounds):
            with contextlib.suppress(ValueError):
                path()
        gc.collect()
        return [sys.getrefcount(value) for value in WATCHED], sys.getallocatedblocks(), resident()

    references, blocks, memory = after(1000)
    references_later, blocks_later, memory_later = after(100_000)
    assert references_later == references and blocks_later - blocks < 1000
    # The smallest leak, 32 bytes a round, would be three times this. Unlike a huge page that the
    # kernel has just filled in, it would also show again.
    assert memory_later - memory < 2**20 or after(100_000)[2] - memory_later < 2**20


def test_every_deleter_runs_exactly_once():
    managed = [Managed(ARRAY.ctypes.data, (4,), legacy=bool(n % 2)) for n in range(3000)]
    for number, each in enumerate(managed):
        with pytest.raises(ValueError):
            tc.as_tensor(each.capsule, torch.int8, copy=False)
        [tc.as_tensor, tc.tensor, lambda c: tc.to_numpy(tc.as_tensor(c))][number % 3](each.capsule)
    assert {each.deleted for each in managed} == {1}


def test_more_than_2_to_the_31_elements():
    big = np.zeros(2**31 + 5, np.uint8)
    big[[0, 2**31 + 1]] = 7, 9
    shared = tc.as_tensor(memoryview(big))
    assert shared[2**31 + 1] == tc.to_numpy(shared)[2**31 + 1] == 9
    flipped = tc.as_tensor(big[::-1], torch.int8)
    assert (len(flipped), flipped[3], flipped[-1]) == (len(big), 9, 7)


@pytest.mark.resident_memory
def test_a_failed_allocation_is_a_clean_error_under_a_memory_cap():
    code = """
        import resource
        from support.memory import resident
        frozen = np.zeros(2**27)
        frozen.flags.writeable = False
        capsule = frozen[::-1].__dlpack__(max_version=(1, 0))
        resource.setrlimit(resource.RLIMIT_AS, (resident("VmSize") + 2**28,) * 2)
        for data in (frozen[::-1], capsule, range(2**27), [frozen]):
            try:
                tc.as_tensor(data)
            except MemoryError:
                print("MemoryError", end=" ")
        try:
            tc.as_tensor(frozen)[0] = 1
        except (MemoryError, RuntimeError):
            print(frozen[0], tc.explain(capsule).action, tc.tensor([1]).item())
    """
    assert run_python(code) == "MemoryError " * 4 + "0.0 copy 1"


def test_a_borrowed_buffer_goes_through_an_all_reduce_in_place(tmp_path):
    code = f"""
        import array, os
        import torch.distributed as distributed
        child = os.fork()
        rank = int(child == 0)
        distributed.init_process_group("gloo", "file://{tmp_path}/store", rank=rank, world_size=2)
        values = array.array("f", [rank + 1] * 3)
        with tc.borrow(values) as borrowed:
            distributed.all_reduce(borrowed)
        del borrowed
        distributed.destroy_process_group()
        if child == 0:
            os._exit(int(sum(values)))
        print(values.tolist(), os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code, GLOO_SOCKET_IFNAME="lo").endswith("[3.0, 3.0, 3.0] 9")
