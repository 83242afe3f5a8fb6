"""TVM's tensors on CUDA. Its streams and its DLPack need no CUDA runtime; its kernels do."""

import contextlib
import gc

import pytest
import torch
import tvm
import tvm_ffi
from support import gpu
from support.gpu import NEW, OLD
from support.processes import run_python
from tvm import te

import tensorconv_ext as tc
from tensorconv_ext._build import toolkit


@pytest.fixture(params=["default", "its own"])
def stream(request):
    """The one that TVM launches on."""
    with contextlib.ExitStack() as stack:
        chosen = torch.cuda.default_stream()
        if request.param == "its own":
            chosen = torch.cuda.Stream()
            stack.enter_context(tvm_ffi.use_raw_stream(tvm_ffi.device("cuda"), chosen.cuda_stream))
        yield chosen


def memory_of(tensor):
    """A tensor over the TVM tensor's memory, through which a test plays TVM's kernels."""
    return torch.from_dlpack(tensor.__dlpack__())


@pytest.mark.parametrize("convert", [tc.as_tensor, tc.from_dlpack, tc.from_tvm, tc.tensor])
def test_an_import_waits_for_tvms_stream(convert, stream, ordered, side):
    theirs, source = tc.to_tvm(gpu.Torch().array(OLD)), gpu.Torch().array(NEW)
    convert(theirs)
    gpu.stall(stream)
    gpu.Torch().write(memory_of(theirs), source, stream)
    assert convert(theirs).cpu().tolist() == (NEW if ordered else OLD)


def test_tvms_next_write_waits_for_our_copy(stream, ordered, side):
    theirs, source = tc.to_tvm(gpu.Torch().array(OLD)), gpu.Torch().array(NEW)
    tc.tensor(theirs)
    gpu.stall(side)
    copied = tc.tensor(theirs)
    gpu.Torch().write(memory_of(theirs), source, stream)
    stream.synchronize()
    assert copied.cpu().tolist() == (OLD if ordered else NEW)


def test_tvms_stream_waits_for_torch_and_the_block_for_tvm(stream, ordered, side):
    before = gpu.bytes_in_use()
    original, writer = gpu.being_written(gpu.Torch())
    with torch.cuda.stream(writer):
        theirs = tc.to_tvm(original)
    assert gpu.Torch().read(memory_of(theirs), stream) == (NEW if ordered else OLD)
    gpu.settle()
    gpu.KEPT.clear()
    gpu.stall(stream)
    del original, theirs
    assert gpu.bytes_in_use() > before


def test_wrap_makes_torch_wait_for_the_kernel(stream, ordered, side):
    def kernel(source, result):
        gpu.stall(stream)
        gpu.Torch().write(memory_of(result), memory_of(source), stream)

    source, result = gpu.Torch().array(NEW), gpu.Torch().array(OLD)
    tc.tvm.wrap(kernel)(source, result)
    assert result.cpu().tolist() == (NEW if ordered else OLD)


def test_wrap_makes_cupy_wait_for_the_kernel_that_writes_its_array(stream, ordered, side):
    def kernel(result):
        gpu.stall(stream)
        gpu.Torch().write(memory_of(result), source, stream)

    source, result, theirs = gpu.Torch().array(NEW), gpu.CuPy().array(OLD), gpu.CuPy().stream()
    tc.tvm.wrap(kernel)(gpu.CuPy().declare(result, theirs))
    assert gpu.CuPy().read(result, theirs) == (NEW if ordered else OLD)


COPIES = {
    "copy=True": lambda a: tc.from_tvm(tc.to_tvm(a, copy=True)),
    "unaligned": lambda a: tc.from_tvm(tc.to_tvm(a.reshape(-1)[1:])),
    "image_to_tensor": tc.image_to_tensor,
}


@pytest.mark.parametrize("route", COPIES)
def test_cupys_next_write_waits_for_a_copy_that_torch_makes(route, ordered, side):
    array, source = gpu.CuPy().array([OLD]), gpu.CuPy().array([NEW])
    theirs = gpu.CuPy().stream()
    COPIES[route](array)
    gpu.stall(side)
    copied = COPIES[route](gpu.CuPy().declare(array, theirs))
    gpu.CuPy().write(array, source, theirs)
    theirs.synchronize()
    assert copied.cpu().unique().tolist() == (OLD if ordered else NEW)[:1]


@pytest.mark.caching_allocator
@pytest.mark.parametrize("convert", [tc.to_tvm, tc.tvm.wrap(lambda t: None)])
def test_on_one_stream_with_tvm_nothing_is_kept_and_nothing_else_waits(convert, side):
    before = gpu.bytes_in_use()
    gpu.stall(side)
    gc.disable()
    try:
        with tvm_ffi.use_torch_stream():
            convert(torch.empty(8, device="cuda"))
        assert gpu.bytes_in_use() == before and not gpu.busy(1)
    finally:
        gc.enable()


@pytest.mark.simulator
@pytest.mark.parametrize("device", ["cuda", torch.device("cuda")], ids=repr)
def test_cuda_without_an_index_is_the_current_device(device):
    with torch.cuda.device(1):
        assert tc.to_tvm(OLD, device=device).device.index == 1


def test_a_compiled_kernel_runs_between_torchs_own(stream, side, monkeypatch):
    monkeypatch.setenv("CUDA_PATH", str(toolkit.find().headers[0].parent))  # TVM knows no wheels
    size = 1 << 20
    source = te.placeholder((size,), name="source")
    function = te.create_prim_func([source, te.compute((size,), lambda i: source[i] + 1)])
    add_one = tc.tvm.wrap(tvm.compile(bound_to_threads(function), target="cuda"))
    values, result = torch.zeros(size + 1, device="cuda"), torch.zeros(size, device="cuda")
    add_one(values[1:], result)
    gpu.stall(side)
    add_one(values.add_(2)[1:] * 3, result)
    assert result.neg_().unique().tolist() == [-7]


def bound_to_threads(function):
    schedule = tvm.s_tir.Schedule(function)
    (loop,) = schedule.get_loops(schedule.get_sblock("compute"))
    for part, axis in zip(schedule.split(loop, [None, 256]), ("block", "thread"), strict=True):
        schedule.bind(part, f"{axis}Idx.x")
    return schedule.mod


def test_a_tensor_of_tvm_under_another_name_raises():
    code = """
        import pytest, tvm_ffi
        theirs = tvm_ffi.from_dlpack(torch.ones(2).cuda())
        del tvm_ffi.Tensor
        with pytest.raises(AttributeError, match="Tensor"):
            tc.as_tensor(theirs)
    """
    run_python(code)
