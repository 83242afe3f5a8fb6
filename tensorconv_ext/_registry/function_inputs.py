"""A registered object that is given to an autograd.Function, which would lose its gradient.

Function.apply dispatches to no __torch_function__, and takes whatever is no tensor for a constant.
The first that we see of such an object is its conversion inside of forward().
"""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

import torch
from torch.autograd import Function, forward_ad
from torch.autograd.graph import get_gradient_edge

from .. import _compat


def _frames_from(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def _arguments_of(frame: FrameType) -> list[Any]:
    names, rest, keywords, values = inspect.getargvalues(frame)
    found = [values.get(name) for name in names]
    if rest and isinstance(more := values.get(rest), tuple | list):
        found += more
    if keywords and isinstance(named := values.get(keywords), dict):
        found += named.values()
    return found


@functools.lru_cache(maxsize=256)
def function_with_forward(code: CodeType) -> str | None:
    """The name of the Function whose forward() has this code, under any decorators."""
    pending: list[Any] = [Function]
    while pending:
        cls = pending.pop()
        if getattr(inspect.unwrap(cls.forward), "__code__", None) == code:
            return str(cls.__name__)
        pending += type.__subclasses__(cls)
    return None


def _has_other_leaves(tensor: torch.Tensor, inputs: list[torch.Tensor]) -> bool:
    """Whether the tensor's gradient reaches a leaf other than through the Function's inputs."""
    pending, seen = [get_gradient_edge(tensor).node], {get_gradient_edge(t).node for t in inputs}
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            if not node.next_functions:
                return True
            pending += [following for following, _ in node.next_functions if following is not None]
    return False


class _Tracer:
    """The thread's trace function, without which no frame's own runs. It traces no new frame."""

    called = False

    def __call__(self, frame: FrameType, event: str, argument: object) -> None:
        self.called = True

    def runs(self) -> bool:
        """Calling this is itself an event. Python reports none inside of a debugger's prompt."""
        return self.called


def _raise_after_apply(forward: FrameType, message: str) -> None:
    """Raises in the caller of apply() if that runs in grad mode.

    apply() turns grad mode off and keeps no record of it that Python could read. So the callers
    of forward() are traced, until one of them takes a step with forward-mode AD turned on again.
    Where Python cannot trace, the grad mode stays unknown, and the error becomes a warning.
    """
    callers = [(f, f.f_trace, f.f_trace_opcodes) for f in _frames_from(forward.f_back)]
    previous, tracer = sys.gettrace(), _Tracer()
    if isinstance(previous, _Tracer) or not callers:
        return

    def restore() -> None:
        for caller, trace, opcodes in callers:
            caller.f_trace, caller.f_trace_opcodes = trace, opcodes
        if sys.gettrace() is tracer:
            sys.settrace(previous)

    def step(frame: FrameType, event: str, argument: object) -> None:
        if _compat.forward_mode_enabled():
            restore()
            if event != "exception" and torch.is_grad_enabled():
                raise TypeError(message)

    for caller, _, _ in callers:
        caller.f_trace, caller.f_trace_opcodes = step, True
    with contextlib.suppress(Exception):  # an audit hook may refuse
        sys.settrace(tracer)
    if not tracer.runs():
        restore()
        warnings.warn(f"unless grad mode is off, {message}", RuntimeWarning, stacklevel=3)


def convert_in_forward(convert: Callable[..., Any], value: object, **hints: Any) -> Any:
    """The compiled module calls a conversion through this while forward-mode AD is turned off."""
    for frame in _frames_from(inspect.currentframe()):
        name = function_with_forward(frame.f_code)
        if name and any(given is value for given in _arguments_of(frame)):
            break
    else:
        return convert(value, **hints)

    inputs = [t for t in _arguments_of(frame) if isinstance(t, torch.Tensor) and t.requires_grad]
    # A checkpoint runs its function again in backward(), where gradients do reach the object.
    if inputs and "checkpoint" in name.lower():
        return convert(value, **hints)
    message = (
        f"this {type(value).__name__} converts to a tensor that requires grad, but {name}.apply() "
        "takes it for a constant, so its gradient would be lost; pass "
        "tensorconv_ext.as_tensor() of it, detached if it is to be a constant"
    )
    with torch.enable_grad(), _compat.enable_forward_mode():
        tensor = convert(value, **hints)
        if not isinstance(tensor, torch.Tensor):
            return tensor
        if forward_ad.unpack_dual(tensor).tangent is not None:
            raise TypeError(message)
        loses_gradient = tensor.requires_grad and _has_other_leaves(tensor, inputs)
    if loses_gradient:
        _raise_after_apply(frame, message)
    return tensor if tensor.is_leaf or torch.is_grad_enabled() else tensor.detach()
