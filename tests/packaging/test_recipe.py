"""What the compilers are asked to do. toolkit/test_cuda_recipe.py has nvcc's part."""

import os
import re
import subprocess
import sys

import pytest
import torch
from support.processes import ROOT
from support.recipes import Recipe, script

from tensorconv_ext._build import cache, extension, seal

# On some machines pip chooses a CUDA build of torch for this environment too.
BY_EXTENSION = "-DBY_(Cpp|CUDA)Extension" if torch.version.cuda else "-DBY_CppExtension"
FOLDERS = {path.name for path in (ROOT / "csrc" / "cpu").iterdir()}


@pytest.fixture
def recipe(tmp_path, monkeypatch):
    return Recipe(tmp_path, monkeypatch)


@pytest.mark.parametrize("route", ["first import", "setup.py"])
def test_the_build_goes_through_cpp_extension(recipe, tmp_path, route):
    recipe.spy()
    if route == "setup.py":
        folders = ["--build-lib", tmp_path / "lib", "--build-temp", tmp_path / "temp"]
        subprocess.run([sys.executable, "setup.py", "build_ext", *folders], cwd=ROOT, check=True)
        commands = recipe.commands()
        (binary,) = (tmp_path / "lib" / "tensorconv_ext").iterdir()
    else:
        commands, binary = recipe.build(), recipe.binary
    link = commands.pop("_C")
    assert link.encode() in binary.read_bytes()
    assert "-DBY_BuildExtension" in link and "-ltorch_cpu" in link
    assert set(commands) > FOLDERS
    assert all(re.search(BY_EXTENSION, command) for command in commands.values())


def test_a_change_recompiles_only_the_folder_that_it_is_in(recipe, tmp_path):
    everything = set(recipe.build()) - {"gather_kernel"}
    for name, rebuilt in [("cpu/plan/reason.cpp", {"plan", "_C"}), ("precompiled.h", everything)]:
        with (tmp_path / "csrc" / name).open("a") as source:
            source.write("// changed\n")
        assert set(recipe.build()) == rebuilt


def test_the_variables_of_a_distribution_hold_and_pythons_own_flags_stay_out(recipe):
    recipe.set(CXXFLAGS="-DFROM_CXXFLAGS -std=c++14", CFLAGS="-DFROM_CFLAGS", LDFLAGS="-Lfrom-ld")
    recipe.set(CPPFLAGS="-DFROM_CPPFLAGS", TENSORCONV_CXXFLAGS="-DFROM_US")
    recipe.set(CXX=f"env {recipe.compiler} -DFROM_CXX", CC="env gcc")
    commands = recipe.build()
    order = r"-DFROM_CXX .*-DFROM_CXXFLAGS -std=c\+\+14 -DFROM_CPPFLAGS .* -std=c\+\+20 .*-DFROM_US"
    assert re.match(order, commands["api"]) and re.match(order, commands["precompiled"])
    assert not {"-DFROM_CFLAGS", "-g", "gcc"} & set(commands["api"].split())
    assert {"-DFROM_CXX", "-Lfrom-ld", "-DFROM_US"} < set(commands["_C"].split())
    assert "rpath" not in commands["_C"]


def test_the_cache_and_the_headers_may_have_any_name(recipe, tmp_path, monkeypatch):
    odd = tmp_path / "a b:$c|é'"
    odd.mkdir()
    for name in ("numpy", "numpy.libs"):
        (odd / name).symlink_to(os.path.join(os.path.dirname(torch.__path__[0]), name))
    monkeypatch.syspath_prepend(odd)
    recipe.set(TENSORCONV_CACHE_DIR=odd / "cache")
    assert f"-isystem {odd}/numpy/" in recipe.build()["api"]
    assert recipe.binary.parent == odd / "cache" and seal.is_intact(recipe.binary)
    recipe.binary.unlink()
    assert set(recipe.build()) == {"_C"}


@pytest.mark.parametrize(
    ("step", "message"),
    [("units/read.cpp", "read.cpp:1:2: error: no such type"), ("-shared", "ld: cannot find -lc10")],
)
def test_a_failure_names_the_first_error_and_the_log(recipe, step, message):
    failing = f"case $* in *{step}*) echo '{message}'; echo 'c++: error: gave up'; exit 1; esac\n"
    script(recipe.compiler, recipe.compiler.read_text() + failing)
    with pytest.raises(ImportError) as caught:
        recipe.build()
    log = extension.home() / cache.LOG
    assert str(caught.value).endswith(f"failed to compile: {message}\nThe full log is {log}")
    assert "gave up" in log.read_text()


def test_a_full_disk_under_the_compiler_is_named(recipe):
    script(recipe.compiler, "#!/bin/sh\nexec head -c 1 /dev/zero > /dev/full\n")
    with pytest.raises(ImportError, match="the disk is full.*TENSORCONV_CACHE_DIR"):
        recipe.build()


@pytest.mark.parametrize(
    ("compiler", "message"),
    [("", "CXX is set, but empty"), (" ", "CXX is set, but empty"), ("nowhere++", "install g")],
)
def test_a_compiler_that_is_not_there_is_named(recipe, compiler, message):
    recipe.set(CXX=compiler)
    with pytest.raises(ImportError, match=message):
        recipe.build()
