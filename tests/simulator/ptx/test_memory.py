"""State spaces, atomics, asynchronous copies, and what record() counts."""

import numpy as np
import pytest
from support.ptx import POISON, assert_same_floats, combinations, each_thread, evaluate, run

from tensorconv_ext import simulator

LANES = np.arange(32, dtype=np.uint32)


@pytest.mark.parametrize("space", ["shared", "local"])
def test_memory_is_poisoned_until_it_is_written(space):
    found = each_thread(
        f".{space} .u32 word; ld.{space}.u32 %r0, [word]; st.u32 [word], 0;", blocks=2
    )
    assert (found == POISON).all()


@pytest.mark.parametrize("space", ["shared", "local"])
def test_a_generic_address_reaches_its_space(space):
    body = f""".{space} .u32 words[32]; mov.u64 %d0, words; mad.wide.u32 %d0, %t, 4, %d0;
        cvta.{space}.u64 %d1, %d0; st.u32 [%d1], %t; cvta.to.{space}.u64 %d2, %d1;
        ld.{space}.u32 %r0, [%d2]; isspacep.{space} %p0, %d1; isspacep.global %p1, %d1;
        @%p0 add.u32 %r0, %r0, 100; @%p1 trap;"""
    np.testing.assert_array_equal(each_thread(body), LANES + 100)


def test_one_load_reaches_different_spaces():
    body = """.local .u32 own; st.local.u32 [own], 7; cvta.local.u64 %d0, own;
        setp.lt.u32 %p0, %t, 9; @%p0 cvta.const.u64 %d0, fixed; ld.u32 %r0, [%d0];"""
    found = each_thread(body, before=".const .u32 fixed = 5;")
    np.testing.assert_array_equal(found, np.where(LANES < 9, 5, 7))


def test_dynamic_shared_memory_follows_the_static():
    body = """.shared .u8 first[3]; st.shared.u8 [first+2], 1; st.shared.u32 [rest+60], 20;
        ld.shared.u8 %r1, [first+2]; ld.shared.u32 %r2, [rest+60]; mov.u32 %r3, %dynamic_smem_size;
        add.u32 %r0, %r1, %r2; add.u32 %r0, %r0, %r3;"""
    found = each_thread(body, before=".extern .shared .align 16 .b8 rest[];", shared_mem=64)
    assert (found == 85).all()


def test_variables_have_their_initial_values():
    bytes_of_pointer = ", ".join(f"{0xFF << 8 * k:#x}(generic(table)+8)" for k in range(8))
    before = f""".global .s16 table[][3] = {{{{1, 2}}, {{4, -5, 6}}}};
        .global .align 8 .u8 pointer[8] = {{{bytes_of_pointer}}};"""
    body = "ldu.global.u64 %d0, [pointer]; ld.s16 %r0, [%d0];"
    assert (each_thread(body, before=before).view(np.int32) == -5).all()


def test_vectors_move_whole_and_hints_change_nothing():
    body = """.reg .b128 wide; mad.wide.u32 %d0, %t, 16, %a0; mad.wide.u32 %d1, %t, 16, %a1;
        createpolicy.fractional.L2::evict_last.b64 %d2, 1.0;
        prefetch.global.L2 [%d0]; prefetchu.L1 [%d0]; griddepcontrol.wait;
        ld.global.nc.L1::no_allocate.L2::cache_hint.v4.u32 {%r0, %r1, %r2, %r3}, [%d0], %d2;
        st.global.cs.v4.u32 [%d1], {%r3, %r2, %r1, %r0}; membar.gl; fence.acq_rel.sys;
        ld.relaxed.gpu.b128 wide, [%d1]; mov.b128 {%d3, %d4}, wide; st.v2.u64 [%d0], {%d4, %d3};"""
    words = np.arange(128, dtype=np.uint32)
    swapped, flipped = run(body, words, words)
    np.testing.assert_array_equal(flipped.reshape(-1, 4), words.reshape(-1, 4)[:, ::-1])
    np.testing.assert_array_equal(swapped.reshape(-1, 4), words.reshape(-1, 4)[:, [1, 0, 3, 2]])


