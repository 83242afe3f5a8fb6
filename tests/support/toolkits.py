"""Builds with the system's CUDA toolkit hidden, and runs the result on the simulator."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support.processes import ROOT
from tensorconv_ext._build import cache

BUILD = """
import sys
sys.path.append(sys.argv[1])
from _build import choice, toolkit
toolkit._system_homes = lambda version: []
{choice}
print(choice.find_or_build())
"""
# A CuPy array is shared, ordered after its stream's work, and handed back. Then it is reversed.
CONVERSION = """
import cupy, torch, tensorconv_ext as tc
from support import gpu
from tensorconv_ext import simulator
assert cupy.cuda.runtime.runtimeGetVersion() // 1000 == {major} and tc._C.__file__ == "{binary}"
library = gpu.CuPy()
array, stream = gpu.being_written(library, list(range(8)))
with torch.cuda.stream(torch.cuda.Stream()):
    shared = tc.as_tensor(library.declare(array, stream))
    assert gpu.busy(stream) and shared.cpu().tolist() == list(range(8))
    assert tc.to_cupy(shared).data.ptr == shared.data_ptr() == array.data.ptr
    with simulator.record() as record:
        assert tc.as_tensor(array[::-1]).cpu().tolist() == list(range(8))[::-1]
    assert record.launches and not record.faults
    assert all({launched!r} in launch.name for launch in record.launches), record.launches
"""
# The package takes the `_build` that sees no toolkit.
REFUSAL = """
import sys
sys.path.append(sys.argv[1])
from _build import toolkit
toolkit._system_homes, toolkit.in_wheels = lambda version: [], lambda major: None
sys.modules["tensorconv_ext._build"] = sys.modules["_build"]
import numpy, pytest, tensorconv_ext as tc
class DeviceArray:
    __cuda_array_interface__ = numpy.ones(1).__array_interface__
    def __array__(self):
        return numpy.ones(1)
with pytest.raises(TypeError, match="built without CUDA") as caught:
    tc.as_tensor(DeviceArray())
assert tc.explain(DeviceArray()).reason.endswith(tc._C.why_no_cuda)
print(caught.value)
"""


class Build:
    """An empty cache. These builds are not about the optimizer."""

    def __init__(self, folder):
        self.folder = folder
        # The simulator needs only the PTX. Its own build is the same for every toolkit.
        (folder / "simulator").symlink_to(cache.directory() / "simulator")
        variables = {"TENSORCONV_CACHE_DIR": str(folder), "TORCH_CUDA_ARCH_LIST": "8.0+PTX"}
        variables["TENSORCONV_CXXFLAGS"] = "-O0"
        self.environment = os.environ | variables | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}

    def run(self, *arguments, **variables):
        command, environment = [sys.executable, *arguments], self.environment | variables
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done

    def build(self, choice=""):
        """Returns what it told the user. `choice` is code that runs first."""
        done = self.run("-c", BUILD.format(choice=choice), ROOT / "tensorconv_ext")
        self.binary = Path(done.stdout.strip())
        (log,) = self.folder.glob(f"*/{cache.LOG}")
        self.log = log.read_text()
        assert not re.search(r"warning( #[0-9A-Z-]+)?:", self.log)
        return done.stderr

    def build_without_cuda(self):
        return self.build("toolkit.in_wheels = lambda major: None")

    def refuse_a_device_array(self):
        """Returns the error."""
        return self.run("-c", REFUSAL, ROOT / "tensorconv_ext").stdout

    def cuda_paths(self):
        """Every path of a toolkit that the compilers and the linker were given."""
        paths = {Path(word) for word in re.findall(r"(?:^|\s|-[IL])(/\S+)", self.log)}
        paths |= set(self.folder.glob("*/*/cuda-*/lib64/libcudart.so"))
        paths = {path.resolve() for path in paths}
        is_part = re.compile(r"nvcc|libcudart\..*").fullmatch
        headers = ("cuda_runtime_api.h", "crt", "thrust")
        return [str(p) for p in paths if is_part(p.name) or any((p / h).exists() for h in headers)]

    def simulate(self, *arguments):
        return self.run("-m", "tensorconv_ext.simulator", *arguments)

    def convert_a_cupy_array(self, major, launched):
        """`launched` is a part of the name of each kernel that reverses it."""
        self.simulate("-c", CONVERSION.format(major=major, binary=self.binary, launched=launched))
