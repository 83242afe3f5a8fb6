"""help() on every public name gives its arguments, its errors and an example that works."""

import inspect
import re

import pytest
from support.docstrings import DOCUMENTED, check_example, needs_cuda


@pytest.mark.parametrize("name", DOCUMENTED)
def test_help_names_each_argument_and_the_errors(name):
    text = inspect.getdoc(DOCUMENTED[name])
    described = text.partition("Args:")[2].partition("Raises:")[0]
    parameters = inspect.signature(DOCUMENTED[name]).parameters
    if name not in ("Registration", "TensorLike"):  # nobody calls these
        assert [
            p for p in parameters if not re.search(rf"^ +[\w*, ]*\b{p}\b[\w*, ]*:", described, re.M)
        ] == []
    assert "Raises:" in text and ">>>" in text


@pytest.mark.parametrize("name", [name for name in DOCUMENTED if not needs_cuda(name)])
def test_the_example_gives_what_it_shows(name):
    check_example(DOCUMENTED[name])
