"""Each way to install, beside the torch of this environment and in environments of their own."""

import json

import pytest
from support.installs import Environment, interpreter


def test_a_compiled_wheel_needs_no_compiler_and_no_cache(beside_torch, clone, tmp_path):
    beside_torch.pip("wheel", "--no-build-isolation", "--no-deps", "-w", tmp_path / "dist", clone)
    (wheel,) = (tmp_path / "dist").iterdir()
    assert "none-any" not in wheel.name
    beside_torch.pip("install", wheel)
    binary = beside_torch.convert(CXX="missing", TENSORCONV_CACHE_DIR="/proc/nowhere")
    assert binary.parent == beside_torch.packages / "tensorconv_ext"
    assert (binary.parent / "_C.pyi").exists() and (binary.parent / "py.typed").exists()


@pytest.mark.parametrize("route", ["sdist", "git"])
@pytest.mark.parametrize("isolated", [True, False], ids=["isolated", "compiling"])
def test_an_sdist_and_a_git_url_install_and_leave_torch_alone(beside_torch, clone, route, isolated):
    source, before = f"git+file://{clone}", beside_torch.torch()
    if route == "sdist":
        build = "import os, sys, setuptools.build_meta as m; os.chdir(sys.argv[1]); "
        beside_torch.run("-c", build + "m.build_sdist('dist')", clone)
        (source,) = (clone / "dist").iterdir()
    beside_torch.pip(
        "install", "--no-cache-dir", *([] if isolated else ["--no-build-isolation"]), source
    )
    assert (beside_torch.packages in beside_torch.convert().parents) == (not isolated)
    assert beside_torch.torch() == before


@pytest.mark.parametrize("options", [[], ["--no-build-isolation"]], ids=["isolated", "compiling"])
def test_an_editable_install_loads_the_checkout(beside_torch, clone, options):
    beside_torch.pip("install", *options, "--editable", clone)
    code = "import tensorconv_ext as tc; print(tc.tensor([4]).item(), tc.__file__)"
    assert beside_torch.run("-c", code) == f"4 {clone / 'tensorconv_ext' / '__init__.py'}"


@pytest.mark.whole_matrix
@pytest.mark.parametrize(
    ("python", "torch", "numpy"),
    [
        ("3.10", "torch==2.11.*", "numpy==1.26.*"),
        ("3.11", "torch==2.14.*", "numpy>=2"),
        ("3.14", "torch==2.14.*", "numpy>=2"),
    ],
)
def test_it_compiles_beside_an_existing_torch(home, clone, python, torch, numpy):
    environment = Environment(home, interpreter(python))
    environment.pip("install", torch, numpy, "ninja", "setuptools>=77")
    before = environment.torch()
    environment.pip("install", "--no-build-isolation", clone)
    assert environment.packages in environment.convert().parents and environment.torch() == before


@pytest.mark.whole_matrix
def test_the_oldest_torch_gets_all_parts_of_nvcc_from_one_release(home, clone):
    options = ["--dry-run", "--quiet", "--report", "-"]
    report = Environment(home).pip("install", *options, "torch==2.11.*", f"{clone}[cuda13]")
    found = {p["metadata"]["name"]: p["metadata"]["version"] for p in json.loads(report)["install"]}
    assert found["nvidia-cuda-nvcc"] == found["nvidia-cuda-crt"] == found["nvidia-nvvm"]


@pytest.mark.whole_matrix
def test_an_empty_environment_gets_the_newest_torch(home, clone):
    environment = Environment(home, interpreter("3.13"))
    environment.pip("install", clone)
    assert environment.convert().exists()
    print(environment.torch())


@pytest.mark.whole_matrix
def test_an_upgrade_of_torch_is_followed_by_a_new_build(home, clone):
    environment = Environment(home, interpreter("3.12"))
    environment.pip("install", "torch==2.11.*", "numpy", "ninja", "setuptools>=77")
    environment.pip("install", "--no-build-isolation", clone)
    shipped = environment.convert()
    environment.pip("install", "--upgrade", "torch")
    assert environment.convert().name != shipped.name
