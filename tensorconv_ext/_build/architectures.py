"""The GPUs that the gather kernel is compiled for."""

from __future__ import annotations

import os
import re

from . import _compat

_GENERATIONS = {
    "Maxwell": "5.0 5.2+PTX",
    "Pascal": "6.0 6.1+PTX",
    "Volta": "7.0+PTX",
    "Turing": "7.5+PTX",
    "Ampere": "8.0 8.6+PTX",
    "Ada": "8.9+PTX",
    "Hopper": "9.0+PTX",
    "Blackwell": "10.0 10.3 12.0 12.1+PTX",
    "Maxwell+Tegra": "5.3",
    "Volta+Tegra": "7.2",
    "Ampere+Tegra": "8.7",
    "Blackwell+Tegra": "11.0",
    # The default covers this machine's GPUs too, and asking for them would start CUDA at import.
    "native": "",
}


def requested() -> list[str]:
    """The entries of TORCH_CUDA_ARCH_LIST, whatever their order and their separators."""
    words = os.environ.get("TORCH_CUDA_ARCH_LIST", "").replace(";", " ").split()
    return sorted({entry for word in words for entry in _GENERATIONS.get(word, word).split()})


def _of_torch() -> list[str]:
    """What torch itself runs on, so that the binary does not depend on this machine."""
    known = (_compat.cuda_arch_flags() or "sm_80").split()
    numbers = sorted({int(name.partition("_")[2].rstrip("af")) for name in known})
    # Code for x.0 runs on every x.y, and the driver compiles PTX for later generations.
    oldest = sorted({number // 10: number for number in reversed(numbers)}.values())
    return [f"{n // 10}.{n % 10}{'+PTX' if n == oldest[0] else ''}" for n in oldest]


def nvcc_flags() -> list[str]:
    flags = []
    for entry in requested() or _of_torch():
        if not (found := re.fullmatch(r"(\d+)\.(\d[af]?)(\+PTX)?", entry)):
            raise ImportError(
                f"tensorconv_ext cannot compile for {entry!r} in TORCH_CUDA_ARCH_LIST; list "
                "compute capabilities, as in '8.0;9.0+PTX'"
            )
        number = found[1] + found[2]
        codes = f"[sm_{number},compute_{number}]" if found[3] else f"sm_{number}"
        flags.append(f"-gencode=arch=compute_{number},code={codes}")
    return flags
