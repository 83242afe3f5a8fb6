"""What a binary was built from and for, which its name records, and where else it works."""

from __future__ import annotations

import glob
import hashlib
import os
import platform
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

from . import sources

# The kinds of binary. With the gather kernel, the kind is a key of the GPUs that it is built for.
HOST = "host"
WITHOUT_KERNEL = "operators"
_COMPILER_VARIABLES = "CXX CC PYTORCH_NVCC CPPFLAGS CFLAGS CXXFLAGS LDFLAGS".split()
_NAME = re.compile(r"_C-torch([^-]+)-numpy(\d+)-(\w+)-(\w+)-(\w+)-(?:cuda(\d+)-)?(\w+)\.so")


def extra_flags() -> list[str]:
    return os.environ.get("TENSORCONV_CXXFLAGS", "").split()


def key_of(*facts: object) -> str:
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def digest_of(files: list[Path]) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, files))).hexdigest()[:12]


class Stamp(NamedTuple):
    torch: str  # the release, without a tag such as +cu128
    numpy: int  # the major release
    abi: str  # a key of the sources, and of the rest that has to be equal
    environment: str  # a key of all else: an import ignores it, and a wheel takes only its own
    flags: str  # a key of TENSORCONV_CXXFLAGS
    cuda: int | None  # the major release
    kind: str

    @property
    def name(self) -> str:
        keys = f"{self.abi}-{self.environment}-{self.flags}"
        cuda = f"cuda{self.cuda}-" if self.cuda else ""
        return f"_C-torch{self.torch}-numpy{self.numpy}-{keys}-{cuda}{self.kind}.so"

    @property
    def described(self) -> str:
        cuda = f"CUDA {self.cuda}" if self.cuda else "no CUDA"
        return f"torch {self.torch} ({cuda}, NumPy {self.numpy})"

    def of_kind(self, kind: str) -> Stamp:
        return self._replace(kind=kind, cuda=None if kind == HOST else self.cuda)

    def works_in(self, here: Stamp) -> bool:
        """A binary also works with an older NumPy, and one without CUDA with any build of torch."""
        same = (self.torch, self.abi) == (here.torch, here.abi)
        return same and self.numpy >= here.numpy and self.cuda in (None, here.cuda)


def in_folder(folder: Path) -> list[Stamp]:
    """The stamps of the folder's binaries."""
    names = sorted(glob.glob("_C-*.so", root_dir=folder))
    return [
        Stamp(m[1], int(m[2]), m[3], m[4], m[5], int(m[6]) if m[6] else None, m[7])
        for m in filter(None, map(_NAME.fullmatch, names))
    ]


def environment_key() -> str:
    """Names all that an object file depends on, but for the sources and the toolkit."""
    import numpy
    import torch

    return key_of(
        torch.__version__,
        torch.version.git_version,
        torch.version.cuda,
        sysconfig.get_config_var("SOABI"),
        numpy.__version__.partition(".")[0],
        platform.libc_ver(),
        extra_flags(),
    )


def current() -> Stamp:
    """The stamp of a binary for this process, with its kind left open."""
    import numpy
    import torch

    release = torch.__version__.partition("+")[0].replace("-", "_")
    recipe = map(Path(__file__).with_name, ("recipe.py", "extension.py", "compiling.py"))
    abi = key_of(
        digest_of([*recipe, *sources.files()]),
        # All builds from torch's main branch share a number such as 2.15.0a0.
        None if re.fullmatch(r"[\d.]+", release) else torch.version.git_version,
        torch.compiled_with_cxx11_abi(),
        torch.version.debug,
        sysconfig.get_config_var("SOABI"),
    )
    return Stamp(
        torch=release,
        numpy=int(numpy.__version__.partition(".")[0]),
        abi=abi,
        environment=key_of(environment_key(), [*map(os.environ.get, _COMPILER_VARIABLES)]),
        flags=key_of(extra_flags()) if extra_flags() else "plain",
        cuda=int(torch.version.cuda.partition(".")[0]) if torch.version.cuda else None,
        kind="",
    )
