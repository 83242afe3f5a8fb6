"""Describes the build, and checks a round trip through each library that is installed."""

from __future__ import annotations

import importlib
import importlib.util
import platform
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

import tensorconv_ext as tc

from . import _C, _floors


class Library(NamedTuple):
    module: str
    device: str
    take: Callable[[Any, torch.Tensor], object]  # from the module and a tensor, to its own array


LIBRARIES = [
    Library("numpy", "cpu", lambda _, t: tc.to_numpy(t)),
    Library("jax.numpy", "cpu", lambda _, t: tc.to_jax(t)),
    Library("PIL.Image", "cpu", lambda image, t: image.fromarray(tc.to_numpy(t))),
    Library("scipy.sparse", "cpu", lambda sparse, t: sparse.csr_array(tc.to_numpy(t))),
    Library("pyarrow", "cpu", lambda arrow, t: arrow.array(tc.to_numpy(t).tolist())),
    Library("pandas", "cpu", lambda pandas, t: pandas.DataFrame(tc.to_numpy(t))),
    Library("polars", "cpu", lambda polars, t: polars.DataFrame(tc.to_numpy(t))),
    Library("tvm", "cpu", lambda _, t: tc.to_tvm(t)),
    Library("cupy", "cuda", lambda _, t: tc.to_cupy(t)),
    Library("numba.cuda", "cuda", lambda _, t: tc.to_numba(t)),
]


def _round_trip(library: Library) -> str:
    package = library.module.partition(".")[0]
    if importlib.util.find_spec(package) is None:
        return "not installed"
    if (module := {"numba": "numba_cuda"}.get(package, package)) in _floors.FLOORS:
        for found in _floors.installed(module).values():  # also where no round trip can run
            _floors.require(module, found)
    if library.device == "cuda" and (_C.why_no_cuda or not torch.cuda.is_available()):
        return "installed, but there is no CUDA to check it with"
    values = [[1, 2, 3], [4, 5, 6]]
    original = tc.tensor(values, dtype=torch.uint8, device=library.device)
    array = library.take(importlib.import_module(library.module), original)
    back = tc.as_tensor(array).cpu().to_dense().tolist()
    if back != values:
        raise ValueError(f"{values} came back as {back}")
    version = importlib.import_module(package).__version__
    return f"{version}: round trip ok, {tc.explain(array)}"


def report() -> bool:
    """Whether every round trip that could run was right."""
    facts = {
        "tensorconv_ext": tc.__version__,
        "binary": _C.__file__,
        "python": platform.python_version(),
        "torch": torch.__version__,
        "CUDA": f"not compiled in: {_C.why_no_cuda}"
        if _C.why_no_cuda
        else f"{torch.version.cuda}, {torch.cuda.device_count()} device(s)",
        "read-only data": "copied on the first write" if _C.copy_on_write else "copied at once",
    }
    passed = True
    for library in LIBRARIES:
        try:
            facts[library.module] = _round_trip(library)
        except Exception as error:  # whatever a library raises belongs in the report
            facts[library.module] = f"FAILED: {type(error).__name__}: {error}"
            passed = False
    for name, fact in facts.items():
        print(f"{name:<16}{fact}")
    return passed
