"""Calls, the stack and linking."""

import cupy
import numpy as np
import pytest
from support.ptx import HEADER, each_thread, fault_of, kernel_text

LANES = np.arange(32)


def call(function, argument, result="%r0", prototype=""):
    return f"""{{ .param .b32 in; .param .b32 out; st.param.b32 [in], {argument};
        call (out), {function}, (in){prototype}; ld.param.b32 {result}, [out]; }}"""


def function(name, body, linkage=""):
    return f"""{linkage} .func (.param .b32 result) {name}(.param .b32 argument) {{
        .reg .b32 %r<4>; .reg .pred %p; ld.param.b32 %r0, [argument]; {body}
        st.param.b32 [result], %r0; ret; }}"""


def test_lanes_recurse_to_different_depths():
    fibonacci = f"""setp.lt.u32 %p, %r0, 2; @%p bra end; sub.u32 %r1, %r0, 1; sub.u32 %r2, %r0, 2;
        {call("fibonacci", "%r1", "%r1")} {call("fibonacci", "%r2", "%r2")}
        @!%p add.u32 %r0, %r1, %r2; end:"""
    body = "and.b32 %r1, %t, 7;" + call("fibonacci", "%r1")
    found = each_thread(body, before=function("fibonacci", fibonacci))
    np.testing.assert_array_equal(found, np.tile([0, 1, 1, 2, 3, 5, 8, 13], 4))


def test_lanes_call_through_different_pointers():
    before = function("twice", "add.u32 %r0, %r0, %r0;") + function("same", "")
    before += ".global .u64 table[2] = {same, twice};"
    body = """and.b32 %r1, %t, 1; mov.u64 %d0, table; mad.wide.u32 %d0, %r1, 8, %d0;
        ld.global.u64 %d1, [%d0]; shape: .callprototype (.param .b32 _) _ (.param .b32 _);"""
    found = each_thread(body + call("%d1", "%t", prototype=", shape"), before=before)
    np.testing.assert_array_equal(found, LANES * (1 + LANES % 2))


def test_the_stack_grows_and_shrinks():
    body = """stacksave.u64 %d0; alloca.u64 %d1, 1000, 64; st.local.u32 [%d1+996], %t;
        ld.local.u32 %r0, [%d1+996]; stackrestore.u64 %d0;"""
    np.testing.assert_array_equal(each_thread(body), LANES)
    assert "out of bounds" in fault_of(body + "ld.local.u32 %r0, [%d1];")


@pytest.mark.parametrize("order", [1, -1])
def test_a_strong_definition_in_another_unit_beats_a_weak_one(order):
    caller = kernel_text(
        call("pick", "%t") + "st.global.u32 [%w0], %r0;", before=function("pick", "", ".weak")
    )
    callee = HEADER + function("pick", "add.u32 %r0, %r0, 5;", ".visible")
    linker = cupy.cuda.function.LinkState()
    for unit in [caller, callee][::order]:
        linker.add_ptr_data(unit.encode(), "unit.ptx")
    module = cupy.cuda.function.Module()
    module.load(linker.complete())
    words = cupy.asarray(np.zeros(32, np.uint32))
    module.get_function("probe")((1,), (32,), (words,))
    np.testing.assert_array_equal(words.get(), LANES + 5)
