"""The Python samples of the README and the docs. Those of one page make one program."""

import re

import pytest

from support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NEEDS_CUDA = re.compile(r"\bcupy\b|\bcuda\b")


def samples(*, cuda):
    programs = {
        page: "\n".join(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
        for page in PAGES
    }
    return [
        pytest.param(code, id=page.relative_to(ROOT).as_posix())
        for page, code in programs.items()
        if code and bool(NEEDS_CUDA.search(code)) == cuda
    ]
