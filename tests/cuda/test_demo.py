import subprocess
import sys

from support.processes import ROOT


def test_the_demo_hands_a_buffer_around_and_prints_no_warning():
    command = [sys.executable, ROOT / "tests" / "run_example.py", ROOT / "examples" / "demo.py"]
    # An environment that has two wheels of CuPy is not the demo's fault.
    command.insert(1, "-Wignore:::cupy._environment")
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "Numba reads [[2.0, 4.0, 6.0]" in done.stdout and "CuPy reads [[2.0" in done.stdout
