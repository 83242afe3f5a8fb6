"""Compiles the extension if torch can be imported. If not, the first import does it."""

import importlib.util
import shutil
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
# The binary works only with the torch that it is compiled against, so that has to be the user's.
CAN_COMPILE = all(map(importlib.util.find_spec, ("torch", "numpy", "ninja")))


class ShipSources(build_py):
    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            shipped = Path(self.build_lib, "tensorconv_ext", "csrc")
            shutil.rmtree(shipped, ignore_errors=True)
            shutil.copytree(ROOT / "csrc", shipped)


class ShipBinary(build_ext):
    def run(self) -> None:
        sys.path.append(str(ROOT / "tensorconv_ext"))
        binary = importlib.import_module("_build.loader").build_ahead()
        if not self.editable_mode:
            package = Path(self.build_lib, "tensorconv_ext")
            package.mkdir(parents=True, exist_ok=True)
            for stale in package.glob("_C-*.so"):
                stale.unlink()
            shutil.copy(binary, package)

    def get_outputs(self) -> list[str]:
        return []

    def get_output_mapping(self) -> dict[str, str]:
        return {}


setup(
    # The sources are listed by tensorconv_ext/_build/recipe.py. This marks the wheel as compiled.
    ext_modules=[Extension("tensorconv_ext._C", [])] if CAN_COMPILE else [],
    cmdclass={"build_py": ShipSources, "build_ext": ShipBinary},
)
