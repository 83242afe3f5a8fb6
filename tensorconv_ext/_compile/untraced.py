"""The rest of the package runs outside the graph.

It hands foreign arrays around, which the compiler would convert by rules of its own.
"""

from __future__ import annotations

import inspect
import pkgutil
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import torch

from .._pickles import public_objects
from . import _compat

_PACKAGE = __name__.partition(".")[0]
_TRACED_MODULES = ("_C", "_compat", "_compile", "_registry", "legacy")


def _home_of(function: Callable[..., Any]) -> str:
    """The module with its code. A public function's `__module__` is the path that users import."""
    return str(getattr(inspect.unwrap(function), "__globals__", {}).get("__name__"))


def _code_in(module: types.ModuleType) -> Iterator[types.CodeType]:
    """Of the functions and the methods that the module defines."""
    values = list(vars(module).values())
    members = [member for value in values if type(value) is type for member in vars(value).values()]
    for value in (*values, *members):
        if inspect.isfunction(value) and _home_of(value) == module.__name__:
            yield inspect.unwrap(value).__code__


def _substitute(function: Callable[..., Any]) -> Callable[..., Any]:
    """It keeps the compiler's hands off read-only arrays among the arguments."""
    body = None
    if function.__module__ == f"{_PACKAGE}.legacy":
        # A copy can be traced, whereas a call of the function itself would come back here.
        body = types.FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__
        )
        body.__kwdefaults__ = function.__kwdefaults__
        _compat.never_compile_from(function.__code__)

    def traced(*args: Any, **kwargs: Any) -> Any:
        _compat.admit_arrays((args, kwargs))
        if body is not None:
            return body(*args, **kwargs)
        _compat.break_graph()

    return traced


def keep_out_of_graphs(replaced: list[object]) -> None:
    """`replaced` are the functions that have a traced version already."""
    package = sys.modules[_PACKAGE]
    parts = {module.name for module in pkgutil.iter_modules(package.__path__)}
    untraced = sorted(filter(str.isidentifier, parts.difference(_TRACED_MODULES)))
    for part in untraced:
        _compat.never_trace(f"{_PACKAGE}.{part}")
    # The compiler would still take up what they call: a wrapped function, or a library's own code.
    for name, module in sys.modules.copy().items():
        if name.startswith(f"{_PACKAGE}.") and name.split(".")[1] in untraced:
            for code in _code_in(module):
                _compat.never_compile_from(code)
    for _, function in public_objects(package):
        is_traced = function in replaced or "._registry." in _home_of(function)
        if inspect.isroutine(function) and not is_traced:
            torch.compiler.substitute_in_graph(function, skip_signature_check=True)(
                _substitute(function)
            )
