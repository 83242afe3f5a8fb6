"""The source keeps the shape that docs/architecture.md gives it."""

import ast
import graphlib
import re

import pytest
from support.processes import ROOT

# From the top. A folder may include only those after it.
LAYERS = "api export tree pad scan materialize plan read classify device copy compat core".split()
SOURCES = {
    path.relative_to(ROOT / "csrc").as_posix(): path.read_text()
    for path in sorted((ROOT / "csrc").rglob("*.*"))
}
PACKAGE = ROOT / "tensorconv_ext"


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): path for path in sorted(PACKAGE.rglob("*.py"))}


def includes(name):
    return re.findall(r'^#include "((?:cpu|cuda)/[^"]+)"', SOURCES[name], re.M)


def files_with(pattern):
    return {name for name, text in SOURCES.items() if re.search(pattern, text)}


def test_the_layers_are_all_the_folders():
    assert sorted(path.name for path in (ROOT / "csrc" / "cpu").iterdir()) == sorted(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_no_folder_includes_one_above_it(layer):
    allowed = tuple(f"cpu/{folder}/" for folder in LAYERS[LAYERS.index(layer) :])
    files = [name for name in SOURCES if name.startswith(f"cpu/{layer}/")]
    assert files
    assert [(f, i) for f in files for i in includes(f) if not i.startswith(allowed)] == []


def test_the_cuda_code_sees_only_the_seam_and_what_is_below_it():
    allowed = ("cuda/", *(f"cpu/{folder}/" for folder in LAYERS[LAYERS.index("device") :]))
    files = [name for name in SOURCES if name.startswith("cuda/")]
    assert [(f, i) for f in files for i in includes(f) if not i.startswith(allowed)] == []


def test_cpp_never_imports_the_package():
    assert files_with(r'(import_attr|PyImport_\w+)\(\s*"tensorconv_ext') == set()
    assert files_with(r'import_attr\("torch"')


def test_readers_know_no_plan_and_no_whole_request():
    assert {name for name in files_with(r"\b(Plan|Request)\b") if "/read/" in name} == set()


def test_private_cpp_interfaces_stay_in_compat():
    private = (
        r"\b_Py[A-Z_]|PyUnstable_|tp_version_tag|Py_REFCNT|ob_digit|\bunsafe[A-Z_]|(\.|->|at::)_[a-z]"
        r"|(at|c10)::(impl|detail)::|<torch/csrc/|(get|raw)_deleter\(\) [!=]=|_context\(\)"
    )
    # The simulator's whole job is to stand where CUDA and torch keep their private parts.
    users = {name for name in files_with(private) if not name.startswith("simulator/")}
    assert {name.split("/")[-2] for name in users} == {"compat"}


def imports_of(name):
    """The package's own modules that it imports, at any depth of its code."""
    path = MODULES[name]
    package = name if path.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            parents = package.split(".")[: package.count(".") + 2 - node.level]
            base = ".".join(filter(None, [*(parents if node.level else []), node.module]))
            for alias in node.names:
                if f"{base}.{alias.name}" in MODULES:
                    yield f"{base}.{alias.name}"
                elif base in MODULES and alias.name != "_C":
                    yield base


def test_no_modules_import_each_other():
    graph = {name: set(imports_of(name)) for name in MODULES}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("tensorconv_ext._registry.tables") < order.index("tensorconv_ext")


def test_private_python_interfaces_stay_in_compat():
    def is_private(name):
        return bool(re.fullmatch(r"_[a-zA-Z]\w*", name)) and name not in ("_fields", "_replace")

    users = set()
    for name, path in MODULES.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute) and is_private(node.attr):
                if ast.unparse(node.value) not in ("self", "cls"):
                    users.add(name)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                parts = [*node.module.split("."), *(alias.name for alias in node.names)]
                users |= {name} if any(map(is_private, parts)) else set()
    assert {name.rpartition(".")[2] for name in users} == {"_compat"}


SIMULATOR_SEES = {
    "api": ("api/", "driver/", "ptx/ptx.h"),
    "loading": ("loading/", "driver/"),
    "torch": ("torch/", "driver/host_work.h"),
    "libraries": ("libraries/", "driver/host_work.h"),
    "driver": ("driver/", "ptx/ptx.h"),
    "ptx": ("ptx/",),
}


def test_the_simulator_keeps_its_seams_and_shares_no_code_with_the_extension():
    ours = {name for name in SOURCES if name.startswith("simulator/")}
    assert {name.split("/")[1] for name in ours} == set(SIMULATOR_SEES)
    assert files_with(r'#include "simulator/') <= ours and not any(map(includes, ours))
    for name in ours:
        used = re.findall(r'^#include "simulator/([^"]+)"', SOURCES[name], re.M)
        assert all(path.startswith(SIMULATOR_SEES[name.split("/")[1]]) for path in used), name
