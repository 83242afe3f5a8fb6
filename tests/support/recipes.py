"""The real recipe, with make-believe compilers that write down their commands."""

import shutil
from pathlib import Path

from support.processes import ROOT
from tensorconv_ext._build import choice, sources

# What it makes holds its command. Its list of dependencies has the files that a unit includes.
COMPILER = r"""#!/bin/sh
for word; do
  case $before in -o) made=$word ;; -MF) needs=$word ;; -c) source=$word ;; esac
  before=$word
done
echo "$@" >> "$0.log"
echo "$@" > "$made"
[ -z "$needs" ] || {
  folder=${source%/units/*}/csrc
  echo "$made: $source" $(sed -n "s|^#include \"\(c.*\)\"|$folder/\1|p" "${source%.cu}" 2>&-)
} > "$needs"
"""
# Each of the three leaves its name in the commands, if the build goes through it.
SPY = """
from torch.utils import cpp_extension as module

def spy(name):
    real = getattr(module, name)
    def make(*arguments, **options):
        extension = real(*arguments, **options)
        extension.define_macros.append((f"BY_{name}", None))
        return extension
    setattr(module, name, make)

def build_extensions(self, real=module.BuildExtension.build_extensions):
    self.extensions[0].extra_link_args.append("-DBY_BuildExtension")
    real(self)

spy("CppExtension")
spy("CUDAExtension")
module.BuildExtension.build_extensions = build_extensions
"""


def script(path, text=COMPILER):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


class Recipe:
    """Builds a copy of the sources into an empty cache."""

    def __init__(self, folder, monkeypatch):
        self.folder, self.monkeypatch, self.compiler = folder, monkeypatch, script(folder / "c++")
        shutil.copytree(ROOT / "csrc", folder / "csrc")
        monkeypatch.setattr(sources, "PACKAGE", folder / "package")
        self.set(TENSORCONV_CACHE_DIR=folder / "cache", TORCH_NO_COMPILER_WRAPPER=1)
        self.set(CXX=self.compiler, PYTORCH_NVCC=self.compiler)

    def set(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, str(value))

    def spy(self):
        self.set(PYTHONPATH=script(self.folder / "spy" / "sitecustomize.py", SPY).parent)

    def commands(self):
        """Those since the last time, by the stem of the file that each has made."""
        log = self.compiler.with_name("c++.log")
        lines = log.read_text().splitlines()
        log.unlink()
        return {Path(line.partition(" -o ")[2].split()[0]).stem: line for line in lines}

    def build(self):
        self.binary = choice.find_or_build()
        return self.commands()
