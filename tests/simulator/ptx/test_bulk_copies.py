"""The instructions of newer devices that CUB's scan uses in CuPy's modules."""

import cupy
import numpy as np
import pytest
from support.ptx import each_thread, fault_of, run

from tensorconv_ext import simulator

BYTES = np.arange(1, 65, dtype=np.uint8)
START = """.shared .align 16 .b8 tile[64]; .shared .b64 gate;
    mbarrier.init.shared.b64 [gate], 1;"""
LOAD = "cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes"
STORE = "cp.async.bulk.global.shared::cta.bulk_group"
FINISH = "cp.async.bulk.commit_group; cp.async.bulk.wait_group.read 0;"


def wait_for(size):
    return f"""mbarrier.arrive.expect_tx.release.cta.shared::cta.b64 _, [gate], {size};
        again: mbarrier.try_wait.parity.shared::cta.b64 %p0, [gate], 0; @!%p0 bra again;"""


def test_a_copy_in_and_a_masked_copy_out():
    body = f"""{START} {LOAD} [tile+16], [%a1+32], 32, [gate]; {wait_for(32)}
        {STORE} [%a0], [tile+16], 16; {STORE}.cp_mask [%a0+32], [tile+16], 32, 0x8003; {FINISH}"""
    with simulator.record() as record:
        found, _ = run(body, np.zeros_like(BYTES), BYTES, threads=1)
    expected, chosen = np.zeros_like(BYTES), 32 + np.array([0, 1, 15, 16, 17, 31])
    expected[:16], expected[chosen] = BYTES[32:48], BYTES[chosen]
    np.testing.assert_array_equal(found, expected)
    (launch,) = record.launches
    assert (launch.bytes_used, launch.bytes_moved) == (32 + 16 + 6, 96)


def test_bytes_that_are_left_out_are_not_read():
    body = f"""{START} {LOAD}.ignore_oob [tile], [%a1], 64, 3, 15, [gate]; {wait_for(64)}
        {STORE} [%a0], [tile], 64; {FINISH}"""
    found, _ = run(body, np.zeros_like(BYTES), BYTES, threads=1)
    assert found.tolist() == [0xCD] * 3 + BYTES[3:49].tolist() + [0xCD] * 15


def test_a_phase_lasts_until_the_announced_bytes_have_come():
    ask = "mbarrier.test_wait.parity.shared.b64 %p0, [gate], 0; selp.u32 %r0, 1, 0, %p0;"
    body = (
        f"{START} mbarrier.expect_tx.shared.b64 [gate], 48; mbarrier.arrive.shared.b64 _, [gate];"
    )
    for size, is_over in ((32, 0), (48, 1)):
        come = f"mbarrier.complete_tx.shared.b64 [gate], {size};"
        assert each_thread(f"{body} {come} {ask}", threads=1) == is_over


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        (f"{LOAD} [tile], [%a0], 24, [gate]", "not a multiple of 16"),
        (f"{LOAD} [tile], [%a0+8], 16, [gate]", "global address is misaligned"),
        (f"{LOAD} [tile], [%a0], 128, [gate]", "out of bounds"),
        (f"{STORE} [%a0+0x4000000000], [tile], 16", "out of bounds"),
        (f"{LOAD} [tile], [%a0], 16, [tile+32]", "not initialised"),
        ("mbarrier.inval.shared.b64 [gate]; mbarrier.arrive.shared.b64 _, [gate]", "not initial"),
        ("mbarrier.expect_tx.shared.b64 [gate], 0x100000", "this many bytes"),
        ("cp.async.bulk.prefetch.L2.global [%a0], 16", "not simulated with the modifier .prefetch"),
    ],
)
def test_a_bad_copy_is_a_fault(code, reason):
    assert reason in fault_of(f"{START} {code};", np.zeros(128, np.uint8), threads=1)


def test_no_block_is_cancelled_so_each_runs_itself():
    body = f"""{START} .reg .b128 answer;
        clusterlaunchcontrol.try_cancel.async.mbarrier::complete_tx::bytes.b128 [tile], [gate];
        {wait_for(16)} ld.shared.b128 answer, [tile];
        clusterlaunchcontrol.query_cancel.get_first_ctaid::x.b32.b128 %r2, answer;
        clusterlaunchcontrol.query_cancel.is_canceled.pred.b128 %p0, answer;
        selp.u32 %r0, %r2, %i, %p0;"""
    assert each_thread(body, threads=1, blocks=20).tolist() == list(range(20))


def test_a_clusters_barrier_orders_the_warps_of_its_one_block():
    body = """.shared .u32 word; setp.eq.u32 %p0, %t, 63; @%p0 st.shared.u32 [word], 7;
        barrier.cluster.arrive.release; barrier.cluster.wait.acquire; ld.shared.u32 %r0, [word];"""
    assert (each_thread(body, threads=64) == 7).all()


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint64", "float64", "complex128"])
@pytest.mark.parametrize(("start", "stop"), [(0, 1), (1, 3), (3, 40), (1, 70_001)])
def test_cubs_scan_at_any_alignment(dtype, start, stop):
    values = np.random.default_rng(0).integers(0, 100, stop).astype(dtype)
    found = cupy.asarray(values)[start:].cumsum(dtype=dtype)
    np.testing.assert_array_equal(found.get(), values[start:].cumsum(dtype=dtype))
