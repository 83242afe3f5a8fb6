"""Chooses the binary for this process: the package's own, the cache's, or a new one."""

from __future__ import annotations

import contextlib
import functools
import warnings
from collections.abc import Iterator
from pathlib import Path

from . import architectures, cache, extension, seal, sources, stamp, toolkit
from .stamp import HOST, WITHOUT_KERNEL, Stamp
from .toolkit import NoCudaError, Toolkit

# The binaries that the dynamic loader has refused, as for an old C library, with its reasons.
unloadable: dict[Path, str] = {}


def _with_kernel() -> str:
    return stamp.key_of(architectures.wanted())


def _intact(folder: Path, stamps: list[Stamp]) -> Iterator[Path]:
    for binary in (folder / each.name for each in stamps):
        if binary not in unloadable and seal.is_intact(
            binary, repackaged=folder == sources.PACKAGE
        ):
            yield binary


def _working(folder: Path, here: Stamp) -> list[Stamp]:
    """With the kernel, then with CUDA, then without. Within each, this environment's own first."""
    found = (each for each in stamp.in_folder(folder) if each.works_in(here))
    return sorted(
        found, key=lambda s: (s.kind == HOST, s.kind == WITHOUT_KERNEL, s != here.of_kind(s.kind))
    )


def _shipped(here: Stamp) -> list[Stamp]:
    """The package's binaries. Their builder's flags hold unless TENSORCONV_CXXFLAGS has others."""
    stamps = _working(sources.PACKAGE, here)
    return [each for each in stamps if each.flags == here.flags or not stamp.extra_flags()]


def _of_kind(here: Stamp, kind: str) -> Iterator[Path]:
    yield from _intact(sources.PACKAGE, [each for each in _shipped(here) if each.kind == kind])
    cached = _working(cache.directory(), here)
    yield from _intact(
        cache.directory(), [s for s in cached if (s.kind, s.flags) == (kind, here.flags)]
    )


def _with_cuda(here: Stamp) -> Iterator[Path]:
    if here.cuda:
        yield from _of_kind(here, _with_kernel())
        # A shipped binary for other GPUs comes next, since this machine may have no compiler.
        yield from _intact(sources.PACKAGE, [each for each in _shipped(here) if each.cuda])
        yield from _of_kind(here, WITHOUT_KERNEL)


def cuda() -> Toolkit | NoCudaError:
    try:
        return toolkit.find()
    except NoCudaError as why:
        return why


@functools.cache  # `python -m tensorconv_ext build` comes here twice
def _tell_of_missing_cuda(why: str) -> None:
    cache.tell(f"warning: this build has no CUDA, though torch has, since {why}")


def _best_kind(here: Stamp, found: Toolkit | NoCudaError) -> str:
    if isinstance(found, Toolkit):
        return _with_kernel() if found.nvcc else WITHOUT_KERNEL
    if here.cuda:
        _tell_of_missing_cuda(str(found))
    return HOST


def _build(here: Stamp, found: Toolkit | NoCudaError) -> Path:
    name = here.of_kind(_best_kind(here, found)).name
    return extension.build(name, found if isinstance(found, Toolkit) else None)


def _build_unless_it_failed(here: Stamp, found: Toolkit | NoCudaError) -> Path:
    """Records a failure, so that later imports take the other binary without building again."""
    record = cache.directory() / f"{stamp.key_of(here, found, here.cuda and _with_kernel())}.failed"
    with contextlib.suppress(OSError):
        raise ImportError(record.read_text(encoding="utf-8"))
    try:
        return _build(here, found)
    except ImportError as error:
        if error.path:  # the log of a compiler that has refused
            with contextlib.suppress(OSError):
                record.write_text(f"{error}\n`python -m tensorconv_ext build` tries again", "utf-8")
        raise


def _why_it_must_compile(here: Stamp) -> Iterator[str]:
    yield from (f"A binary that was there does not load: {why}" for why in unloadable.values())
    if (shipped := stamp.in_folder(sources.PACKAGE)) and not _working(sources.PACKAGE, here):
        described = ", ".join(dict.fromkeys(each.described for each in shipped))
        yield f"The package has binaries for {described}. None works with this {here.described}"


def find_or_build() -> Path:
    """The binary that an import loads. One without CUDA is replaced once a toolkit is there."""
    here = stamp.current()
    if binary := next(_with_cuda(here), None):
        return binary
    found, host = cuda(), next(_of_kind(here, HOST), None)
    if host and isinstance(found, NoCudaError):
        return host
    other = next(_intact(sources.PACKAGE, _working(sources.PACKAGE, here)), host)
    try:
        return _build_unless_it_failed(here, found) if other else _build(here, found)
    except ImportError as error:
        if other:
            which = "without CUDA" if other == host else "without TENSORCONV_CXXFLAGS"
            warnings.warn(f"{error}\nThe build {which} is used", RuntimeWarning, stacklevel=2)
            return other
        error.msg = "\n".join([str(error), *_why_it_must_compile(here)])
        raise


def build_ahead() -> Path:
    """Also replaces a binary that lacks the kernel, or has it for other GPUs, if nvcc is there."""
    here, found = stamp.current(), cuda()
    has_nvcc = isinstance(found, Toolkit) and found.nvcc
    binary = None if has_nvcc else next(_with_cuda(here), None)
    return binary or next(_of_kind(here, _best_kind(here, found)), None) or _build(here, found)


def build_to_ship() -> Path:
    """For a wheel. It reuses no binary of another environment, or with flags like -march=native."""
    return _build(stamp.current(), cuda())
