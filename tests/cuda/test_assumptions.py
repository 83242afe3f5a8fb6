"""What csrc/cuda/compat/ assumes of torch, and which would fail without a word."""

import torch
from support import gpu

import tensorconv_ext as tc


def test_only_an_external_stream_has_its_handle_as_its_id():
    theirs = gpu.Numba().stream()
    external = torch.cuda.ExternalStream(gpu.handle(theirs))
    assert external.stream_id == external.cuda_stream
    for priority in (0, -1):
        own = torch.cuda.Stream(priority=priority)
        assert own.stream_id != own.cuda_stream


def test_torchs_own_memory_is_known_by_its_deleter(side):
    """Memory that is taken for another owner's would be held, and not be freed at once."""
    before = torch.cuda.memory_allocated()
    gpu.stall(side)
    tc.to_numba(torch.empty(1 << 20, device="cuda"), stream=side)
    assert torch.cuda.memory_allocated() == before and gpu.busy(side)
