"""One array's protocols, each against its specification and all against each other."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import os
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from .. import _C
from . import dlpack, interfaces, lifetimes, ordering
from .description import Declined, Description, Fault, Unsafe

_LEGACY_DLPACK, _BUFFER = f"{dlpack.PROTOCOL} without max_version", "the buffer protocol"
# Each name starts with the attribute that offers the protocol. Every object is asked for a buffer.
_PARSERS: dict[str, Callable[[Any], Description]] = {
    interfaces.CUDA_INTERFACE: interfaces.read_cuda_interface,
    "__array_interface__": interfaces.read_array_interface,
    _BUFFER: interfaces.read_buffer,
    "__array_struct__": interfaces.read_array_struct,
    dlpack.PROTOCOL: dlpack.read,
    _LEGACY_DLPACK: functools.partial(dlpack.read, versioned=False),
    interfaces.ARROW: interfaces.read_arrow,
    "__array__": interfaces.read_array_method,
}
# References that make up for those which a faulty deleter has dropped.
_NEVER_DROPPED: list[object] = []


def _is_pinned(found: Description) -> bool:
    fields = {"version": 3, "shape": (1,), "typestr": "|u1", "data": (found.address, False)}
    offer = types.SimpleNamespace(__cuda_array_interface__=fields)
    return _C.explain(offer).action != "refuse"


def _host_can_read(found: Description) -> bool:
    """True for managed memory. write() fails on an address where a read would crash."""
    ends = os.pipe()
    try:
        return os.write(ends[1], (ctypes.c_char * 1).from_address(found.address)) == 1
    except OSError:
        return False
    finally:
        for end in ends:
            os.close(end)


def _differences(a: Description, b: Description) -> Iterator[str]:
    if b.protocol == interfaces.ARROW and len(a.shape) != len(b.shape):
        # Arrow has one axis, and each library has its own way to fold more into it.
        if math.prod(a.shape) == math.prod(b.shape) and a.values() != b.values():
            yield "the values"
    elif a.shape != b.shape:
        yield f"the shape: {a.shape} and {b.shape}"
    elif a.item_size != b.item_size or (a.dtype and b.dtype and a.dtype != b.dtype):
        names = (f.dtype or f"{f.item_size} raw bytes" for f in (a, b))
        yield "the dtype: {} and {}".format(*names)
    elif a.shares and b.shares and not a.empty:
        if a.address != b.address:
            yield f"the address: {a.address:#x} and {b.address:#x}"
        elif a.steps() != b.steps():
            yield f"the strides, in bytes: {a.strides} and {b.strides}"
    elif not a.empty and a.dtype != "object" and a.values() != b.values():
        yield "the values"


class Audit:
    def __init__(self, make: Callable[[], Any]) -> None:
        self.make = make
        self.findings: list[tuple[tuple[str, ...], str]] = []  # the protocols, and what is wrong
        self.devices: set[int] = set()
        self.takes_no_stream = ""  # the protocol, whose ordering then cannot be checked

    def note(self, protocol: str, findings: str | Iterable[str]) -> None:
        for finding in [findings] if isinstance(findings, str) else findings:
            self.findings.append(((protocol,), finding))

    @contextlib.contextmanager
    def checking(self, protocol: str) -> Iterator[None]:
        """What goes wrong inside is a finding, and the other checks go on."""
        try:
            yield
        except (Declined, BufferError):
            pass
        except Fault as fault:
            self.note(protocol, str(fault))
            if isinstance(fault, Unsafe):
                raise
        except Exception as error:
            self.note(protocol, f"it raises {error!r}")

    def settle(self) -> None:
        """Lets the devices finish, and with them the releases that wait for their work."""
        for device in self.devices:
            torch.cuda.synchronize(device)
            _C.finish_releases(device)

    def check_memory(self, array: Any, found: Description) -> None:
        if found.empty or not found.item_size:
            return
        self.note(found.protocol, lifetimes.check_against_owner(array, found))
        try:
            place = found.where()
        except ValueError as error:
            raise Fault(f"it describes no memory ({error})") from None
        if place.type == "cuda":
            self.devices.add(place.index)
        if found.device is not None and place != torch.device("cuda", found.device):
            raise Fault(f"it names the device cuda:{found.device}, but its pointer is on {place}")
        if found.on_device and place.type == "cpu" and not _is_pinned(found):
            raise Fault("its pointer is host memory that no CUDA device can reach")
        if not found.on_device and place.type == "cuda" and not _host_can_read(found):
            raise Fault("its pointer is device memory, which the host cannot read")
        if lifetimes.is_freed(found, place):
            raise Fault("its pointer leads into freed memory; the array has to hold what it offers")

    def read_all(self, array: Any) -> list[Description]:
        described = []
        for protocol, read in _PARSERS.items():
            if protocol == _LEGACY_DLPACK and any(dlpack.PROTOCOL in f[0] for f in self.findings):
                continue  # the legacy capsule would repeat those findings
            with self.checking(protocol):
                if protocol == _BUFFER or getattr(array, protocol.split()[0], None) is not None:
                    found = read(array)
                    found.protocol = protocol
                    self.check_memory(array, found)
                    described.append(found)
                    self.settle()
        return described

    def disagree(self, a: Description, b: Description, what: str) -> None:
        self.findings.append(((a.protocol, b.protocol), f"they disagree on {what}"))

    def compare(self, described: list[Description]) -> None:
        """Compares each description with the first, and each read-only flag with the first one."""
        for other in described[1:]:
            for what in _differences(described[0], other):
                self.disagree(described[0], other, what)
        flagged = [found for found in described if found.shares and found.readonly is not None]
        for other in flagged[1:]:
            if other.readonly != flagged[0].readonly:
                flags = f"{flagged[0].readonly} and {other.readonly}"
                self.disagree(flagged[0], other, f"the read-only flag: {flags}")
        legacy = [f for f in described if dlpack.PROTOCOL in f.protocol and f.readonly is None]
        if legacy and flagged and all(found.readonly for found in flagged):
            self.note(
                legacy[0].protocol,
                "a legacy capsule has no read-only flag, so it must raise BufferError for this "
                "read-only array",
            )

    def check_lifetimes(self, array: Any, found: Description) -> None:
        read, note = _PARSERS[found.protocol], functools.partial(self.note, found.protocol)
        with self.checking(found.protocol):
            note(lifetimes.check_references(array, lambda: read(array), self.settle))
            if found.protocol in (dlpack.PROTOCOL, _LEGACY_DLPACK):
                note(dlpack.check_deleter(array, versioned=found.protocol == dlpack.PROTOCOL))
                note(lifetimes.check_keeps_alive(self.make, read))
            if found.protocol == dlpack.PROTOCOL:
                note(dlpack.check_copy_option(array, found))
            if found.protocol == dlpack.PROTOCOL and found.device is not None:
                try:
                    dlpack.read(array, stream=_C.LEGACY_STREAM)
                except TypeError as error:
                    self.takes_no_stream = found.protocol
                    note(f"it takes no stream, which each consumer on a device passes ({error})")

    def check_write(
        self, array: Any, described: list[Description], write: Callable[[Any], object]
    ) -> None:
        streamed = [f.protocol for f in described if f.on_device and f.protocol != _LEGACY_DLPACK]
        for protocol in streamed:
            try:
                if protocol != self.takes_no_stream:
                    self.note(protocol, ordering.check(self.make, write, protocol))
            except Declined:
                self.note(protocol, "it declines a consumer on a stream of its own")
            except Fault as fault:
                self.note(protocol, str(fault))
        if not streamed:
            self.check_host_write(array, described[0], write)

    def check_host_write(
        self, array: Any, first: Description, write: Callable[[Any], object]
    ) -> None:
        """A protocol that gives a stale copy disagrees with the others after a write."""
        before, findings = first.values(), len(self.findings)
        write(array)
        self.compare(described := self.read_all(array))
        if described and described[0].values() == before and len(self.findings) == findings:
            self.note(
                first.protocol,
                "write() changes none of the values that it shows, so it may be a stale copy",
            )

    def check_all(self, array: Any, write: Callable[[Any], object] | None) -> None:
        described = self.read_all(array)
        if not described and not self.findings:
            self.note(type(array).__name__, "it offers no protocol, or declines each")
        self.compare(described)
        for found in described:
            self.check_lifetimes(array, found)
        if write is not None and described and not described[0].empty:
            self.check_write(array, described, write)

    def run(self, write: Callable[[Any], object] | None) -> list[str]:
        array = self.make()
        # With spare references, a deleter that drops too many frees nothing.
        spare = lifetimes.reachable(array) * 256
        try:
            self.check_all(array, write)
        except Unsafe:
            _NEVER_DROPPED.append(spare)
        return [f"{' and '.join(names)}: {what}" for names, what in dict.fromkeys(self.findings)]
