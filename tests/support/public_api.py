"""The public names and signatures. As a program it records those of the importable release.

Run it with that release first on PYTHONPATH, and the folder to fill as its argument.
"""

import inspect
import json
import pickle
import sys
from pathlib import Path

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


def picklable():
    return {
        "plan": tc.Plan("copy", "numpy", "its stride on axis 0 is negative"),
        "collate": tc.collate,
        "image_to_tensor": tc.image_to_tensor,
    }


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    rows = (f"  {json.dumps(name)}: {json.dumps(row)}" for name, row in signatures().items())
    (folder / "signatures.json").write_text("{\n" + ",\n".join(rows) + "\n}\n")
    for protocol in (0, 5):
        (folder / f"protocol-{protocol}.pickle").write_bytes(pickle.dumps(picklable(), protocol))
