"""One place decides what a container is, and one constant how deep data may be."""

import re

from support.processes import ROOT

SOURCES = {
    path.relative_to(ROOT / "tensorconv_ext").as_posix(): path.read_text()
    for path in (ROOT / "tensorconv_ext").rglob("*.py")
}


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text, re.M)}


def test_only_the_walker_tells_containers_apart():
    marks = r"__dataclass_fields__|is_dataclass\(|dataclasses\.fields|UserList|\.(un)?flatten_fn\("
    assert files_with(marks) == {"_containers/kinds.py"}
    assert files_with(r"\bfilled_copy\(") == {"_containers/kinds.py", "_containers/rebuild.py"}


def test_the_walker_knows_none_of_its_users():
    users = files_with(r"^from \.\.(_batches|_kernels|_libraries)")
    assert users and not any(name.startswith("_containers/") for name in users)


def test_the_limit_on_depth_and_its_errors_are_the_compiled_modules():
    assert files_with(r"^_?[A-Z_]*(DEEPEST|DEPTH)[A-Z_]* = \d") == set()
    assert files_with(r"holds itself: |nested more than") == set()
    cpp = [path for path in (ROOT / "csrc").rglob("*.*") if " holds itself: " in path.read_text()]
    assert [path.name for path in cpp] == ["nesting.h"]
