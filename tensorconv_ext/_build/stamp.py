"""What a binary was built from and for. A binary is loaded only if all of that still holds."""

from __future__ import annotations

import hashlib
import os
import sysconfig
from pathlib import Path

from . import architectures, sources

# The kinds of binary, besides those that with_kernel() names.
HOST = "host"
WITHOUT_KERNEL = "cuda-operators"


def extra_flags() -> list[str]:
    return os.environ.get("TENSORCONV_CXXFLAGS", "").split()


def key_of(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def environment_key() -> str:
    """Names the torch, CUDA, Python and NumPy that a binary works with."""
    import numpy
    import torch

    facts = [
        torch.__version__,
        torch.version.git_version,
        torch.version.cuda,
        sysconfig.get_config_var("SOABI"),
        numpy.__version__.partition(".")[0],
        extra_flags(),
    ]
    return key_of(*facts)


def digest_of(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


def current() -> str:
    recipe = [Path(__file__).with_name(name) for name in ("recipe.py", "extension.py")]
    return f"{environment_key()}-{digest_of([*recipe, *sources.files()])}"


def with_kernel() -> str:
    """The kind of binary that has the gather kernel, for the GPUs that are asked for now."""
    chosen = architectures.requested()
    return f"cuda-{hashlib.sha256(repr(chosen).encode()).hexdigest()[:8]}" if chosen else "cuda"


def binary_name(stamp: str, kind: str) -> str:
    return f"_C-{stamp}-{kind}.so"
