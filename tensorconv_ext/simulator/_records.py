"""record(): what the devices did during a block."""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator
from typing import NamedTuple

from . import _driver


class Launch(NamedTuple):
    """One run of a kernel. The counts are 0 for what is computed on the host, as torch's are."""

    name: str
    device: int
    stream: int  # its handle: 1 is the legacy default stream, and 2 the per-thread one
    instructions: int  # of PTX, summed over threads
    bytes_used: int  # of global memory, that its threads load and store
    bytes_moved: int  # 32 for each sector that one warp's load or store touches


class _Contents(NamedTuple):
    faults: list[str]
    host_waits: int
    launches: list[Launch]


def _read(handle: ctypes.c_void_p) -> _Contents:
    fields, width = _driver.fields("sim_record_launches", handle), len(Launch._fields)
    rows = (fields[start : start + width] for start in range(0, len(fields), width))
    return _Contents(
        _driver.fields("sim_record_faults", handle),
        _driver.call("sim_record_host_waits", handle, result=ctypes.c_uint64),
        [Launch(name, *map(int, numbers)) for name, *numbers in rows],
    )


class Record:
    """Inside its block it shows what has run so far. Afterwards it is complete."""

    def __init__(self, handle: ctypes.c_void_p) -> None:
        self._source: ctypes.c_void_p | _Contents = handle

    def _contents(self) -> _Contents:
        return self._source if isinstance(self._source, _Contents) else _read(self._source)

    def close(self) -> None:
        """Ends the record. The end of its block does that."""
        if isinstance(handle := self._source, ctypes.c_void_p):
            self._source = _read(handle)
            _driver.call("sim_close_record", handle)

    @property
    def faults(self) -> list[str]:
        return self._contents().faults

    @property
    def host_waits(self) -> int:
        return self._contents().host_waits

    @property
    def launches(self) -> list[Launch]:
        return self._contents().launches

    def __repr__(self) -> str:
        faults, waits, launches = self._contents()
        return f"<record of {len(launches)} launches, {waits} host waits and {len(faults)} faults>"


@contextlib.contextmanager
def record() -> Iterator[Record]:
    """Collect the launches, host waits and faults of a block, from every thread.

    The end of the block runs the work that is still queued, to get its counts and faults.
    The block's faults are printed, and fail neither the script nor the test.
    """
    if not _driver.is_active():
        raise RuntimeError(
            "record() needs the simulator, and this process does not run on it; start it with "
            "`python -m tensorconv_ext.simulator`"
        )
    made = Record(ctypes.c_void_p(_driver.call("sim_open_record", result=ctypes.c_void_p)))
    with contextlib.closing(made):
        try:
            yield made
        except Exception:  # not after Ctrl-C, which has to end the program at once
            _driver.run_queued_work()
            raise
        _driver.run_queued_work()
