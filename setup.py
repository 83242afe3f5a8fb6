"""Compiles the extension if torch can be imported. If not, the first import does it.

Both use tensorconv_ext/_build/recipe.py, which has the CppExtension and the CUDAExtension.
"""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
sys.path.append(str(ROOT / "tensorconv_ext"))
importlib.import_module("_build")  # it refuses other systems than Linux
# scripts/build-wheel has compiled these, each in an environment of its own.
GIVEN = [path for path in os.environ.get("TENSORCONV_BINARIES", "").split("\n") if path]
# The binary works only with the torch that it is compiled against, so that has to be the user's.
CAN_COMPILE = all(map(importlib.util.find_spec, ("torch", "numpy", "ninja")))


class ShipSources(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            shipped = Path(self.build_lib, "tensorconv_ext", "csrc")
            shutil.rmtree(shipped, ignore_errors=True)
            shutil.copytree(ROOT / "csrc", shipped)
            for stale in shipped.parent.glob("_C-*.so"):
                stale.unlink()


class ShipBinaries(build_ext):
    def run(self) -> None:
        binaries = GIVEN or [self.compile()]
        if not self.editable_mode:
            package = Path(self.build_lib, "tensorconv_ext")
            package.mkdir(parents=True, exist_ok=True)
            for binary in binaries:
                shutil.copy(binary, package)

    def compile(self) -> Path:
        importlib.import_module("_floors").require("torch")
        return importlib.import_module("_build.choice").build_to_ship()

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    # This only marks the wheel as compiled.
    ext_modules=[Extension("tensorconv_ext._C", [])] if GIVEN or CAN_COMPILE else [],
    cmdclass={"build_py": ShipSources, "build_ext": ShipBinaries},
)
