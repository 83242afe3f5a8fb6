"""Loads the binary that matches this environment as tensorconv_ext._C."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import sys
from pathlib import Path

from . import cache, stamp, toolkit

NAME = "tensorconv_ext._C"


def find_or_build() -> Path:
    current = stamp.current()
    for cuda in (True, False):
        for folder in (stamp.PACKAGE, cache.directory()):
            binary = folder / stamp.binary_name(current, cuda=cuda)
            if binary.is_file():
                return binary
    return cache.build(current)


def build_ahead() -> Path:
    """Also replaces a binary without CUDA, if a toolkit has been installed since."""
    current = stamp.current()
    binary = find_or_build()
    if binary.name != stamp.binary_name(current, cuda=True) and toolkit.available():
        return cache.build(current)
    return binary


def load() -> None:
    if NAME in sys.modules:
        return
    path = str(find_or_build())
    loader = importlib.machinery.ExtensionFileLoader(NAME, path)
    module = importlib.util.module_from_spec(
        importlib.machinery.ModuleSpec(NAME, loader, origin=path)
    )
    module.__file__ = path
    loader.exec_module(module)
    sys.modules[NAME] = module
    vars(sys.modules["tensorconv_ext"])["_C"] = module
