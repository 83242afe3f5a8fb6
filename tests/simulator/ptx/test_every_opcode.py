"""An opcode that is added to the interpreter needs a test in this folder."""

import re
from pathlib import Path

HERE = Path(__file__).parent
OPCODES = HERE.parents[2] / "csrc" / "simulator" / "ptx" / "opcodes"


def test_each_opcode_is_in_some_tests_ptx():
    sources = "".join(path.read_text() for path in OPCODES.glob("*.cpp"))
    rows = "".join(re.findall(r"Opcode kOpcodes\[\] = \{(.*?)\};", sources, re.S))
    opcodes = set(re.findall(r'\{"(\w+)",', rows))
    tests = "".join(path.read_text() for path in HERE.glob("test_*.py"))
    # A statement begins a string or a line, or follows another statement, a label or a guard.
    used = set(re.findall(r'(?:"|[;:}] |\n +|%p\d )(\w+)(?=[.;"]| \w+;| \()', tests))
    assert len(opcodes) > 80
    assert opcodes - used == set()