@pytest.mark.parametrize(
    ("form", "t", "reference"),
    [
        ("add", "u32", np.add),
        ("add", "u64", np.add),
        ("min", "s32", np.minimum),
        ("max", "u64", np.maximum),
        ("and", "b32", np.bitwise_and),
        ("or", "b64", np.bitwise_or),
        ("xor", "b32", np.bitwise_xor),
        ("exch", "b64", lambda a, b: b),
        ("inc", "u32", lambda a, b: np.where(a >= b, 0, a + 1)),
        ("dec", "u32", lambda a, b: np.where((a == 0) | (a > b), b, a - 1)),
        ("add", "f64", np.add),
        ("add.noftz", "f16", np.add),
        ("add.noftz", "bf16", np.add),
    ],
)
def test_an_atomic_updates_memory_and_returns_the_old_value(form, t, reference):
    a, b = combinations(t, t)
    same = assert_same_floats if "f" in t else np.testing.assert_array_equal
    update, reread = f"atom.global.{form}.{t} d, [%w1], b", f"ld.b{8 * a.itemsize} d, [%w1]"
    with np.errstate(all="ignore"):
        expected = reference(a, b)
    same(evaluate(update, t, a, b), a)
    same(evaluate(f"{update}; {reread}", t, a, b), expected)
    if form != "exch":
        same(evaluate(f"red.relaxed.gpu.{form}.{t} [%w1], b; {reread}", t, a, b), expected)


@pytest.mark.parametrize("t", ["b16", "b32", "b64"])
def test_compare_and_swap(t):
    a, b = combinations(t, t)
    found = evaluate(f"atom.cas.{t} d, [%w1], b, 9; ld.{t} d, [%w1]", t, a, b)
    np.testing.assert_array_equal(found, np.where(a == b, 9, a))


def test_wide_atomics():
    body = """.reg .b128 old, new, found; mov.b128 old, {1, 2}; cvt.u64.u32 %d0, %t;
        mov.b128 new, {%d0, 8}; atom.global.cas.b128 found, [%a0], old, new;
        red.global.add.v2.f32 [%a1], {1.0, 0.5};"""
    pair, sums = run(body, np.uint64([1, 2]), np.zeros(2, np.float32))
    assert (pair.tolist(), sums.tolist()) == ([0, 8], [32, 16])


COPY = """.shared .align 16 .u32 tile[128]; mov.u32 %r1, tile; mad.lo.u32 %r1, %t, 16, %r1;
    mad.wide.u32 %d0, %t, 16, %a1; cp.async.cg.shared.global [%r1], [%d0], 16, {read};
    cp.async.commit_group; {wait}; ld.shared.u32 %r0, [%r1+8]; st.global.u32 [%w0], %r0;"""


@pytest.mark.parametrize(
    ("read", "wait", "expected"),
    [
        (16, "cp.async.wait_group 0", 4 * LANES + 2),
        (8, "cp.async.wait_all", 0),
        (16, "cp.async.wait_group 1", POISON),
    ],
)
def test_an_asynchronous_copy_arrives_when_it_is_waited_for(read, wait, expected):
    found, _ = run(COPY.format(read=read, wait=wait), LANES, np.arange(128, dtype=np.uint32))
    np.testing.assert_array_equal(found, expected)


def test_an_mbarrier_orders_warps():
    body = """.shared .b64 gate; .shared .u32 word; setp.eq.u32 %p0, %t, 0; setp.eq.u32 %p1, %t, 63;
        @%p0 mbarrier.init.shared.b64 [gate], 64; bar.sync 0; @%p1 st.shared.u32 [word], 7;
        mbarrier.arrive.shared.b64 %d0, [gate];
        again: mbarrier.test_wait.shared.b64 %p2, [gate], %d0; @!%p2 bra again;
        ld.shared.u32 %r0, [word];"""
    assert (each_thread(body, threads=64) == 7).all()


def counts_of(body, threads=64):
    with simulator.record() as record:
        run(body, np.zeros(4096, np.uint32), threads=threads)
    (launch,) = (launch for launch in record.launches if launch.name == "probe")
    return launch


@pytest.mark.parametrize(
    ("stride", "offset", "sectors"), [(4, 0, 4), (4, 4, 5), (0, 0, 1), (64, 0, 32)]
)
def test_a_warp_moves_the_sectors_that_it_touches(stride, offset, sectors):
    launch = counts_of(f"mad.wide.u32 %d0, %t, {stride}, %a0; ld.global.u32 %r0, [%d0+{offset}];")
    assert (launch.bytes_used, launch.bytes_moved) == (64 * 4, 2 * 32 * sectors)


def test_only_global_memory_counts():
    launch = counts_of(".shared .u32 word; st.shared.u32 [word], 1; st.u16 [%a0], 1;")
    assert (launch.bytes_used, launch.bytes_moved) == (64 * 2, 2 * 32)


def test_instructions_are_summed_over_threads():
    loop = "mov.u32 %r0, 0; again: add.u32 %r0, %r0, 1; setp.le.u32 %p0, %r0, %t; @%p0 bra again;"
    more = counts_of(loop, 40).instructions - counts_of("", 40).instructions
    assert more == sum(1 + 3 * (thread + 1) for thread in range(40))
