"""How threads find their place, meet, and wait for each other."""

import numpy as np
import pytest
from support.ptx import POISON, each_thread, edges, evaluate, run

LANES = np.arange(32)


def test_threads_know_their_place():
    body = "mov.u32 %r0, 0;" + "".join(
        f"mad.lo.u32 %r0, %r0, %n{level}.{axis}, %{level}.{axis};"
        for level in ("ctaid", "tid")
        for axis in "zyx"
    )
    body += "mad.wide.u32 %d0, %r0, 4, %a0; mov.u32 %r1, %lanemask_lt; popc.b32 %r1, %r1;"
    found = run(body + "st.global.u32 [%d0], %r1;", threads=(5, 3, 4), blocks=(2, 3, 2))
    np.testing.assert_array_equal(found, np.arange(720) % 60 % 32)


EXCHANGE = """.shared .u32 words[64]; mov.u32 %r1, words; mad.lo.u32 %r2, %t, 4, %r1;
    st.shared.u32 [%r2], %t; {}; xor.b32 %r3, %t, 32; mad.lo.u32 %r2, %r3, 4, %r1;
    ld.shared.u32 %r0, [%r2];"""


@pytest.mark.parametrize(
    "barrier", ["bar.sync 0", "barrier.sync 3, 64", "barrier.cta.sync.aligned 1"]
)
def test_a_barrier_orders_warps(barrier):
    found = each_thread(EXCHANGE.format(barrier), threads=64)
    np.testing.assert_array_equal(found, np.arange(64) ^ 32)


def test_a_missing_barrier_reads_stale_memory():
    assert (each_thread(EXCHANGE.format(""), threads=64)[:32] == POISON).all()


def test_a_producer_arrives_without_waiting():
    body = """.shared .u32 word; mov.u32 %r0, 7; setp.lt.u32 %p0, %t, 32; @%p0 bra consume;
        st.shared.u32 [word], 7; bar.arrive 1, 64; bra end;
        consume: bar.sync 1, 64; ld.shared.u32 %r0, [word]; end:"""
    assert (each_thread(body, threads=64) == 7).all()


@pytest.mark.parametrize("voters", [0, 37, 50])
def test_a_barrier_reduces_over_the_threads_that_have_not_exited(voters):
    body = f"""setp.ge.u32 %p0, %t, 50; @%p0 exit; setp.lt.u32 %p1, %t, {voters};
        bar.red.popc.u32 %r0, 0, %p1; bar.red.and.pred %p2, 0, %p1; bar.red.or.pred %p3, 0, %p1;
        @%p2 add.u32 %r0, %r0, 100; @%p3 add.u32 %r0, %r0, 1000;"""
    expected = voters + 100 * (voters == 50) + 1000 * (voters > 0)
    assert (each_thread(body, threads=128)[:50] == expected).all()


@pytest.mark.parametrize("width", [32, 8])
@pytest.mark.parametrize("mode", ["up", "down", "bfly", "idx"])
def test_shuffles(mode, width):
    bounds = (32 - width) << 8 | (0 if mode == "up" else 31)
    body = f"shfl.sync.{mode}.b32 %r0|%p0, %t, 3, {bounds}, -1; @%p0 add.u32 %r0, %r0, 100;"
    source = {
        "up": LANES - 3,
        "down": LANES + 3,
        "bfly": LANES ^ 3,
        "idx": LANES // width * width + 3,
    }
    inside = source[mode] // width == LANES // width
    np.testing.assert_array_equal(each_thread(body), np.where(inside, source[mode] + 100, LANES))


def test_lanes_meet_from_different_branches():
    body = """setp.lt.u32 %p0, %t, 16; @%p0 bra low; add.u32 %r5, %t, 100; bar.warp.sync -1;
        shfl.sync.bfly.b32 %r0, %r5, 16, 31, -1; bra end;
        low: bar.warp.sync -1; shfl.sync.bfly.b32 %r6, %t, 16, 31, -1; mov.u32 %r0, %r6; end:"""
    np.testing.assert_array_equal(each_thread(body), np.where(LANES < 16, LANES + 116, LANES - 16))


HALVES = "setp.lt.u32 %p7, %t, 16; selp.b32 %r7, 0xffff, 0xffff0000, %p7; setp.lt.u32 %p0, %t, 20;"
AS_WORD = "; selp.u32 %r0, 1, 0, %p1"


