"""Several processes share one cache, and anything may happen to it while they build."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
from support.processes import ROOT

BUILD = f"""
import sys
sys.path.append({str(ROOT / "tensorconv_ext")!r})
from _build import choice, seal
assert seal.is_intact(choice.find_or_build())
"""
# It makes each file that is asked for, once the test has opened the gate.
COMPILER = """#!/bin/sh
touch {folder}/started
while [ ! -e {folder}/gate ]; do sleep 0.02; done
for word; do
  case $before in -c) source=$word ;; -o) made=$word ;; esac
  before=$word
done
[ -e "${{source:-/}}" ] || {{ echo "fatal error: $source is missing"; exit 1; }}
{more}
echo made > "$made"
"""


class Machine:
    def __init__(self, folder):
        self.folder, self.cache, self.processes = folder, folder / "cache", []
        self.set_compiler()

    def set_compiler(self, more=""):
        (self.folder / "c++").write_text(COMPILER.format(folder=self.folder, more=more))
        (self.folder / "c++").chmod(0o755)

    def start(self):
        variables = {"TENSORCONV_CACHE_DIR": str(self.cache), "CXX": str(self.folder / "c++")}
        variables["PYTORCH_NVCC"] = variables["CXX"]
        process = subprocess.Popen(
            [sys.executable, "-c", BUILD],
            env=os.environ | variables,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.processes.append(process)
        return process

    def open_the_gate(self):
        (self.folder / "gate").touch()

    def wait_for_the_compiler(self):
        wait_until((self.folder / "started").exists)
        (self.folder / "started").unlink()


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def waits_for_the_lock(process):
    with open("/proc/locks") as locks:
        return any("->" in line and f" {process.pid} " in line for line in locks)


def told(process):
    """What a build that succeeds has said."""
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors


@pytest.fixture
def machine(tmp_path):
    machine = Machine(tmp_path)
    yield machine
    machine.open_the_gate()
    (tmp_path / "over").touch()
    for process in machine.processes:
        process.kill()


def test_a_daemon_that_the_compiler_leaves_behind_blocks_nobody(machine):
    # That of the linker keeps the build's output open too.
    daemon = f"setsid sh -c 'while [ ! -e {machine.folder}/over ]; do sleep 0.2; done'"
    machine.set_compiler(f'case "$*" in *-shared*) {daemon} & ;; *) {daemon} >&- 2>&- & ;; esac')
    first = machine.start()
    machine.wait_for_the_compiler()
    second = machine.start()
    wait_until(lambda: waits_for_the_lock(second))
    machine.open_the_gate()
    assert "compiling" in told(first) and "compiling" not in told(second)


def test_deleting_the_cache_during_a_build_fails_no_import(machine):
    builder = machine.start()
    machine.wait_for_the_compiler()
    waiter = machine.start()
    wait_until(lambda: waits_for_the_lock(waiter))
    shutil.rmtree(machine.cache)
    newcomer = machine.start()
    wait_until(lambda: any(machine.cache.rglob("build.ninja")))
    machine.open_the_gate()
    assert [told(process).count("compiling") for process in (builder, waiter, newcomer)] == [
        1,
        0,
        1,
    ]


def test_the_compilers_of_a_killed_import_neither_block_nor_spoil_the_next_build(machine):
    machine.set_compiler('[ -n "$ORPHAN" ] && { echo spoiled > "$made"; exit; }')
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ORPHAN", "1")
        victim = machine.start()
    machine.wait_for_the_compiler()
    (first,) = {path.parent for path in machine.cache.rglob("csrc/precompiled.h")}
    victim.send_signal(signal.SIGKILL)
    successor = machine.start()
    wait_until(lambda: not first.exists())
    machine.open_the_gate()
    assert "compiling" in told(successor)
    (finished,) = machine.cache.rglob("finished")
    assert {path.read_text() for path in finished.parent.rglob("*.o")} == {"made\n"}
