"""Readers only describe, and the plan has the rules on sharing, copying and refusing."""

import re

from support.processes import ROOT

CPU = ROOT / "csrc" / "cpu"
CODE = {
    path.relative_to(CPU).as_posix(): re.sub(r"//.*", "", path.read_text())
    for path in sorted(CPU.rglob("*.*"))
}


def files_with(pattern, *folders):
    found = {name for name, code in CODE.items() if re.search(pattern, code)}
    assert found, f"nothing matches {pattern} any more"
    return {name for name in found if not folders or name.split("/")[0] in folders}


def test_readers_use_no_copy_engine():
    assert files_with(r'#include "cpu/copy/', "read", "plan") == set()


def test_readers_allocate_no_values_and_ask_for_no_copy():
    allocates = r"new char\[|malloc\(|make_unique<char\[\]>|at::empty|empty_on_host|PyArray_New"
    copies = r'PyArray_(FROM_|Copy|Cast)|TC_NAME\("(astype|clone|tolist|double)"\)'
    assert files_with(f"{allocates}|{copies}", "read", "plan") == set()


def test_only_materialize_loads_a_lazy_array_or_copies_a_stream():
    assert files_with(r'TC_NAME\("load"\)') == {"materialize/load.cpp"}
    assert files_with(r"\bcopy_chunk\(") == files_with(r"\bcopy_chunk\(", "materialize")


def test_readers_step_through_no_iterator_of_the_user():
    # That file goes through the opcodes of a pickle in a schema.
    assert files_with(r"\bnext_item\(|tp_iternext", "read", "plan") == {"read/arrow/extensions.cpp"}


def test_an_arrow_format_is_parsed_in_one_place():
    assert files_with(r'"\+(l|L|vl|vL|w:|r)"', "read", "materialize") == {"read/arrow/format.cpp"}


def test_only_the_plan_applies_the_options_on_sharing():
    # A reader hands copy=False on to the producer. What comes back is the plan's to judge.
    assert files_with(r"\.copy [!=]=", "materialize", "scan", "pad", "tree", "api") == set()
    options = r"request_?\.(protect_readonly|strict|kernel_alignment)\b(?! =[^=])"
    assert files_with(options, "read", "materialize", "scan", "pad", "tree") == set()
    assert files_with(r"\.pin_memory\b(?!\(| =)", "read", "materialize") == set()


def test_materialize_and_the_readers_refuse_nothing_for_a_capture():
    # A tree's downloads also serve to_numpy(), which has no plan.
    found = files_with(r"\brefuse_under_capture\(", "read", "materialize", "scan", "pad")
    assert found <= {"materialize/transfer.cpp"}
