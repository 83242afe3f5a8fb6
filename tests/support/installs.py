"""Virtual environments outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from setuptools.config import pyprojecttoml

from support.processes import ROOT

CONVERSION = """
import numpy, torch, tensorconv_ext as tc
array = numpy.arange(3.0)
both = tc.as_tensor([array[::-1], tc.as_tensor(array)])
assert tc.to_numpy(both).tolist() == [[2, 1, 0], [0, 1, 2]]
assert tc.as_tensor(b"a").add_(1).tolist() == [98] and "site-packages" in tc.__file__
print(tc._C.__file__)
"""
WHICH_TORCH = """
import importlib.metadata, importlib.util
print(importlib.metadata.version("torch"), importlib.util.find_spec("torch").origin)
"""


def project_metadata():
    """Python 3.10 has no tomllib."""
    return pyprojecttoml.load_file(ROOT / "pyproject.toml")["project"]


def interpreter(version):
    root = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = [
        *sorted(root.glob(f"versions/{version}.*/bin/python")),
        shutil.which(f"python{version}"),
    ]
    return found[0] or pytest.fail(f"python{version} is needed")


class Environment:
    def __init__(self, home, python=sys.executable, *, beside_torch=False):
        self.home, self.python = home, home / "bin" / "python"
        # Beside torch it has this environment's pip and setuptools too, which saves seconds.
        options = ["--without-pip"] if beside_torch else []
        subprocess.run([python, "-m", "venv", *options, home], check=True)
        self.packages = next(home.glob("lib/*/site-packages"))
        if beside_torch:
            outer = Path(python).parents[1]
            (self.packages / "outer.pth").write_text(str(next(outer.glob("lib/*/site-packages"))))
            (home / "bin" / "ninja").symlink_to(outer / "bin" / "ninja")

    def start(self, *arguments, stderr=subprocess.PIPE, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.Popen(
            [self.python, *map(str, arguments)],
            cwd=self.home,
            env=inherited | {name: str(value) for name, value in variables.items()},
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )

    def run(self, *arguments, succeeds=True, **variables):
        """Returns its output if it is to succeed, else its errors."""
        process = self.start(*arguments, **variables)
        output, errors = process.communicate()
        assert (process.returncode == 0) == succeeds, output + errors
        return output.strip() if succeeds else errors

    def pip(self, *arguments):
        return self.run("-m", "pip", "--disable-pip-version-check", *arguments)

    def convert(self, **variables):
        """Returns the binary that did it."""
        return Path(self.run("-c", CONVERSION, **variables))

    def torch(self):
        return self.run("-c", WHICH_TORCH)
