"""Each word has one meaning, and lifetimes use four: owner, lease, hold and relay."""

import re

import pytest
from support.processes import ROOT

RETIRED = {
    "anchor": "owner",
    "keeper": "owner",
    "loan": "staged copy",
    "ledger": "pending memory",
    "backlog": "pending releases",
    "footprint": "held block",
    "newcomer": "new owner",
}
# Where the subject is CUDA streams. Nothing there reads a protocol.
ABOUT_STREAMS = re.compile(
    r"csrc/cuda/|csrc/cpu/(device|export)/|device_copier|api/streams"
    r"|_kernels/|_libraries/(cupy|numba|tvm)/"
    r"|docs/(streams|cuda-lifetimes|kernels|guides/sharing-gpu-buffers)\.md"
)


def texts():
    """By path. The path is a part of its text, so that the names of files count too."""
    found = [ROOT / "README.md"]
    for folder in ("csrc", "tensorconv_ext", "docs"):
        found += (ROOT / folder).rglob("*")
    for path in sorted(found):
        name = path.relative_to(ROOT).as_posix()
        is_text = path.suffix in (".h", ".cpp", ".cu", ".py", ".pyi", ".md")
        if is_text and "/simulator/" not in name:
            yield name, f"{name}\n{path.read_text()}"


TEXTS = dict(texts())


def places(word, files):
    """Also inside an identifier. Line 0 is the file's name."""
    return [
        f"{name}:{number}"
        for name, text in files.items()
        for number, line in enumerate(text.lower().split("\n"))
        if word in line
    ]


def test_the_search_sees_the_sources_the_docs_and_the_names_of_files():
    assert "csrc/cuda/lifetime/hold.h:0" in places("hold", TEXTS)
    for name in ("csrc/cuda/relays.h", "tensorconv_ext/_C.pyi", "docs/cuda-lifetimes.md"):
        assert name in TEXTS
    assert places("keeper", {"a.h": "a.h\nclass StreamKeeper;"}) == ["a.h:1"]


@pytest.mark.parametrize("word", RETIRED)
def test_a_retired_term_stays_out(word):
    assert places(word, TEXTS) == [], f"say {RETIRED[word]!r}"


def test_a_stream_is_no_reader():
    files = {
        name: text.replace("read/readers.h", "")
        for name, text in TEXTS.items()
        if ABOUT_STREAMS.search(name)
    }
    assert files
    assert places("reader", files) == [], "a reader reads a protocol, and a stream uses memory"
