"""lend(), the reverse of borrow()."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

import torch

from .. import _C
from .._registry import tables
from .layouts import c_strides
from .staging import Block, Loan
from .streams import LEGACY_STREAM, handle_of, refuse_under_capture, stream_object_of
from .writes import check_writable


def lend(
    t: torch.Tensor, *, stream: object = None, wait: bool = False
) -> AbstractContextManager[_C.Export]:
    """Give a C-contiguous export of `t` for another library to read and write.

    A tensor that is not contiguous is copied. On exit, also by an exception, torch's stream waits
    for the consumer's, the elements that the consumer has changed in a copy are written back, and
    the autograd version of `t` goes up. The consumer must have queued all its work by then.

    Args:
        t: A tensor on the host or on a CUDA device.
        stream: The consumer's stream, which waits for torch's on entry. Without it the protocols
            order the entry, and the exit waits for the default stream, all blocking ones, and
            those on which CuPy or torch took the export.
        wait: Whether the host waits for torch's stream on entry, for a consumer that knows no
            streams, such as MPI.

    Raises:
        TypeError: `t` is no tensor, or `stream` is no stream.
        ValueError: `t` overlaps itself, requires grad in grad mode, or is an inference tensor
            outside of inference mode.
        BufferError: `t` is not dense memory of the host or of CUDA.
        RuntimeError: A CUDA graph capture is under way, and `wait` is set or `stream` is outside
            of it.

    Example:
        >>> grid = torch.zeros(2, 3)
        >>> with tc.lend(grid[:, 0], wait=True) as column:
        ...     np.asarray(column)[:] = 7
        >>> grid.tolist()
        [[7.0, 0.0, 0.0], [7.0, 0.0, 0.0]]
    """
    return Block(lambda: _begin(t, stream, wait))


def _begin(t: torch.Tensor, stream: object, wait: bool) -> tuple[_C.Export, Callable[[], None]]:
    consumer = None if stream is None else handle_of(stream)
    home = _C.share_writable(t).tensor if tables.is_registered(t) else t
    home = tables.expect_tensor(home, "lend")
    check_writable(home, "a lent tensor may be written to")
    if wait:
        refuse_under_capture(home, "lend(wait=True)", "pass the consumer's stream instead")
        if home.is_cpu and torch.cuda.is_initialized() and home.is_pinned():
            torch.cuda.current_stream().synchronize()  # a download may still be filling it
    staged = _C.fit_for_kernel(home, home.element_size())
    copied = staged.data_ptr() != home.data_ptr() and home.numel() > 0
    # torch leaves any stride on an axis of length 1, and a consumer may take that for a gap.
    staged = staged.as_strided(home.shape, c_strides(home.shape))
    loan = Loan(home, staged) if copied else None
    if consumer is None or not staged.is_cuda:
        exported = _C.export(staged)
    else:
        exported = _C.export_for_stream(staged, consumer, stream_object_of(stream))
    entry = torch.cuda.current_stream(staged.device) if staged.is_cuda else None
    seen = _C.consumers_of(exported) if staged.is_cuda and stream is None else {}
    if wait and entry is not None:
        entry.synchronize()
    torch.autograd.graph.increment_version(home)

    def end() -> None:
        torch.autograd.graph.increment_version(home)
        if entry is None:
            return loan.write_back() if loan else None
        first, last = handle_of(entry), _C.current_stream(staged.get_device())
        for theirs in [handle_of(stream)] if consumer else [LEGACY_STREAM, *seen]:
            _C.order(staged, theirs, first)
        _C.order(staged, first, last)
        if loan:
            loan.write_back()
            _C.order(staged, last, first)  # the allocator hands the copy out again on that stream

    return exported, end
