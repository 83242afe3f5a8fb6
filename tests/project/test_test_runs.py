"""What fails a run of the tests does so under pytest-xdist too."""

import os
import shutil
import subprocess
import sys

from support.processes import ROOT

TESTS = """
import atexit, os, pytest
def test_skips(): pytest.skip()
def test_fails_at_exit(): atexit.register(os._exit, 71)
"""


def test_a_skip_and_a_fault_at_a_workers_exit_fail_the_run(tmp_path):
    shutil.copy(ROOT / "tests" / "conftest.py", tmp_path)
    (tmp_path / "test_it.py").write_text(TESTS)
    # This stands in front of the real plugin, whose import of torch is slow and beside the point.
    (tmp_path / "support").mkdir()
    (tmp_path / "support" / "registering.py").touch()
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-p", "xdist", "-n", "1"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": "", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1 and "1 passed, 1 skipped" in done.stdout, done.stdout + done.stderr
    assert "error: some tests were skipped" in done.stdout
    assert "error: a worker exited with status 71" in done.stdout
