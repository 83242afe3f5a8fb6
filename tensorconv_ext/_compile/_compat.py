"""What the traced functions use of torch's compiler beyond its public interface.

It is apart from the package's own `_compat`, since importing the compiler takes seconds.
"""

from __future__ import annotations

import types
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy, set_code_exec_strategy
from torch._dynamo import trace_rules
from torch._dynamo.comptime import ComptimeVar, comptime
from torch._dynamo.exc import SkipFrame
from torch._dynamo.guards import GuardBuilder, _get_closure_vars, install_guard
from torch._dynamo.source import AttrSource, GetItemSource, NumpyTensorSource
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._dynamo.variables import (
    BaseListVariable,
    ConstDictVariable,
    LazyVariableTracker,
    NumpyNdarrayVariable,
)

from .._registry.function_inputs import function_with_forward

_COMPUTED_SCALAR = object()  # stands for a NumPy scalar that the graph has made
# Deeper data breaks the graph and is converted outside it. This is no limit on the data: Dynamo
# spends many Python frames on each level, so tracing `_C.max_depth` of them raises RecursionError.
_TRACED_LEVELS = 16


def never_trace(module: str) -> None:
    """A call into the module or package breaks the graph, and its frames are not compiled."""
    trace_rules.add(module)


def never_compile_from(code: types.CodeType) -> None:
    """A call of the code from outside a graph runs as it is, and so does all that it calls."""
    set_code_exec_strategy(code, _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP))


def _guard_array(source: Any) -> None:
    """The compiler's own guards see an ndarray only as the tensor that torch makes of it."""
    behaved = AttrSource(AttrSource(source, "flags"), "behaved")  # writable and aligned
    install_guard(
        source.make_guard(GuardBuilder.TYPE_MATCH), behaved.make_guard(GuardBuilder.CONSTANT_MATCH)
    )


def _fake_of(variable: Any) -> Any:
    return ComptimeVar(variable).as_fake()


def _leave_frame_for(value: object) -> None:
    """The compiler makes a read-only ndarray writable for good, and crashes on a uint64 scalar.

    It would do so at a graph break too, where it looks at everything on the stack.
    """
    if type(value) is np.ndarray and not value.flags.writeable:
        raise SkipFrame("tensorconv_ext must convert a read-only ndarray outside the compiler")
    if isinstance(value, np.uint64):
        raise SkipFrame("tensorconv_ext must convert a uint64 scalar outside the compiler")


def _is_clone(tensor: torch.Tensor, array: Any) -> bool:
    """Whether the tensor could have shared the array's memory, and does not."""
    same_layout = array.strides == tuple(step * array.itemsize for step in tensor.stride())
    shareable = tensor.is_cpu and array.size > 0 and array.flags.aligned and same_layout
    return bool(shareable and tensor.data_ptr() != array.ctypes.data)


def _viewed_inputs(variable: Any) -> Iterator[object]:
    """The real array under one that the traced code has already looked at, or under a view of it.

    The compiler has made that input writable. If it was not, the compiler kept a clone of it as its
    example, which is the only trace that is left.
    """
    root, fake = InstructionTranslator.current_tx(), _fake_of(variable)
    for node in root.output.root_tracer.graph.find_nodes(op="placeholder"):
        given = node.meta["grapharg"]
        if not isinstance(given.source, NumpyTensorSource) or given.fake_tensor is None:
            continue
        if not torch._C._is_alias_of(fake, given.fake_tensor):  # type: ignore[attr-defined]
            continue
        _guard_array(given.source.base)
        scope = {**_get_closure_vars(), "L": root.f_locals, "G": root.f_globals}
        array, example = eval(given.source.base.name, scope), given.example
        if type(array) is np.ndarray and _is_clone(example, array):
            array.flags.writeable = False
        _leave_frame_for(array)
        yield array


