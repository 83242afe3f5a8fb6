"""Changes one private interface at a time, as a later release of torch might.

torch's own code needs those names, so a change shows only to code of tensorconv_ext. Each case runs
in a fork of a process that has imported torch and not yet the package.
"""

import importlib
import json
import os
import pkgutil
import sys
import traceback
import warnings


def _broken(*args, **kwargs):
    raise TypeError("this release takes other arguments")


def change(path, how):
    """`path` is "module:name" or "module:Class.name". Returns a list that counts our look-ups."""
    module, _, qualified = path.partition(":")
    parent, _, name = qualified.rpartition(".")
    owner = pkgutil.resolve_name(f"{module}:{parent}") if parent else sys.modules[module]
    uses = []
    if how == "removed":  # for a name that torch can do without
        delattr(owner, name)
        return [name]

    def seen_by_us(find):
        def look_up(self, attribute):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if attribute != name or not caller.startswith("tensorconv_ext"):
                return find(self, attribute)
            uses.append(caller)
            if how == "broken":
                return _broken
            raise AttributeError(f"{name} has been renamed")

        return look_up

    if parent:
        owner.__getattribute__ = seen_by_us(owner.__getattribute__)
    else:
        members = {"__getattribute__": seen_by_us(type(owner).__getattribute__), "__slots__": ()}
        owner.__class__ = type("module", (type(owner),), members)
    return uses


def _case(path, how, run):
    uses = change(path, how)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        importlib.import_module("tensorconv_ext")
        outcome = run()
    ours = [str(w.message) for w in caught if str(w.message).startswith("tensorconv_ext")]
    return {"used": bool(uses), "warnings": ours, "outcome": outcome}


def report(cases, run):
    """Prints JSON: for each [path, how], whether we used the name, our warnings and run()."""
    results = []
    for path, how in cases:
        reading, writing = os.pipe()
        if (child := os.fork()) == 0:
            try:
                result = _case(path, how, run)
            except BaseException:
                result = {"crash": traceback.format_exc()}
            os.write(writing, json.dumps(result).encode())
            os._exit(0)
        os.close(writing)
        with open(reading) as pipe:
            results.append(json.loads(pipe.read()))
        os.waitpid(child, 0)
    print(json.dumps(results))


def differences_from_eager():
    """The names of the programs whose compiled run differs from their plain one."""
    import numpy as np
    import torch

    import tensorconv_ext as tc
    from support.arrays import read_only
    from support.compiling import outcome
    from support.registering import Box, unbox

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, box):
            return torch.mul(box, box)

        @staticmethod
        def backward(ctx, grad):
            return None

    registration = tc.register_tensor_conversion_function(Box, unbox)
    array, protected = (lambda: np.zeros(2)), (lambda: read_only(np.zeros(2)))
    programs = {
        "a write": (lambda x: tc.as_tensor(x).add_(1), array, protected),
        "a view": (lambda x: tc.as_tensor(x[1:]).add_(1), array),
        "a list": (lambda x: tc.stack(x), lambda: [array()], lambda: [protected()]),
        "an error": (lambda x: tc.tensor([np.int64(x)], dtype=torch.uint8), lambda: 300),
        "a conjugate": (lambda x: tc.to_numpy(x.conj(), force=True), lambda: torch.tensor([1j])),
        "untraced": (lambda x: tc.collate([{"x": x}])["x"] + 1, array, protected),
        "a gradient": (lambda x: Square.apply(x), lambda: Box(torch.ones(1, requires_grad=True))),
    }
    differences = []
    for name, (program, *makers) in programs.items():
        compiled = torch.compile(program, backend="eager")
        for make in makers:
            if (got := outcome(compiled, make())) != (wanted := outcome(program, make())):
                differences.append(f"{name}: {got} and {wanted}"[:500])
    registration.remove()
    return differences


def plain_outcomes():
    """The result or the error of calls that reach the package's own `_compat`."""
    import abc

    import torch
    import torch.utils._pytree as pytree

    import tensorconv_ext as tc
    from support.registering import Box, unbox

    class Pair:
        def __init__(self, items):
            self.items = items

    class Abstract(abc.ABC):  # noqa: B024
        pass

    class Twice(torch.autograd.Function):
        @staticmethod
        def forward(ctx, box):
            return tc.as_tensor(box) * 2

    def declared():
        tc.register_tensor_conversion_function(Abstract, lambda _: torch.ones(1))
        return torch.neg(Abstract.register(type("Later", (), {}))())

    def box(**options):
        return Box(torch.ones(2, **options))

    pytree.register_pytree_node(Pair, lambda p: (p.items, None), lambda items, _: Pair(items))
    tc.register_tensor_conversion_function(Box, unbox)
    calls = {
        "a list": lambda: tc.tensor([1]),
        "a pytree": lambda: tc.tree.as_tensor(Pair([1])).items,
        "a storage": lambda: tc.as_tensor(torch.ones(1).storage()),
        "a bad index": lambda: tc.sparse_coo_tensor([[-1]], [1], (2,)),
        "coalesced": lambda: tc.sparse_coo_tensor([[0]], 1, is_coalesced=True).is_coalesced(),
        "an abstract class": declared,
        "a view": lambda: torch.t(box()),
        "a write": lambda: torch.add(torch.ones(2), 1, out=box()),
        "an overload": lambda: torch.ops.aten.neg.default(box()),
        "a gradient": lambda: Twice.apply(box(requires_grad=True)),
    }
    outcomes = {}
    for name, call in calls.items():
        try:
            outcomes[name] = repr(call())
        except Exception as error:
            outcomes[name] = repr(error)
    return outcomes
