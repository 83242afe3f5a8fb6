"""Programs and pickles of the released commit a10a2d2 keep working. Its record is in released/."""

import json
import pickle
from pathlib import Path

import pytest
from support import public_api

RECORD = Path(__file__).with_name("released")
RELEASED = json.loads((RECORD / "signatures.json").read_text())


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_call_still_binds_the_same_way(name):
    old, new = RELEASED[name], public_api.signatures()[name]
    positional = [row for row in old if row[1] not in ("KEYWORD_ONLY", "VAR_KEYWORD")]
    assert new[: len(positional)] == positional
    assert [row for row in old if row not in new] == []
    assert [row for row in new if row not in old and row[2] is None] == []


@pytest.mark.parametrize("protocol", [0, 5])
def test_released_pickles_open(protocol):
    stored = pickle.loads((RECORD / f"protocol-{protocol}.pickle").read_bytes())
    assert stored == public_api.picklable()
