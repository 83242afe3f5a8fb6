"""lend(), the reverse of borrow()."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import torch

from .. import _C
from .._registry import tables
from .loans import Loan
from .streams import LEGACY_STREAM, handle_of, refuse_under_capture, stream_object_of
from .writes import check_writable


@contextlib.contextmanager
def lend(t: torch.Tensor, *, stream: object = None, wait: bool = False) -> Iterator[_C.Export]:
    """Give a C-contiguous export of `t` for another library to read and write.

    A tensor that is not contiguous is copied. On exit, also by an exception, torch's stream waits
    for the consumer's, the copy is written back, and the autograd version of `t` goes up. The
    consumer must have queued all its work by then.

    Args:
        t: A tensor on the host or on a CUDA device.
        stream: The consumer's stream, which waits for torch's on entry. Without it the protocols
            order the entry, and the exit waits for the default stream and all blocking ones.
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
    consumer = None if stream is None else handle_of(stream)
    home = _C.share_writable(t).tensor if tables.is_registered(t) else t
    home = tables.expect_tensor(home, "lend")
    check_writable(home, "a lent tensor may be written to")
    if wait:
        refuse_under_capture(home, "lend(wait=True)", "pass the consumer's stream instead")
        if home.is_cpu and torch.cuda.is_initialized() and home.is_pinned():
            torch.cuda.current_stream().synchronize()  # a download may still be filling it
    loan = Loan(home)
    if not home.is_cuda:
        exported = _C.export(loan.staged)
        loan.open()
        try:
            yield exported
        finally:
            loan.close()
        return

    entry = torch.cuda.current_stream(home.device)
    if consumer is None:
        exported = _C.export(loan.staged)
    else:
        exported = _C.export_for_stream(loan.staged, consumer, stream_object_of(stream))
    if wait:
        entry.synchronize()
    loan.open()
    try:
        yield exported
    finally:
        try:
            _C.order(home, consumer or LEGACY_STREAM, handle_of(entry))
        except BaseException:
            loan.before = None  # the copy may be half written
            raise
        finally:
            with torch.cuda.device(home.device), torch.cuda.stream(entry):  # the copy's own stream
                loan.close()
        _C.order(home, handle_of(entry), _C.current_stream(home.get_device()))
