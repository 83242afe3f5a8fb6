"""Where each suite comes from. Nothing of them is kept in this project."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

WORK = Path(__file__).resolve().parents[2] / "build" / "outside"
REQUIREMENTS = WORK / "requirements"  # of the suites, kept out of the project's environments


def pip(*arguments, **options):
    command = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check", *arguments]
    return subprocess.run(command, **options)


def fetch_cupys_tests(version, target):
    """pip unpacks the sdist, and then fails to read its metadata without a system toolkit."""
    with tempfile.TemporaryDirectory(dir=WORK) as folder:
        arguments = ["--no-deps", "--no-clean", "--no-build-isolation", "--no-binary=cupy"]
        arguments += ["--dest", folder, f"cupy=={version}"]
        environment = os.environ | {"TMPDIR": folder}
        told = pip(
            "download", *arguments, env=environment, stderr=subprocess.PIPE, text=True
        ).stderr
        unpacked = next(Path(folder).glob("*/cupy*/tests"), None)
        if not unpacked:
            sys.exit(f"error: pip does not give CuPy's sdist:\n{told}")
        target.parent.mkdir(exist_ok=True)
        unpacked.rename(target)


def numba_tests():
    if not (REQUIREMENTS / "filecheck").exists():
        pip("install", "--no-deps", "--target", REQUIREMENTS, "filecheck==1.*", check=True)
    return ["--pyargs", "numba.cuda.tests.cudapy"]


def cupy_tests():
    (wheel,) = set(metadata.packages_distributions()["cupy"])
    version = metadata.version(wheel)
    tests = WORK / f"cupy-{version}" / "tests"
    if not tests.exists():
        fetch_cupys_tests(version, tests)
    folders = ("core_tests", "math_tests", "manipulation_tests")
    return [str(tests / "cupy_tests" / folder) for folder in folders]


class Suite(NamedTuple):
    fetch: Callable[[], list[str]]  # returns pytest's arguments
    goal: float  # the share that must pass, of the tests that need no closed library
    sample: int  # how many tests run by default, or 0 for all


SUITES = {"numba": Suite(numba_tests, 0.97, 0), "cupy": Suite(cupy_tests, 0.95, 600)}
