"""The GPUs that the gather kernel is compiled for."""

from __future__ import annotations

import os
import re

from . import _compat


def _requested() -> list[str]:
    """The entries of TORCH_CUDA_ARCH_LIST, whatever their order and their separators."""
    words = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    # The default covers this machine's GPUs too, and torch's "native" fails where there are none.
    return sorted(set(words) - {"native"})


def _of_torch() -> list[str]:
    """What torch itself runs on, so that the binary does not depend on this machine."""
    known = (_compat.cuda_arch_flags() or "sm_80").split()
    numbers = sorted({int(name.partition("_")[2].rstrip("af")) for name in known})
    # Code for x.0 runs on every x.y, and the driver compiles PTX for later generations.
    oldest = sorted({number // 10: number for number in reversed(numbers)}.values())
    return [f"{n // 10}.{n % 10}{'+PTX' if n == oldest[0] else ''}" for n in oldest]


def wanted() -> list[str]:
    return _requested() or _of_torch()


def for_torch() -> str:
    """The TORCH_CUDA_ARCH_LIST that cpp_extension gets. It knows the names of the generations."""
    for entry in _requested():
        if not re.fullmatch(r"\d+\.\d[af]?(\+PTX)?|[A-Z][A-Za-z+]+", entry):
            raise ImportError(
                f"tensorconv_ext cannot compile for {entry!r} in TORCH_CUDA_ARCH_LIST; list "
                "compute capabilities, as in '8.0;9.0+PTX'"
            )
    return ";".join(wanted())
