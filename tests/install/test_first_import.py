"""The build at the first import, and what can go wrong with it."""

import os
import signal
import time

import pytest
from support.installs import CONVERSION


@pytest.fixture
def uncompiled(beside_torch, clone):
    beside_torch.pip("install", clone)
    return beside_torch


def test_after_a_killed_build_eight_imports_at_once_build_once(uncompiled, tmp_path):
    cache = tmp_path / "cache"
    package = uncompiled.packages / "tensorconv_ext"
    before = {path for path in package.rglob("*") if "__pycache__" not in path.parts}
    victim = uncompiled.start("-c", CONVERSION, TENSORCONV_CACHE_DIR=cache)
    while not any(cache.rglob("*.o")):
        assert victim.poll() is None
        time.sleep(0.1)
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    next(cache.rglob("*.o")).write_bytes(b"half an object")

    imports = [uncompiled.start("-c", CONVERSION, TENSORCONV_CACHE_DIR=cache) for _ in range(8)]
    outputs, errors = zip(*(process.communicate() for process in imports), strict=True)
    assert [process.returncode for process in imports] == [0] * 8, errors
    assert len(set(outputs)) == 1 and "".join(errors).count("compiling") == 1
    # So the installation may be read-only.
    assert {path for path in package.rglob("*") if "__pycache__" not in path.parts} == before


def test_a_build_that_cannot_work_says_what_to_do(uncompiled, tmp_path):
    def failure(**variables):
        variables = {"TENSORCONV_CACHE_DIR": tmp_path / "cache"} | variables
        return uncompiled.run("-c", CONVERSION, succeeds=False, **variables).partition(
            "\nImportError: "
        )[2]

    assert "install g++, or set CXX" in failure(CXX="no-such-compiler")
    assert "set TENSORCONV_CACHE_DIR" in failure(TENSORCONV_CACHE_DIR="/proc/nowhere")
    message = failure(TENSORCONV_CXXFLAGS="-no-such-flag")
    assert "-no-such-flag" in message and os.path.isfile(message.split()[-1])
