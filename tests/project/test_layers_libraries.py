"""What the package knows of a library stays in that library's module."""

import ast
import re

from support.processes import ROOT

from tensorconv_ext._libraries import lazy

PACKAGE = ROOT / "tensorconv_ext"
LIBRARY = re.compile(
    r"(?<![a-z])(astropy|awkward|cffi|cupyx?|dask|datasets|h5py|jax(lib)?|numba|pandas|pil|pillow"
    r"|pint|polars|pyarrow|scipy|tensordict|tensorflow|transformers|tvm|xarray|zarr)(?![a-z])",
    re.I,
)
# These list the libraries to check or to report their versions, or hold the paths of old pickles.
LISTS = ("_floors.py", "_report.py", "_pickles.py", "simulator/")
# The public modules, and the public functions, that are named after a library.
PUBLIC = re.compile(r"(to|from)_(cupy|numba|jax|tvm)|cupy|numba|tvm")
# They reach the module that does the work of such a function.
ENTRIES = ("__init__.py", "_connect.py", "_exports.py", "cupy.py", "numba.py", "tvm.py")
ROUTES = {"tvm_routes"}  # the callback of the compiled to_tvm() and from_tvm()


def is_prose(node):
    """A docstring or a message, as opposed to the name of a module or a class."""
    return " " in node.value.strip()


def words_in(tree, is_entry):
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant):
            if isinstance(node.value, str) and not is_prose(node):
                yield node.value
        elif not (is_entry and isinstance(node, ast.Attribute) and node.attr in lazy.__all__):
            for field in ("id", "attr", "name", "module", "arg"):
                yield getattr(node, field, None) or ""


def libraries_named_in(source, is_entry=False):
    def is_public(word):
        found = PUBLIC.fullmatch(word.removesuffix("()"))
        return found and (is_entry or found[1])

    words = set(words_in(ast.parse(source), is_entry)) - (ROUTES if is_entry else set())
    return {word for word in words if LIBRARY.search(word) and not is_public(word)}


def test_the_search_finds_each_way_to_name_a_library():
    source = '''
"""pandas is fine here."""
import polars
from ._libraries import awkward
def is_zarr(x):
    if type(x).__module__ == "pyarrow.lib" or lazy.cupy_arrays:
        raise TypeError("use to_cupy() for a CuPy array")
    return to_jax(x), compile(x)
'''
    found = libraries_named_in(source)
    assert found == {"polars", "awkward", "is_zarr", "pyarrow.lib", "cupy_arrays"}


def test_no_code_outside_the_libraries_names_one():
    found = {}
    for path in sorted(PACKAGE.rglob("*.py")):
        name = path.relative_to(PACKAGE).as_posix()
        if not name.startswith(("_libraries/", *LISTS)):
            found[name] = libraries_named_in(path.read_text(), name in ENTRIES)
    assert {name: words for name, words in found.items() if words} == {}


def test_the_lazy_modules_are_those_that_mypy_sees():
    tree = ast.parse((PACKAGE / "_libraries" / "lazy.py").read_text())
    seen = {
        alias.asname or alias.name: ".".join(filter(None, [node.module, alias.name]))
        for node in ast.walk(tree)
        if isinstance(node, ast.ImportFrom) and node.level
        for alias in node.names
    }
    assert seen == {name: name.replace("_", ".", 1) for name in lazy.__all__}
    assert not hasattr(lazy, "scipy")  # pickle asks every module for the names that it looks for


def test_no_module_of_a_library_is_imported_by_a_string():
    users = [
        path.name
        for path in (PACKAGE / "_libraries").rglob("*.py")
        if re.search(r"import_module\((f?\"\.|name)", path.read_text())
    ]
    assert users == ["lazy.py"]


def test_cpp_names_a_library_only_for_its_private_types_and_arrow_extensions():
    """All else that C++ knows of a library comes from its record."""
    found = set()
    for path in (ROOT / "csrc").rglob("*.*"):
        name = path.relative_to(ROOT / "csrc").as_posix()
        code = re.sub(r"(?m)^#include.*|//.*", "", path.read_text())
        words = re.findall(r'"([\w.]+)"', code)
        if any(LIBRARY.search(word) and not PUBLIC.fullmatch(word) for word in set(words) - ROUTES):
            found.add(name.rpartition("/")[0])
    assert {folder for folder in found if "simulator" not in folder} == {
        "cpu/compat",
        "cpu/read/arrow",
    }
