"""The Python samples of the README and the docs. Those of one page make one program."""

import re

import pytest

from support.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(*, cuda):
    blocks = {
        page.name: re.findall(r"```python\n(.*?)```", page.read_text(), re.S) for page in PAGES
    }
    return [
        pytest.param("\n".join(found), id=name)
        for name, found in blocks.items()
        if found and (name == "streams.md") == cuda
    ]
