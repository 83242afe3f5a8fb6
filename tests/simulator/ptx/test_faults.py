"""What a GPU may punish is a fault that says where it happened."""

import random
import re

import cupy
import numpy as np
import pytest
from support.ptx import HEADER, each_thread, fault_of, kernel_text, load

from tensorconv_ext import simulator

ONE_THREAD = "setp.eq.u32 %p0, %tid.y, 2; setp.eq.and.u32 %p0, %i, 13, %p0; @%p0 "
MEMORY = ".shared .u32 tile[4]; .local .u32 own[4];"


@pytest.mark.parametrize(
    ("instruction", "reason"),
    [
        (
            "ld.global.u32 %r0, [%a0+2]",
            "load of 4 bytes at the global address 0x\\w+2 is misaligned",
        ),
        ("ld.v4.u32 {%r0, %r1, %r2, %r3}, [%a0+8]", "load of 16 bytes .* is misaligned"),
        ("st.global.u32 [0], 1", "store of 4 bytes at the global address 0x0 is out of bounds"),
        ("atom.add.u32 %r0, [%a0+0x4000000000], 1", "global .* is out of bounds"),
        ("ld.shared.u32 %r0, [tile+16]", "shared .* is out of bounds"),
        ("st.shared.u16 [tile+1], 1", "shared .* is misaligned"),
        ("st.local.u32 [own+16], 1", "local .* is out of bounds"),
        ("ld.local.u32 %r0, [own+-4]", "local .* is out of bounds"),
        ("ld.param.u32 %r0, [array0+8]", "parameter .* is out of bounds"),
        ("ld.const.u32 %r0, [fixed+0x4000000000]", "constant .* is out of bounds"),
        ("st.u32 [fixed], 1", "constant .* can only read"),
        ("trap", "has trapped"),
        ("brkpt", "has trapped"),
        ("frobnicate.u32 %r0", "the instruction 'frobnicate' is not simulated"),
        ("add.oddly.u32 %r0, %r0, 1", "'add' is not simulated with the modifier .oddly"),
        ("add.sat.u32 %r0, %r0, 1", "'add' is not simulated with the modifier .sat"),
        ("add.u8 %r0, %r0, 1", "'add' is not simulated with these types"),
        ("min.f32 %r0, %r0, %r1, %r2", "this number of operands"),
        ("mov.u32 %r0, %pm0", "'%pm0' is not defined, or not simulated"),
        ("call missing", "'missing' is not defined"),
        ("shfl.sync.idx.b32 %r0, %r0, 0, 31, 1", "not in its own member mask"),
        ("bar.sync 16", None),
    ],
)
def test_a_fault_names_the_kernel_the_thread_and_the_instruction(instruction, reason):
    ending = "" if reason else "exit;"
    fault = fault_of(
        f"{MEMORY}{ONE_THREAD}{instruction};{ending}",
        threads=(8, 4),
        blocks=2,
        before=".const .u32 fixed;",
    )
    assert f"kernel probe, thread (5,2,0) of block (1,0,0), at '@%p0 {instruction}'" in fault
    assert re.search(reason or "only 16 barriers", fault)


def test_a_stray_lane_among_good_ones_is_found():
    body = f"{MEMORY} mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 4, %r1; ld.shared.u32 %r0, [%r1];"
    assert "thread (4,0,0)" in fault_of(body)


def test_only_a_load_may_reach_past_the_end_of_shared_memory_as_the_compiler_widens_it():
    body = ".shared .align 16 .u32 three[3]; st.shared.u32 [three+8], 7;"
    wide = "{%r1, %r2, %r0, %r3}"
    assert (each_thread(f"{body} ld.shared.v4.u32 {wide}, [three];") == 7).all()
    assert "out of bounds" in fault_of(f"{body} st.shared.v4.u32 [three], {wide};")
    assert "out of bounds" in fault_of(f"{body} ld.shared.u32 %r0, [three+12];")


def test_what_no_thread_reaches_is_no_fault():
    body = "mov.u32 %r0, 1; bra end; tex.1d.v4.f32.s32 {%r0}, [%d0, {%r1}]; what is this; end:"
    assert (each_thread(body) == 1).all()


@pytest.mark.parametrize("split", [7, 32])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("bar.sync 0", "bar.sync 0"),
        ("barrier.sync 0", "barrier.sync 1"),
        ("barrier.sync 0, 128", "barrier.sync 0, 128"),
    ],
)
def test_a_barrier_that_cannot_be_reached_is_a_fault(first, second, split):
    body = f"setp.lt.u32 %p0, %t, {split}; @%p0 bra other; {first}; ret; other: {second};"
    assert "barrier cannot be reached" in fault_of(body, threads=64)


def test_a_shuffle_that_names_a_lane_which_never_comes_is_a_fault():
    body = "setp.ne.u32 %p0, %t, 9; @%p0 shfl.sync.idx.b32 %r0, %t, 0, 31, -1; bar.sync 0;"
    assert re.search("shfl.* never come", fault_of(body))


def test_endless_recursion_is_a_fault():
    assert "stack has overflowed" in fault_of(
        "call down;", before=".func down { call down; }", threads=1
    )


@pytest.mark.parametrize(
    "text",
    [
        "not PTX",
        HEADER + ".entry probe() {",
        HEADER + ".global .align 3 .u8 x;",
        HEADER + ".global .u8 x[99999999999][99999999999];",
        HEADER + ".global .u64 x = " + "(" * 100_000,
        HEADER + ".visible .entry twice() {} .visible .entry twice() {}",
    ],
    ids=range(6),
)
def test_malformed_text_is_refused(text):
    with simulator.record(), pytest.raises(cupy.cuda.driver.CUDADriverError):
        load(text)


def test_damaged_text_never_crashes():
    text = kernel_text(
        f"""{MEMORY} ld.shared.v2.u32 {{%r0, %r1}}, [tile];
        setp.lt.and.f32 %p1|%p2, %r0, 0f00000000, !%p3;
        shfl.sync.up.b32 %r2|%p4, %r1, 1, 0, -1; {{ .param .b32 x; call (x), f, (x); }}
        bar.red.or.pred %p5, 0, %p4;
        atom.cas.b32 %r3, [%w0], %r2, 1;
        cvt.rn.f16x2.f32 %r4, %r3, %r2; ld.const.u8 %r5, [table+1];""",
        before=".const .u8 table[] = {1, 2}; .func (.param .b32 y) f(.param .b32 x) { ret; }",
    )
    tokens, generator = re.findall(r"\w+|\W", text), random.Random(0)
    words = cupy.asarray(np.zeros(32, np.uint32))
    refused = 0
    with simulator.record():
        for _ in range(500):
            damaged = list(tokens)
            damaged[generator.randrange(len(tokens))] = generator.choice(
                ["", generator.choice(tokens)]
            )
            try:
                load("".join(damaged)).get_function("probe")((1,), (32,), (words,))
                cupy.cuda.Device().synchronize()
            except (cupy.cuda.driver.CUDADriverError, cupy.cuda.runtime.CUDARuntimeError):
                refused += 1
    assert 0 < refused < 500  # so both the parser and the interpreter have met damage
