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

Parser = Callable[[Any], Description]
_LEGACY_DLPACK = f"{dlpack.PROTOCOL} without max_version"
# By name: the attribute that offers it, and its parser. Every object is asked for a buffer.
_PROTOCOLS: dict[str, tuple[str | None, Parser]] = {
    interfaces.CUDA_INTERFACE: (interfaces.CUDA_INTERFACE, interfaces.read_cuda_interface),
    "__array_interface__": ("__array_interface__", interfaces.read_array_interface),
    "the buffer protocol": (None, interfaces.read_buffer),
    "__array_struct__": ("__array_struct__", interfaces.read_array_struct),
    dlpack.PROTOCOL: (dlpack.PROTOCOL, dlpack.read),
    _LEGACY_DLPACK: (dlpack.PROTOCOL, dlpack.read_legacy),
    interfaces.ARROW: (interfaces.ARROW, interfaces.read_arrow),
    "__array__": ("__array__", interfaces.read_array_method),
}
# References that make up for those which a faulty deleter has dropped.
_NEVER_DROPPED: list[object] = []


def _is_pinned(found: Description) -> bool:
    fields = {"version": 3, "shape": (1,), "typestr": "|u1", "data": (found.address, False)}
    offer = types.SimpleNamespace(__cuda_array_interface__=fields)
    return _C.explain(offer).action != "refuse"


def _host_can_read(found: Description) -> bool:
    """It can read managed memory. The kernel tells that without the risk of a crash."""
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
        self.findings: list[str] = []
        self.devices: set[int] = set()

    def note(self, protocol: str, findings: Iterable[str] | str | None) -> None:
        for finding in [findings] if isinstance(findings, str) else findings or ():
            if finding:
                self.findings.append(f"{protocol}: {finding}")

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
        if fault := lifetimes.check_bounds(array, found):
            raise Fault(fault)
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
        self.note(found.protocol, lifetimes.check_write_protection(array, found))

    def read_all(self, array: Any) -> list[Description]:
        described = []
        for protocol, (attribute, read) in _PROTOCOLS.items():
            if protocol == _LEGACY_DLPACK and any(dlpack.PROTOCOL in f for f in self.findings):
                continue  # it would repeat them
            with self.checking(protocol):
                if attribute is None or getattr(array, attribute, None) is not None:
                    found = read(array)
                    self.check_memory(array, found)
                    described.append(found)
                    self.settle()
        return described

    def compare(self, described: list[Description]) -> None:
        """Each with the first, and each flag with the first flag."""
        for other in described[1:]:
            for what in _differences(described[0], other):
                self.note(
                    f"{described[0].protocol} and {other.protocol}", f"they disagree on {what}"
                )
        flagged = [found for found in described if found.shares and found.readonly is not None]
        for other in flagged[1:]:
            if other.readonly != flagged[0].readonly:
                self.note(
                    f"{flagged[0].protocol} and {other.protocol}",
                    f"they disagree on the read-only flag: {flagged[0].readonly} and "
                    f"{other.readonly}",
                )
        legacy = [f for f in described if dlpack.PROTOCOL in f.protocol and f.readonly is None]
        if legacy and flagged and all(found.readonly for found in flagged):
            self.note(
                legacy[0].protocol,
                "a legacy capsule has no read-only flag, so it must raise BufferError for this "
                "read-only array",
            )

    def check_lifetimes(self, array: Any, found: Description) -> None:
        read = _PROTOCOLS[found.protocol][1]
        note = functools.partial(self.note, found.protocol)
        with self.checking(found.protocol):
            note(lifetimes.check_references(array, lambda: read(array), self.settle))
            if dlpack.PROTOCOL in found.protocol:
                note(dlpack.check_deleter(array, versioned=found.protocol == dlpack.PROTOCOL))
                note(lifetimes.check_keeps_alive(self.make, read))
            if found.protocol == dlpack.PROTOCOL:
                note(dlpack.check_copy_option(array, found))
                if found.device is not None:
                    note(dlpack.check_stream_option(array))

    def check_write(
        self, array: Any, described: list[Description], write: Callable[[Any], object]
    ) -> None:
        streamed = [
            found.protocol
            for found in described
            if found.on_device and found.protocol != _LEGACY_DLPACK
        ]
        for protocol in streamed:
            if any("takes no stream" in f and protocol in f for f in self.findings):
                continue
            try:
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
        """It shows which protocols give a stale copy."""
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
        spare = lifetimes.reachable(array) * 256  # a deleter that lets go too often frees nothing
        try:
            self.check_all(array, write)
        except Unsafe:
            _NEVER_DROPPED.append(spare)
        return list(dict.fromkeys(self.findings))
