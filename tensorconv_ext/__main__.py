"""`python -m tensorconv_ext` reports on the installation. `... build` compiles ahead of time."""

from __future__ import annotations

import argparse
import sys

from . import _report
from ._build import choice


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m tensorconv_ext", description=__doc__)
    parser.add_argument("command", nargs="?", choices=["build"])
    if parser.parse_args().command == "build":
        try:
            print(choice.build_ahead())
        except ImportError as error:
            sys.exit(f"error: {error}")
        return 0
    return 0 if _report.report() else 1


if __name__ == "__main__":
    sys.exit(main())
