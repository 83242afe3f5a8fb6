"""Where the C++ sources are."""

from __future__ import annotations

from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def is_installed() -> bool:
    return (PACKAGE / "csrc").is_dir()


def root() -> Path:
    """Inside an installed package, and beside it in a checkout."""
    return (PACKAGE if is_installed() else PACKAGE.parent) / "csrc"


def files(*, simulator: bool = False) -> list[Path]:
    """Those of the extension, or those of the simulator, which has a build of its own."""
    tops = [top for top in root().iterdir() if (top.name == "simulator") == simulator]
    found = (path for top in tops for path in (top, *top.rglob("*")))
    return sorted(path for path in found if path.suffix in (".h", ".cpp", ".cu"))
