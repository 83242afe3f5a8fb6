"""Other systems than Linux are refused before anything is imported or compiled."""

import subprocess
import sys

import pytest
from support.processes import ROOT


@pytest.mark.parametrize(("platform", "name"), [("win32", "Windows"), ("darwin", "macOS")])
@pytest.mark.parametrize("route", ["import tensorconv_ext", "runpy.run_path('setup.py')"])
def test_it_says_so_at_once(platform, name, route):
    # setuptools reads the real platform as it is imported.
    loaded = "import setuptools.command.build_ext"
    absent = "sys.modules.update(fcntl=None, torch=None)"
    code = f"import runpy, sys; {loaded}; sys.platform = {platform!r}; {absent}; {route}"
    done = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert f"does not support {name}: it runs only on Linux" in done.stderr.splitlines()[-1]
