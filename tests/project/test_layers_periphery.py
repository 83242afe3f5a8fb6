"""The tests keep the shape that docs/contributing.md gives them, and fragile code its one place."""

import re

import pytest
from support.processes import ROOT

PACKAGE = ROOT / "tensorconv_ext"
HOST_TESTS = ROOT / "tests" / "host"


def folders_with(pattern, parent):
    return {path.name for path in parent.iterdir() if path.is_dir() and any(path.rglob(pattern))}


def test_the_host_tests_mirror_the_source_folders():
    private = {name[1:] for name in folders_with("*.py", PACKAGE) if name.startswith("_")}
    # tests/packaging stands for _build, and `across` for no one folder.
    expected = folders_with("*.cpp", ROOT / "csrc" / "cpu") | private - {"build"} | {"across"}
    assert folders_with("test_*.py", HOST_TESTS) == expected
    assert any((ROOT / "tests" / "packaging").glob("test_*.py"))


def test_a_host_test_outside_those_folders_is_named_after_a_public_module():
    tested = {path.stem.removeprefix("test_") for path in HOST_TESTS.glob("test_*.py")}
    assert tested and tested <= {path.stem for path in PACKAGE.glob("[!_]*.py")}


def test_the_docs_name_every_folder_of_tests():
    section = (ROOT / "docs" / "contributing.md").read_text().split("## Where a test goes")[1]
    rows = [line.split("|")[1] for line in section.split("\n## ")[0].splitlines() if "|" in line]
    named = {name.split("/")[0] for row in rows[1:] for name in row.split("`")[1::2]}
    assert named == folders_with("*.py", ROOT / "tests")


def test_no_import_can_fail_on_a_private_name_of_torch():
    """A name that is looked up at its use fails only that call."""
    private = re.compile(r"^(from|import) torch\S*( import |\.)(.*\W)?_[a-zA-Z]", re.M)
    assert private.search("from torch._dynamo import x") and private.search("from torch import _C")
    assert [path for path in PACKAGE.rglob("*.py") if private.search(path.read_text())] == []


@pytest.mark.parametrize(
    "pattern, owner",
    [
        (r"\.__module__ = ", "_pickles.py"),
        (r"sys\.settrace", "_registry/function_inputs.py"),
        (r"substitute_in_graph", "_compile/untraced.py"),
        (r'"-isystem"', "_build/compiling.py"),
    ],
)
def test_one_module_owns(pattern, owner):
    users = [path for path in PACKAGE.rglob("*.py") if re.search(pattern, path.read_text())]
    assert users == [PACKAGE / owner]
