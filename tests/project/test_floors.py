"""One table of floors, and one error below each."""

import re
import sys
import types

import pytest
from packaging.requirements import Requirement
from support.installs import project_metadata
from support.processes import ROOT, run_python

from tensorconv_ext import _floors
from tensorconv_ext._floors import FLOORS


def test_pyproject_has_the_same_floors():
    project = project_metadata()
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    for floor in FLOORS.values():
        naming = [[r for r in map(Requirement, g) if r.name in floor.distributions] for g in groups]
        bounds = [
            {s.version for r in [*naming[0], *found] for s in r.specifier if s.operator == ">="}
            for found in naming
            if found
        ]
        assert bounds and all(each == {floor.simulator or floor.version} for each in bounds), floor


def test_the_docs_have_the_same_floors():
    page = (ROOT / "docs" / "versions.md").read_text().partition("## No floor")[0]
    rows = dict(re.findall(r"^\| ([\w -]+) \| ([\d.]+) \|", page, re.M))
    assert rows == {floor.name: floor.version for floor in FLOORS.values()}


@pytest.mark.parametrize("version", ["13.6.0", "9.6", "13.0.0rc1", "13.6.0+local.15", "0.9.dev273"])
def test_an_old_release_is_named_with_the_command(monkeypatch, tmp_path, version):
    (record := tmp_path / f"cupy_cuda12x-{version}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Name: cupy-cuda12x\nVersion: {version}\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(__version__=version))
    with pytest.raises(ImportError) as raised:
        _floors.require("cupy")
    assert str(raised.value) == (
        f"tensorconv_ext needs CuPy 14.0 or newer, but found {version}; "
        'run pip install "cupy-cuda12x>=14.0"'
    )


@pytest.mark.parametrize(
    "version",
    ["14.0", "14.0.0rc1", "14.0.dev0+g1", "100.1", "0+untagged.1", "0.0.0.dev0", "unknown", None],
)
def test_a_prerelease_of_the_floor_and_a_build_without_a_number_pass(monkeypatch, version):
    monkeypatch.setitem(sys.modules, "cupy", types.SimpleNamespace(__version__=version))
    assert not _floors.is_too_old("cupy")


def test_every_route_raises_the_error_and_other_libraries_still_work():
    """The libraries have nothing but a version and a class, so any use of them would show."""
    code = """
        import sys, types, pytest
        from tensorconv_ext import _floors
        assert not (_floors.FLOORS.keys() - {"torch", "numpy"}) & sys.modules.keys()

        def old(module, name):
            sys.modules[module] = library = types.ModuleType(module)
            library.__version__ = "0.1.2"
            protocol = {"__module__": module, "__array__": lambda *_, **__: np.ones(1)}
            setattr(library, name, type(name, (), protocol))
            return getattr(library, name)()

        def refused(module, function, *arguments, **keywords):
            floor = _floors.FLOORS[module]
            text = f"needs {floor.name} {floor.version} or newer, but found 0.1.2; run pip install"
            with pytest.raises(ImportError, match=text):
                function(*arguments, **keywords)

        classes = dict(cupy="ndarray", jax="Array", pandas="Series", polars="Series",
                       pyarrow="Table", tvm="NDArray")
        for module, name in classes.items():
            x = old(module, name)
            for route in (tc.as_tensor, tc.explain, tc.from_dlpack, tc.pad, tc.columns):
                refused(module, route, x)
            for route in (tc.tensor, tc.stack, tc.pad, tc.collate, tc.tree.as_tensor):
                refused(module, route, [x, x])
        t = torch.ones(1)
        refused("jax", tc.to_jax, t)
        refused("tvm", tc.to_tvm, t)
        refused("tvm", tc.tvm.wrap(print), t)
        refused("cupy", tc.cupy.wrap, print, writes=())
        refused("cupy", tc.cupy.stream)
        refused("cupy", tc.cupy.use_torch_allocator)
        print(tc.pad((np.ones(1),))[0].tolist(), tc.collate([{"x": np.ones(1)}])["x"].tolist())
    """
    assert run_python(code) == "[[1.0]] [[1.0]]"


@pytest.mark.parametrize(("module", "version"), [("torch", "2.10.0+cpu"), ("numpy", "1.25.2")])
def test_an_old_torch_or_numpy_is_named_before_anything_compiles(module, version):
    code = f"""
        import pytest, torch, {module}
        {module}.__version__ = "{version}"
        with pytest.raises(ImportError, match="or newer, but found") as raised:
            import tensorconv_ext
        print(raised.value.name)
    """
    assert run_python(code, prelude="", CXX="missing") == module


def test_the_report_names_an_old_library_that_it_cannot_run(tmp_path, monkeypatch, capsys):
    from tensorconv_ext import _report

    (tmp_path / "cupy.py").touch()
    (record := tmp_path / "cupy_cuda12x-13.6.0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: cupy-cuda12x\nVersion: 13.6.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(_report, "LIBRARIES", [x for x in _report.LIBRARIES if x.module == "cupy"])
    assert not _report.report()
    assert 'found 13.6.0; run pip install "cupy-cuda12x>=14.0"' in capsys.readouterr().out
