"""Where each suite comes from. Nothing of them is kept in this project."""

import os
import subprocess
import sys
import tarfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

WORK = Path(__file__).resolve().parents[2] / "build" / "outside"
REQUIREMENTS = WORK / "requirements"  # of the suites, kept out of the project's environments


def pip(*arguments):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    # CuPy's stub mode lets pip read the sdist's metadata without a toolkit.
    subprocess.run(command, check=True, env=os.environ | {"CUPY_INSTALL_USE_STUB": "1"})


def numba_tests():
    if not (REQUIREMENTS / "filecheck").exists():
        pip("install", "--no-deps", "--target", REQUIREMENTS, "filecheck==1.*")
    return ["--pyargs", "numba.cuda.tests.cudapy"]


def cupy_tests():
    (wheel,) = set(metadata.packages_distributions()["cupy"])
    version = metadata.version(wheel)
    release = f"cupy-{version}"
    tests = WORK / release / "tests"
    if not tests.exists():
        pip("download", "--no-deps", "--dest", WORK, "--no-binary", "cupy", f"cupy=={version}")
        with tarfile.open(WORK / f"{release}.tar.gz") as archive:
            wanted = [member for member in archive if member.name.startswith(f"{release}/tests/")]
            archive.extractall(WORK, [member for member in wanted if member.isfile()])
    folders = ("core_tests", "math_tests", "manipulation_tests")
    return [str(tests / "cupy_tests" / folder) for folder in folders]


class Suite(NamedTuple):
    fetch: Callable[[], list[str]]  # returns pytest's arguments
    goal: float  # the share that must pass, of the tests that need no closed library
    sample: int  # how many tests run by default, or 0 for all


SUITES = {"numba": Suite(numba_tests, 0.97, 0), "cupy": Suite(cupy_tests, 0.95, 600)}
