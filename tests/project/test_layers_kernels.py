"""The rules on kernels and streams each have one place."""

import re

import pytest
from support.processes import ROOT

SOURCES = {
    path.relative_to(ROOT).as_posix().removeprefix("tensorconv_ext/"): path.read_text()
    for pattern in ("tensorconv_ext/**/*.py", "csrc/cpu/*/*.*", "csrc/cuda/**/*.*")
    for path in ROOT.glob(pattern)
    if "simulator" not in path.relative_to(ROOT).parts
}
ONLY_PLACES = {
    "a copy is written back": (r"_C\.write_changes\(", {"_kernels/staging.py"}),
    "autograd forbids a write": (r"autograd cannot follow the write", {"csrc/cpu/api/kernels.cpp"}),
    "a capture forbids a step": (r"not possible during CUDA graph", {"csrc/cpu/device/cuda.cpp"}),
    "Python asks torch about captures": (r"is_current_stream_capturing", set()),
    "Python turns the handle 0 into a stream": (r"(ptr|\)) or (_C\.)?LEGACY_STREAM", set()),
    "weak references are looked for": (
        r"weakrefcount|->weakreflist|->tp_weaklistoffset",
        {"csrc/cpu/compat/cpython.h"},
    ),
    "a private field of CuPy is read": (
        r"\b(_foreign_stream_ref|_arena|PooledMemory|memory\.gc)\b",
        {"_libraries/cupy/_compat.py"},
    ),
    "a private field of Numba is read": (
        r"\b(is_managed|refct|OwnedPointer|AutoFreePointer)\b",
        {"_libraries/numba/_compat.py"},
    ),
    "an undocumented class is matched by name": (r"NDArrayBase|dNDArray|_JitRawKernel", set()),
}


@pytest.mark.parametrize("rule", ONLY_PLACES)
def test_a_rule_has_one_place(rule):
    pattern, places = ONLY_PLACES[rule]
    assert {name for name, text in SOURCES.items() if re.search(pattern, text)} == places
