"""Loads the binary that was chosen as tensorconv_ext._C."""

from __future__ import annotations

import functools
import importlib.util
import sys
from importlib.machinery import ExtensionFileLoader
from types import ModuleType

from . import choice, stamp
from .toolkit import NoCudaError

NAME = "tensorconv_ext._C"


def _why_no_cuda() -> str:
    """A binary without CUDA may come from another machine, so the reason is looked up here."""
    if isinstance(cuda := choice.cuda(), NoCudaError):
        return str(cuda)
    return "the build with CUDA failed; `python -m tensorconv_ext build` tells why"


def _open() -> ModuleType:
    """Only the dynamic loader knows whether this machine has each symbol that a binary needs."""
    while True:
        binary = choice.find_or_build()
        spec = importlib.util.spec_from_file_location(NAME, binary)
        assert spec
        try:
            return importlib.util.module_from_spec(spec)
        except ImportError as error:
            if binary in choice.unloadable:  # this environment's own build fails too
                raise
            choice.unloadable[binary] = str(error)


@functools.cache
def _module() -> ModuleType:
    module = _open()
    without_cuda = str(module.__file__).endswith(f"-{stamp.HOST}.so")
    vars(module)["why_no_cuda"] = _why_no_cuda() if without_cuda else None
    assert isinstance(module.__loader__, ExtensionFileLoader)
    module.__loader__.exec_module(module)
    return module


def load() -> None:
    """A package that is imported anew gets new functions, which torch.compile has not seen."""
    sys.modules[NAME] = vars(sys.modules["tensorconv_ext"])["_C"] = _module()
