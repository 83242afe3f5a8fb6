import shutil
import subprocess

import pytest
from support.installs import Environment
from support.processes import ROOT


@pytest.fixture
def clone(tmp_path):
    """What a build needs of the working tree, as a git repository."""
    folder = tmp_path / "clone"
    for name in ("csrc", "tensorconv_ext"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in (
        "setup.py",
        "pyproject.toml",
        "MANIFEST.in",
        "README.md",
        "CHANGELOG.md",
        "LICENSE",
    ):
        shutil.copy(ROOT / name, folder)
    git = ["git", "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "Add everything"]):
        subprocess.run([*git, *command], check=True)
    return folder


@pytest.fixture
def home(tmp_path):
    yield tmp_path / "environment"
    # With a CUDA build of torch it is several gigabytes.
    shutil.rmtree(tmp_path / "environment", ignore_errors=True)


@pytest.fixture
def beside_torch(home):
    return Environment(home, beside_torch=True)