@pytest.mark.parametrize(
    ("code", "low", "high"),
    [
        ("vote.sync.ballot.b32 %r0, !%p0, %r7", 0, 0xFFF00000),
        ("vote.sync.all.pred %p1, %p0, %r7" + AS_WORD, 1, 0),
        ("vote.sync.any.pred %p1, !%p0, %r7" + AS_WORD, 0, 1),
        ("vote.sync.uni.pred %p1, !%p0, %r7" + AS_WORD, 1, 0),
        ("selp.u32 %r1, 1, 2, %p0; match.all.sync.b32 %r0|%p1, %r1, %r7", 0xFFFF, 0),
        ("match.any.sync.b32 %r0, %r7, -1", 0xFFFF, 0xFFFF0000),
        ("elect.sync %r0|%p1, %r7", 0, 16),
        ("@%p7 activemask.b32 %r0; @!%p7 mov.u32 %r0, 5", 0xFFFF, 5),
    ],
)
def test_each_half_of_a_warp_votes_apart(code, low, high):
    np.testing.assert_array_equal(each_thread(f"{HALVES}{code};"), np.where(LANES < 16, low, high))


@pytest.mark.parametrize(
    ("form", "operation"),
    [
        ("add.s32", np.add),
        ("min.s32", np.minimum),
        ("max.u32", np.maximum),
        ("and.b32", np.bitwise_and),
        ("or.b32", np.bitwise_or),
        ("xor.b32", np.bitwise_xor),
    ],
)
def test_a_warp_reduces(form, operation):
    values = edges(form[-3:])[2:]
    found = evaluate(f"redux.sync.{form} d, a, -1", form[-3:], values)
    np.testing.assert_array_equal(found, operation.reduce(values, dtype=values.dtype))


def test_a_warp_reconverges_after_a_loop():
    body = """mov.u32 %r1, 0; again: add.u32 %r1, %r1, 1; setp.le.u32 %p0, %r1, %t; @%p0 bra again;
        activemask.b32 %r0;"""
    assert (each_thread(body) == 0xFFFFFFFF).all()


def test_a_spin_lock_serves_every_lane_warp_and_block():
    body = """again: atom.global.cas.b32 %r0, [%a0], 0, 1; setp.ne.u32 %p0, %r0, 0; @%p0 bra again;
        ld.global.u32 %r1, [%a0+4]; add.u32 %r1, %r1, 1; st.global.u32 [%a0+4], %r1;
        atom.global.exch.b32 %r0, [%a0], 0;"""
    assert run(body, np.zeros(2, np.uint32), threads=70, blocks=3).tolist() == [0, 210]


@pytest.mark.parametrize(("threads", "blocks"), [(32, 1), (96, 1), (1, 4)])
def test_each_thread_can_wait_for_the_next(threads, blocks):
    body = """again: ld.volatile.global.u32 %r0, [%w0+4]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;
        add.u32 %r0, %r0, 1; st.volatile.global.u32 [%w0], %r0;"""
    flags = np.uint32([0] * threads * blocks + [1])
    found = run(body, flags, threads=threads, blocks=blocks)
    np.testing.assert_array_equal(found, np.arange(len(flags), 0, -1))


def test_a_wait_that_is_not_volatile_ends_too():
    body = """setp.eq.u32 %p1, %t, 32; @%p1 st.global.u32 [%a0], 1;
        again: ld.global.u32 %r0, [%a0]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;"""
    assert (each_thread(body, threads=64) == 1).all()


@pytest.mark.parametrize("clock", ["%clock64", "%globaltimer"])
def test_a_minute_on_the_clock_passes_quickly(clock):
    body = f"""mov.u64 %d0, {clock}; mov.u32 %r0, 0; nanosleep.u32 100;
        again: add.u32 %r0, %r0, 1; mov.u64 %d1, {clock}; sub.u64 %d1, %d1, %d0;
        setp.lt.u64 %p0, %d1, 60000000000; @%p0 bra again;"""
    assert 1 < each_thread(body)[0] < 100_000


def test_a_table_of_branches():
    body = """targets: .branchtargets zero, one; and.b32 %r1, %t, 1; brx.idx %r1, targets;
        zero: mov.u32 %r0, 10; bra.uni end; one: mov.u32 %r0, 20; end:"""
    np.testing.assert_array_equal(each_thread(body), 10 + 10 * (LANES % 2))
