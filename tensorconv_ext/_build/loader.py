"""Loads the binary that matches this environment as tensorconv_ext._C."""

from __future__ import annotations

import functools
import importlib.machinery
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

from . import cache, extension, seal, sources, stamp, toolkit
from .toolkit import NoCudaError, Toolkit

NAME = "tensorconv_ext._C"


def _intact(current: str, kind: str) -> Iterator[Path]:
    """The package's own binary of that kind, then the cache's."""
    for folder in (sources.PACKAGE, cache.directory()):
        binary = folder / stamp.binary_name(current, kind)
        if seal.is_intact(binary, repackaged=folder == sources.PACKAGE):
            yield binary


def _with_cuda(current: str) -> Iterator[Path]:
    yield from _intact(current, stamp.with_kernel())
    # Whoever built the wheel chose its GPUs, and this machine may have no compiler.
    shipped = sources.PACKAGE.glob(stamp.binary_name(current, "cuda*"))
    yield from (binary for binary in shipped if seal.is_intact(binary, repackaged=True))
    yield from _intact(current, stamp.WITHOUT_KERNEL)


def _cuda() -> Toolkit | NoCudaError:
    try:
        return toolkit.find()
    except NoCudaError as why:
        return why


@functools.cache  # `python -m tensorconv_ext build` comes here twice
def _tell_of_missing_cuda(why: str) -> None:
    import torch

    if torch.version.cuda:
        cache.tell(f"warning: this build has no CUDA, though torch has, since {why}")


def _best_possible(current: str, cuda: Toolkit | NoCudaError) -> Path:
    if isinstance(cuda, NoCudaError):
        _tell_of_missing_cuda(str(cuda))
        kind = stamp.HOST
    else:
        kind = stamp.with_kernel() if cuda.nvcc else stamp.WITHOUT_KERNEL
    name, found = stamp.binary_name(current, kind), cuda if isinstance(cuda, Toolkit) else None
    return next(_intact(current, kind), None) or extension.build(name, found)


def find_or_build() -> Path:
    """The binary that an import loads. One without CUDA is replaced once a toolkit is there."""
    current = stamp.current()
    if binary := next(_with_cuda(current), None):
        return binary
    cuda, host = _cuda(), next(_intact(current, stamp.HOST), None)
    if host and isinstance(cuda, NoCudaError):
        return host
    try:
        return _best_possible(current, cuda)
    except ImportError as error:
        if not host:
            raise
        warnings.warn(f"{error}\nThe build without CUDA is used", RuntimeWarning, stacklevel=2)
        return host


def build_ahead() -> Path:
    """Also replaces a binary that lacks the kernel, or has it for other GPUs, if nvcc is there."""
    current, cuda = stamp.current(), _cuda()
    if isinstance(cuda, Toolkit) and cuda.nvcc:
        return _best_possible(current, cuda)
    return next(_with_cuda(current), None) or _best_possible(current, cuda)


def _why_no_cuda() -> str:
    """For a binary without it. That may have been built elsewhere, so the reason is not in it."""
    if isinstance(cuda := _cuda(), NoCudaError):
        return str(cuda)
    return "the build with CUDA failed; `python -m tensorconv_ext build` tells why"


@functools.cache
def _module() -> ModuleType:
    path = str(find_or_build())
    loader = importlib.machinery.ExtensionFileLoader(NAME, path)
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(NAME, loader, origin=path)
    )
    module.__file__ = path
    vars(module)["why_no_cuda"] = _why_no_cuda() if path.endswith(f"-{stamp.HOST}.so") else None
    loader.exec_module(module)
    return module


def load() -> None:
    """A package that is imported anew gets new functions, which torch.compile has not seen."""
    sys.modules[NAME] = vars(sys.modules["tensorconv_ext"])["_C"] = _module()
