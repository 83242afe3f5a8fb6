"""The public names and signatures. As a program it records those of the importable release.

Run it with that release first on PYTHONPATH, and the folder to fill as its argument.
"""

import collections
import functools
import inspect
import json
import pickle
import sys
from pathlib import Path

import torch

import tensorconv_ext as tc


def parameters(function):
    """[name, kind, the default's repr or None] for each."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def describe(name, value):
    if inspect.ismodule(value):
        for member in value.__all__:
            yield from describe(f"{name}.{member}", getattr(value, member))
    elif inspect.isclass(value):
        yield name, parameters(value) if value is tc.Plan else []
        for member, method in vars(value).items():
            if inspect.isfunction(method) and not member.startswith("_"):
                yield f"{name}.{member}", parameters(method)
    else:
        yield name, parameters(value)


def signatures():
    return dict(describe("tc", tc))


def public_objects(module=tc, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.ismodule(value):
            yield from public_objects(value, f"{name}.")
        else:
            yield prefix + name, value


def picklable():
    """What a program may have stored, and which compares equal after a load."""
    return {
        **dict(public_objects()),
        "plan": tc.Plan("copy", "numpy", "its stride on axis 0 is negative"),
        "methods": [tc.Registration.remove, tc.TensorLike.size],
    }


def instances():
    """The same for what has no `==`."""
    live = tc.register_tensor_shape_conversion_function(collections.UserDict, len)
    stored = {
        "collate": functools.partial(tc.collate, pad=-1),
        "as_tensor": functools.partial(tc.as_tensor, dtype=torch.int8),
        "tensor_like": tc.TensorLike(),
        "conversions": tc.conversions(),
        "live": pickle.loads(pickle.dumps(live)),
        "removed": live,
    }
    live.remove()
    try:
        with tc.conversions():
            torch.tensor([2**70])
    except OverflowError as error:
        stored["error"] = error
    return stored


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    rows = (f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in signatures().items())
    (folder / "signatures.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    for protocol in (0, 5):
        for name, made in (("protocol", picklable()), ("instances", instances())):
            (folder / f"{name}-{protocol}.pickle").write_bytes(pickle.dumps(made, protocol))
    torch.save({"plan": picklable()["plan"], "weights": torch.ones(2)}, folder / "plan.pt")
    torch.save(tc.collate, folder / "collate.pt")
