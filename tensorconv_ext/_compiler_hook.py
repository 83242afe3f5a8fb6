"""Tells torch.compile about our functions once it is imported, which takes it seconds."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

_COMPILER = "torch._dynamo"


def _register() -> None:
    importlib.import_module("tensorconv_ext._traceable")


class _Watcher:
    """A finder that finds nothing itself, but adds a last step to the compiler's import."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != _COMPILER or self.searching:
            return None
        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_register(module: ModuleType) -> None:
            execute(module)
            if module.__name__ == _COMPILER:
                # The import system would bind this name only after we return.
                vars(sys.modules["torch"])["_dynamo"] = module
                _register()

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def install() -> None:
    if _COMPILER in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())
