"""The build at the first import, and what can go wrong with it."""

import os
import re
import signal
from pathlib import Path

import pytest
from support.installs import CONVERSION

import tensorconv_ext as tc

NAME_OF_THE_BINARY = """
import sys
sys.path.append(sys.argv[1])
from _build import stamp
print(stamp.current().of_kind(stamp.HOST).name)
"""


@pytest.fixture
def uncompiled(beside_torch, clone):
    beside_torch.pip("install", "--no-deps", clone)
    return beside_torch


def test_after_damage_and_a_killed_build_eight_imports_at_once_build_once(uncompiled, tmp_path):
    cache = tmp_path / "cache"
    # This is the one clean build of the quick tests, and it is not about the optimizer.
    variables = {"TENSORCONV_CACHE_DIR": cache, "TENSORCONV_CXXFLAGS": "-O0"}
    package = uncompiled.packages / "tensorconv_ext"
    before = {path for path in package.rglob("*") if "__pycache__" not in path.parts}
    cache.mkdir()
    damaged = cache / uncompiled.run("-c", NAME_OF_THE_BINARY, package, **variables)
    damaged.write_bytes(Path(tc._C.__file__).read_bytes()[:100_000])

    screen, terminal = os.openpty()
    victim = uncompiled.start("-m", "tensorconv_ext", "build", stderr=terminal, **variables)
    os.close(terminal)
    shown = b""
    while not re.search(rb"\r\[#* +\] 2/\d+", shown):
        shown += os.read(screen, 4096)  # raises if the build ends first
    os.killpg(victim.pid, signal.SIGKILL)
    victim.communicate()
    os.close(screen)
    assert b"is damaged" in shown
    next(cache.rglob("units/*.o")).write_bytes(b"half an object")
    damaged.unlink()  # so that only the killed build can be the reason for starting clean

    imports = [uncompiled.start("-c", CONVERSION, **variables) for _ in range(8)]
    outputs, errors = zip(*(process.communicate() for process in imports), strict=True)
    assert [process.returncode for process in imports] == [0] * 8, errors
    assert len(set(outputs)) == 1 and "".join(errors).count("compiling") == 1
    assert not any(cache.rglob("precompiled.o"))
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
