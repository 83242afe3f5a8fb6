"""The CUDA extras end with torch's own toolkit, whichever releases an index has."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from packaging.requirements import Requirement
from support.installs import Environment, project_metadata

PROJECT = project_metadata()
PARTS = {
    "cccl": "nvidia-cuda-cccl",
    "crt": "nvidia-cuda-crt",
    "cudart": "nvidia-cuda-runtime",
    "nvcc": "nvidia-cuda-nvcc",
    "nvvm": "nvidia-nvvm",
}
TOOLKITS = ["12.8.1", "12.9.1", "13.0.2", "13.0.3", "13.2.1", "13.5.1", "14.0.0"]
DRY_RUN = ["--quiet", "--dry-run", "--report", "-"]
# Each torch, and the toolkit that it pins.
TODAY = {"2.11.0": "13.0.2", "2.13.0+cpu": None, "2.13.0": "13.0.3", "2.14.1": "13.0.3"}


def write_wheel(folder, name, version, requires=(), extras=None):
    """It holds nothing but its metadata."""
    lines = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    lines += [f"Requires-Dist: {each}" for each in requires]
    for extra, needs in (extras or {}).items():
        lines += [f"Provides-Extra: {extra}"]
        lines += [f'Requires-Dist: {each}; extra == "{extra}"' for each in needs]
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", "\n".join(lines) + "\n")
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")


def write_index(folder, torches):
    """With the requirements of the real packages, as far as they bear on CUDA."""
    folder.mkdir()
    write_wheel(
        folder, "tensorconv_ext", "1", PROJECT["dependencies"], PROJECT["optional-dependencies"]
    )
    for version, toolkit in torches.items():
        pins = [f"cuda-toolkit[cudart]=={toolkit}", f"cuda-bindings=={str(toolkit)[:2]}.*"]
        write_wheel(folder, "torch", version, pins if toolkit else [])
    for version in TOOLKITS:
        parts = {extra: [f"{name}=={version}.*"] for extra, name in PARTS.items()}
        write_wheel(folder, "cuda-toolkit", version, extras=parts)
        for name in (*PARTS.values(), "cuda-bindings"):
            write_wheel(folder, name, version)
    extras = {}
    for major in (12, 13):
        bindings = f"cuda-bindings=={major}.*"
        extras[f"cu{major}"] = [bindings, f"cuda-toolkit[cccl,cudart,nvvm]=={major}.*"]
        write_wheel(folder, f"cupy-cuda{major}x", "14.3.0", [f"cuda-bindings<{major + 1}", "numpy"])
    write_wheel(folder, "numba-cuda", "0.30.4", ["numba", "cuda-bindings<14"], extras)
    for name, version in {"numba": "1", "numpy": "2.4", "ninja": "1", "setuptools": "84"}.items():
        write_wheel(folder, name, version)
    return ["--no-index", "--find-links", folder]


def pip(python, *arguments):
    """The machine's own indexes, wheels and constraints stay out of it."""
    command = ["-m", "pip", "--isolated", "--python", python, "install", *arguments]
    variables = {"PIP_CONFIG_FILE": os.devnull}
    return subprocess.run([sys.executable, *command], env=variables, capture_output=True, text=True)


def versions(report):
    chosen = (each["metadata"] for each in json.loads(report)["install"])
    return {each["name"].replace("_", "-"): each["version"] for each in chosen}


@pytest.fixture
def empty(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "empty"], check=True)
    return tmp_path / "empty" / "bin" / "python"


@pytest.mark.parametrize(
    ("extra", "more", "present", "torch"),
    [
        ("cuda13", {}, None, "2.14.1"),
        ("cuda13", {"3.0.0": "13.2.1", "3.1.0": "14.0.0"}, None, "3.0.0"),
        ("cuda13", {}, "2.11.0", "2.11.0"),
        ("cuda12", {"2.14.1+cu128": "12.8.1"}, None, "2.14.1+cu128"),
        ("cuda12", {"2.11.0+cu128": "12.8.1"}, "2.11.0+cu128", "2.11.0+cu128"),
    ],
)
def test_an_extra_takes_the_toolkit_of_torch(tmp_path, empty, extra, more, present, torch):
    index = write_index(tmp_path / "index", TODAY | more)
    if present:
        assert pip(empty, *index, f"torch==={present}").returncode == 0
    done = pip(empty, *index, *DRY_RUN, f"tensorconv_ext[{extra}]")
    assert done.returncode == 0, done.stderr
    chosen = versions(done.stdout)
    assert chosen.get("torch") == (None if present else torch)
    parts = ("cccl", "crt", "nvcc", "nvvm") if extra == "cuda13" else ("cccl", "nvcc")
    assert {chosen[PARTS[part]] for part in parts} == {(TODAY | more)[torch]}


@pytest.mark.parametrize(("extra", "toolkit"), [("cuda12", "12.9.1"), ("cuda13", "13.5.1")])
def test_a_torch_that_pins_no_toolkit_stays(tmp_path, empty, extra, toolkit):
    index = write_index(tmp_path / "index", TODAY)
    assert pip(empty, *index, "torch==2.13.0+cpu").returncode == 0
    done = pip(empty, *index, *DRY_RUN, f"tensorconv_ext[{extra}]")
    assert done.returncode == 0, done.stderr
    chosen = versions(done.stdout)
    assert "torch" not in chosen and chosen["cuda-toolkit"] == toolkit


def test_cuda12_fails_where_every_torch_is_for_cuda_13(tmp_path, empty):
    index = write_index(tmp_path / "index", {"2.14.1": "13.0.3"})
    done = pip(empty, *index, *DRY_RUN, "tensorconv_ext[cuda12]")
    assert done.returncode == 1 and "ResolutionImpossible" in done.stderr


@pytest.mark.whole_matrix
@pytest.mark.parametrize("newest_pip", [False, True])
def test_cuda13_does_so_on_the_real_index(clone, home, newest_pip):
    environment = Environment(home)
    if newest_pip:
        environment.pip("install", "--upgrade", "pip")
    report = environment.pip("install", *DRY_RUN, f"{clone}[cuda13]")
    chosen = versions(report)
    (torch,) = (e for e in json.loads(report)["install"] if e["metadata"]["name"] == "torch")
    (pin,) = (
        r for r in map(Requirement, torch["metadata"]["requires_dist"]) if "toolkit" in r.name
    )
    assert chosen["cuda-toolkit"] in pin.specifier
    release = chosen["cuda-toolkit"].split(".")[:2]
    assert release[0] == "13" and "nvidia-cuda-cccl" in chosen
    assert all(chosen[PARTS[part]].split(".")[:2] == release for part in ("crt", "nvcc", "nvvm"))
