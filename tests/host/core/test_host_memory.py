"""What the library takes for the memory of a machine or a container, read from a mock of /proc."""

import os
import subprocess

import pytest
from support.processes import ROOT

MIB = 1 << 20
DRIVER = """
#include <cstdio>
#include "cpu/core/host_memory.cpp"
int main(int, char** arguments) {
  const tc::HostMemory memory = tc::read_host_memory(arguments[1]);
  struct sysinfo info;
  sysinfo(&info);
  std::printf("%ld %ld", memory.total - info.totalswap * info.mem_unit, memory.available);
}
"""
V1 = {
    "memory.limit_in_bytes": 100 * MIB,
    "memory.usage_in_bytes": 90 * MIB,
    "memory.stat": f"active_file 1\ntotal_inactive_file {20 * MIB}\ntotal_active_file {10 * MIB}",
}
V2 = {
    "memory.max": 100 * MIB,
    "memory.current": 90 * MIB,
    "memory.stat": f"anon 5\ninactive_file {20 * MIB}\nactive_file {10 * MIB}",
}
# The process's groups, and the files in each folder.
CONTAINERS = {
    "version 2": ("0::/", {"": V2}),
    "a limit further up": ("0::/pod/job", {"pod": V2, "pod/job": V2 | {"memory.max": "max"}}),
    "version 1": ("5:cpu:/\n4:memory:/job\n0::/", {"memory/job": V1}),
    "a path that the container cannot see": ("4:memory:/docker/1f2e", {"memory": V1}),
}


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    program = tmp_path_factory.mktemp("host_memory") / "driver"
    compiler = os.environ.get("CXX", "c++")
    command = [compiler, "-std=c++20", f"-I{ROOT / 'csrc'}", "-xc++", "-", "-o", program]
    subprocess.run(command, input=DRIVER, text=True, check=True)
    return program


def measure(driver, root, groups, folders):
    files = {"proc/self/cgroup": groups, "proc/meminfo": "MemFree: 1 kB\nMemAvailable:  512000 kB"}
    for folder, contents in folders.items():
        files |= {f"sys/fs/cgroup/{folder}/{name}": text for name, text in contents.items()}
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return tuple(map(int, subprocess.check_output([driver, root]).split()))


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_container_has_its_limit_less_what_it_cannot_reclaim(driver, tmp_path, container):
    assert measure(driver, tmp_path, *CONTAINERS[container]) == (100 * MIB, 40 * MIB)


def test_without_a_limit_the_machine_decides(driver, tmp_path):
    unlimited = {"memory": V1 | {"memory.limit_in_bytes": 9223372036854771712}}
    machine = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert measure(driver, tmp_path, "4:memory:/", unlimited) == (machine, 500 * MIB)
