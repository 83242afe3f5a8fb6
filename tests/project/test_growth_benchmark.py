"""benchmarks/growth.py covers the public functions, and its rows run. Nothing here is timed."""

import re
import subprocess
import sys

from support import public_api
from support.processes import ROOT

# Nothing about them can grow. Numba's allocator cannot be changed once Numba has been used.
WITHOUT_A_SIZE = {"tc.Plan", "tc.Registration", "tc.Registration.remove"}
WITHOUT_A_SIZE |= {"tc.numba.use_torch_allocator"}


def test_each_public_function_is_in_a_row():
    text = "".join(path.read_text() for path in (ROOT / "benchmarks" / "growing").glob("*.py"))
    names = {name for name in public_api.signatures() if not name.startswith("tc.TensorLike.")}
    missing = {name for name in names if not re.search(rf"\b{name.removeprefix('tc.')}\b", text)}
    assert missing <= WITHOUT_A_SIZE


def test_the_rows_of_the_host_run_to_their_end():
    groups = [f"--group={group}" for group in ("arrays", "batches", "calls")]
    command = [sys.executable, ROOT / "benchmarks" / "growth.py", "--scale=0.05", *groups]
    done = subprocess.run(command, capture_output=True, text=True)
    assert re.search(r"of \d+ rows grow faster", done.stdout), done.stderr
