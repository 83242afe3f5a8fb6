"""Runs code in a fresh interpreter, for what could crash or hang this one."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PRELUDE = "import numpy as np, torch, tensorconv_ext as tc\n"


def run_python(code, *, prelude=PRELUDE, **environment):
    """Returns what it printed, if it ended cleanly."""
    search = os.pathsep.join([str(ROOT), str(ROOT / "tests"), os.environ.get("PYTHONPATH", "")])
    finished = subprocess.run(
        [sys.executable, "-c", prelude + textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": search} | environment,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, f"status {finished.returncode}\n{finished.stderr}"
    return finished.stdout.strip()
