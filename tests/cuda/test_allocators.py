"""What differs under torch's other allocator settings. Each test chooses its own, in a new process.

scripts/test also runs this whole folder under each of them.
"""

import pytest
from support.processes import run_python

ASYNC = "backend:cudaMallocAsync"


@pytest.mark.parametrize("setting", ["expandable_segments:True", ASYNC])
def test_with_one_pool_torch_never_uses_a_cupy_stream_that_has_ended(setting):
    code = """
        import cupy
        tc.cupy.use_torch_allocator()
        with cupy.cuda.Stream() as stream:
            kept = tc.as_tensor(cupy.arange(4))
            stream.synchronize()
        del stream
        print(kept.tolist())
        del kept
        tc.as_tensor(0)
        torch.cuda.empty_cache()
    """
    assert run_python(code, PYTORCH_CUDA_ALLOC_CONF=setting) == "[0, 1, 2, 3]"


def test_by_default_one_pool_lets_such_a_stream_end():
    code = """
        import cupy, weakref
        tc.cupy.use_torch_allocator()
        with type("Watched", (cupy.cuda.Stream,), {})() as stream:
            cupy.empty(4)
        alive = weakref.ref(stream)
        del stream
        print(alive())
    """
    assert run_python(code, PYTORCH_CUDA_ALLOC_CONF="") == "None"


def test_an_export_on_the_tensors_own_stream_draws_no_warning_from_torch():
    code = """
        import os, warnings
        os.dup2(1, 2)
        warnings.simplefilter("always")
        ones = torch.ones(4, device="cuda")
        exported = tc.export(ones).__dlpack__(stream=-1)
        del ones, exported
        tc.record_stream(torch.ones(4, device="cuda"), torch.cuda.current_stream())
    """
    assert run_python(code, PYTORCH_CUDA_ALLOC_CONF=ASYNC) == ""
