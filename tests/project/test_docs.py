"""Every example and every Python sample of the docs runs."""

import re
import runpy

import pytest
from support import interop
from support.processes import ROOT, run_python
from support.samples import PAGES, samples

import tensorconv_ext as tc


@pytest.mark.parametrize("name", ["demo", "low_rank", "random_variables", "train_from_files"])
def test_an_example_runs(name):
    code = f"import runpy; runpy.run_path('{ROOT}/examples/{name}.py', run_name='__main__')"
    assert run_python(code, prelude="")


@pytest.mark.parametrize("code", samples(cuda=False))
def test_the_samples_of_a_page_run(code):
    assert run_python(code + "\nprint('done')").endswith("done")


def test_the_interop_page_is_what_running_the_matrix_gives():
    assert interop.page() == (ROOT / "docs" / "interop.md").read_text()


def test_the_reference_has_every_public_name_and_every_link_leads_somewhere():
    reference = (ROOT / "docs" / "api.md").read_text()
    assert [name for name in tc.__all__ if f"`{name}" not in reference] == []
    for page in PAGES:
        prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
        for target in re.findall(r"\]\(([^)#:]+)[)#]", prose):
            assert (page.parent / target).exists(), (page, target)


def test_the_report_checks_every_installed_library(capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["tensorconv_ext"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_module("tensorconv_ext", run_name="__main__")
    assert capsys.readouterr().out.count("round trip ok") >= 8