def _values(value: object, source: Any, depth: int) -> Iterator[tuple[object, Any]]:
    if not isinstance(value, list | tuple | dict) or depth == _TRACED_LEVELS:
        yield value, source
        return
    is_dict = isinstance(value, dict)
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        # Arrays in a dict are never traced, so they need no guard and no source.
        yield from _values(
            item, None if is_dict else source and GetItemSource(source, key), depth + 1
        )


def _leaves(variable: Any, depth: int = 0) -> Iterator[tuple[object, Any]]:
    """The real objects in a traced value that come from outside the graph, with their sources."""
    if isinstance(variable, LazyVariableTracker) and not variable.is_realized():
        yield from _values(variable.peek_value(), variable.source, depth)
        return
    variable = variable.realize()
    if isinstance(variable, BaseListVariable | ConstDictVariable):
        items = variable.items.values() if isinstance(variable.items, dict) else variable.items
        if depth == _TRACED_LEVELS:
            yield [], None
            return
        for item in items:
            yield from _leaves(item, depth + 1)
    elif isinstance(variable, NumpyNdarrayVariable):
        yield from ((array, None) for array in _viewed_inputs(variable))
        if variable.source is None and _fake_of(variable).ndim == 0:
            yield _COMPUTED_SCALAR, None


def _break(context: Any) -> None:
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    while tracer is not None and tracer.f_globals.get("__package__") == __package__:
        for variable in tracer.symbolic_locals.values():
            # At a break it would come out as a 0-d ndarray, which converts by other rules.
            if any(value is _COMPUTED_SCALAR for value, _ in _leaves(variable)):
                raise SkipFrame("tensorconv_ext must convert a NumPy scalar outside the compiler")
        tracer = tracer.parent
    context.graph_break("tensorconv_ext converts this data outside the graph")


def break_graph() -> None:
    """Only for code that the compiler is tracing."""
    comptime(_break)


def _admit(context: Any) -> None:
    tracer = context._i_will_not_complain_if_bc_breaks_InstructionTranslator()
    traceable = True
    for value, source in _leaves(tracer.symbolic_locals["data"]):
        _leave_frame_for(value)
        if isinstance(value, np.ndarray):
            traceable &= type(value) is np.ndarray and value.flags.aligned
            if traceable and source is not None:
                _guard_array(source)
        elif isinstance(value, np.generic) and source is not None:
            install_guard(source.make_guard(GuardBuilder.TYPE_MATCH))
        elif isinstance(value, list | tuple):  # nested too deeply
            traceable = False
    if not traceable:
        _break(context)


def admit_arrays(data: object) -> None:
    """Leaves the graph unless each ndarray in the data can be shared as it is, in every later call.

    It has to come before any other use of the data, since the compiler looks at a value only once
    the value is used.
    """
    comptime(_admit)


def _require_resolved(context: Any) -> None:
    fake = context.get_local("tensor").as_fake()
    if fake.is_conj() or fake.is_neg():
        context.graph_break("tensorconv_ext exports a conjugate or negative view outside the graph")


def require_resolved(tensor: torch.Tensor) -> None:
    """Breaks the graph at a conjugate or negative bit, for which traced code cannot ask."""
    comptime(_require_resolved)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def in_function_forward() -> bool:
    """Whether the traced code is the forward() of an autograd.Function that may lose a gradient."""
    output = InstructionTranslator.current_tx().output
    if output.current_tracer.source_target == "autograd.Function":
        return True
    if not torch.is_grad_enabled():  # forward() may be compiled as a frame of its own
        return not torch._C._is_fwd_grad_enabled() and not torch.is_inference_mode_enabled()
    tracer: Any = output.current_tx  # it is inlined if no tensor among its inputs requires grad
    while tracer is not None and not function_with_forward(tracer.f_code):
        tracer = tracer.parent
    return tracer is not None


def _leave(context: Any) -> None:
    raise SkipFrame("tensorconv_ext must convert this object outside the compiler")


def leave_frame() -> None:
    """Unlike a graph break, it lets the function that is being compiled run as its own code."""
    comptime(_leave)
