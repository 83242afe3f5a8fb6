"""Tells torch.compile about our functions once it is imported, which takes it seconds."""

from __future__ import annotations

import importlib
import importlib.util
import sys
import warnings
from importlib.machinery import ModuleSpec
from types import ModuleType

from .._compat import COMPILER_MODULE


def _register() -> None:
    # torch's optimizers import the compiler too, so no failure here may reach the importer.
    try:
        importlib.import_module(".traced", __package__)
    except Exception as error:
        warnings.warn(
            f"tensorconv_ext cannot register with torch.compile ({error!r}), so its functions "
            "will break the graph",
            RuntimeWarning,
            stacklevel=2,
        )


def _remove_watchers() -> None:
    """Those of an earlier import of the package too, whose class is another object."""
    # Another thread may be iterating over the list, so it is replaced and not changed.
    sys.meta_path = [finder for finder in sys.meta_path if type(finder).__module__ != __name__]


class _Watcher:
    """A finder that finds nothing itself, but adds a last step to the compiler's import."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != COMPILER_MODULE or self.searching:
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
            if module.__name__ == COMPILER_MODULE:
                # The import system would bind this name only after we return.
                package, _, attribute = COMPILER_MODULE.partition(".")
                setattr(sys.modules[package], attribute, module)
                _remove_watchers()
                _register()

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def install() -> None:
    _remove_watchers()
    if COMPILER_MODULE in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _Watcher())
