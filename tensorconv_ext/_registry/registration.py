"""The conversion and shape functions that users register for their own types."""

from __future__ import annotations

import inspect
import os
import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch

from . import attaching
from .tables import CONVERSIONS, KEYWORDS, NEVER_REGISTERED, SHAPES, Entry, Table, publish

_changing = threading.RLock()
# A forked child has only the forking thread, so a fork waits for any other thread's change.
os.register_at_fork(
    before=_changing.acquire, after_in_parent=_changing.release, after_in_child=_changing.release
)


class Registration:
    """The handle of a registered function. Only the two `register_*` functions make one.

    Raises:
        Nothing: `remove()` may be called any number of times, from any thread.

    Example:
        >>> class Meters:
        ...     pass
        >>> handle = tc.register_tensor_conversion_function(Meters, lambda m: torch.ones(1))
        >>> handle.remove()
        >>> tc.is_tensor_like(Meters())
        False
    """

    def __init__(self, table: Table, entry: Entry, attached: attaching.Attached) -> None:
        self._registered: tuple[Table, Entry, attaching.Attached] | None = table, entry, attached

    def remove(self) -> None:
        """Undo the registration. A second call does nothing, and neither raises."""
        with _changing:
            if self._registered is None:
                return
            (table, entry, attached), self._registered = self._registered, None
            table.remove(entry)
            publish()
            attaching.detach(attached)


def _checked_bases(base_type: object) -> tuple[type, ...]:
    bases = base_type if isinstance(base_type, tuple) else (base_type,)
    if not bases or not all(isinstance(base, type) for base in bases):
        raise TypeError(f"base_type is {base_type!r}, but it must be a type or a tuple of types")
    for base in bases:
        taken = [own for own in NEVER_REGISTERED if issubclass(own, base)]
        if taken or issubclass(base, torch.Tensor):
            raise TypeError(
                f"base_type {base.__name__} would take over the conversion of "
                f"{(taken or [torch.Tensor])[0].__name__}; register a narrower type"
            )
    return bases


def _declared_keywords(function: Callable[..., Any]) -> tuple[str, ...]:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a built-in without a signature
        return ()
    parameters = list(signature.parameters.values())
    named = {p.name for p in parameters[1:] if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)}
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        # **kwargs gets no as_ref: only a parameter of that name promises the object's own tensor.
        named |= set(KEYWORDS) - {"as_ref"}
    keywords = tuple(keyword for keyword in KEYWORDS if keyword in named)
    try:
        signature.bind(None, **dict.fromkeys(keywords))
    except TypeError as error:
        raise TypeError(
            f"conversion_func must take the value and any of the keywords {KEYWORDS}: {error}"
        ) from None
    return keywords


def _register(table: Table, base_type: object, function: Any, priority: float) -> Registration:
    bases = _checked_bases(base_type)
    if not callable(function):
        raise TypeError(f"conversion_func is {function!r}, but it must be callable")
    if not isinstance(priority, int | float):
        raise TypeError(f"priority is {priority!r}, but it must be a number")
    converts = table is CONVERSIONS
    entry = Entry(bases, function, _declared_keywords(function) if converts else (), priority)
    with _changing:
        attached = attaching.attach(bases if converts else ())
        for base in bases if converts else ():
            if not hasattr(base, "__torch_function__"):
                warnings.warn(
                    f"{base.__name__} takes no new attribute, so torch's functions will not accept "
                    "it; those of tensorconv_ext will",
                    stacklevel=3,
                )
        table.add(entry)
        publish()
        return Registration(table, entry, attached)


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: float = 100
) -> Registration:
    """Make instances of `base_type` work as tensors, here and in torch's own functions.

    Args:
        base_type: A type or a tuple of types. Subclasses and abstract base classes match.
        conversion_func: `(value, dtype=None, device=None, stride=None, requires_grad=None)`, which
            may declare fewer of these keywords, and returns a tensor or NotImplemented. If it also
            declares `as_ref`, it gets True when the tensor will be written to, and must then
            return the object's own. Without `as_ref`, a write to the object raises TypeError.
        priority: A smaller one runs first, and ties in the order of registration.

    Returns:
        A `Registration`, whose `remove()` undoes it.

    Raises:
        TypeError: `base_type` is no type, or would take over tensors or built-in numbers and
            sequences; the function cannot be called that way; or `priority` is no number.

    Example:
        >>> class Diagonal:
        ...     values = torch.tensor([1.0, 2.0])
        >>> handle = tc.register_tensor_conversion_function(Diagonal, lambda d: d.values.diag())
        >>> torch.trace(Diagonal())
        tensor(3.)
        >>> handle.remove()
    """
    return _register(CONVERSIONS, base_type, conversion_func, priority)


def register_tensor_shape_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[[Any], Any], priority: float = 100
) -> Registration:
    """Give the shape of instances of `base_type` without converting them.

    Args:
        base_type: A type or a tuple of types. Subclasses and abstract base classes match.
        conversion_func: Takes the value, and returns a sequence of integers or NotImplemented.
        priority: A smaller one runs first, and ties in the order of registration.

    Returns:
        A `Registration`, whose `remove()` undoes it.

    Raises:
        TypeError: `base_type` is no type, or would take over tensors or built-in numbers and
            sequences; the function is not callable; or `priority` is no number.

    Example:
        >>> class Identity:
        ...     order = 1000
        >>> handle = tc.register_tensor_shape_conversion_function(Identity, lambda m: [m.order] * 2)
        >>> tc.shape_of(Identity())
        torch.Size([1000, 1000])
        >>> handle.remove()
    """
    return _register(SHAPES, base_type, conversion_func, priority)
