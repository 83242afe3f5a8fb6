"""Tensor cores, with fragments laid out here as PTX's manual lists them."""

import numpy as np
import pytest
from support.ptx import DTYPES, run

GROUP, MEMBER = np.divmod(np.arange(32), 4)


def fragment(matrix, run_length):
    """Each lane's elements: from tiles of 8 rows, downwards first, `run_length` from each."""
    rows, columns = matrix.shape
    places = [
        (GROUP + top, left + MEMBER * run_length + step)
        for left in range(0, columns, 4 * run_length)
        for top in range(0, rows, 8)
        for step in range(run_length)
    ]
    return np.stack([matrix[place] for place in places], axis=1)


@pytest.mark.parametrize(
    ("m", "k", "factor", "total"),
    [
        (16, 16, "f16", "f32"),
        (16, 8, "f16", "f16"),
        (16, 16, "bf16", "f32"),
        (16, 8, "tf32", "f32"),
        (16, 32, "s8", "s32"),
        (16, 32, "e4m3", "f32"),
        (8, 4, "f64", "f64"),
    ],
)
def test_mma(m, k, factor, total):
    generator = np.random.default_rng(0)
    a, b, c = (generator.integers(-4, 5, shape) for shape in ((m, k), (k, 8), (m, 8)))
    held = DTYPES[factor.replace("tf", "f")]
    run_length, width = max(4 // held.itemsize, 1), max(held.itemsize, 4)
    arrays = [fragment(a, run_length).astype(held), fragment(b.T, run_length).astype(held)]
    arrays.append(fragment(c, 2).astype(DTYPES[total]))
    body, vectors = "", []
    for index, array in enumerate(arrays):
        count = array[0].nbytes // width
        vectors.append("{" + ", ".join(f"m{index}_{i}" for i in range(count)) + "}")
        access = f"global{f'.v{count}' * (count > 1)}.b{8 * width}"
        body += f""".reg .b{8 * width} m{index}_<{count}>;
            mad.wide.u32 %w{index}, %t, {count * width}, %a{index};
            ld.{access} {vectors[-1]}, [%w{index}];"""
    body += f"""mma.sync.aligned.m{m}n8k{k}.row.col.{total}.{factor}.{factor}.{total}
        {vectors[2]}, {", ".join(vectors)}; st.{access} [%w2], {vectors[2]};"""
    np.testing.assert_array_equal(run(body, *arrays)[2], fragment(a @ b + c, 2))


@pytest.mark.parametrize(("m", "n"), [(16, 16), (32, 8), (8, 32)])
@pytest.mark.parametrize("layout", ["row", "col"])
def test_wmma(m, n, layout):
    generator = np.random.default_rng(0)
    a, b, c = (generator.integers(-4, 5, shape) for shape in ((m, 16), (16, n), (m, n)))
    x, y, z = ("{" + ", ".join(f"%r{i + j}" for j in range(8)) + "}" for i in (8, 16, 24))
    shape = f"sync.aligned.{layout}.m{m}n{n}k16"
    body = f"""wmma.load.a.{shape}.f16 {x}, [%a0]; wmma.load.b.{shape}.global.f16 {y}, [%a1];
        wmma.load.c.{shape}.f32 {z}, [%a2];
        wmma.mma.{shape}.{layout}.f32.f32 {z}, {x}, {y}, {z};
        wmma.store.d.sync.aligned.row.m{m}n{n}k16.f32 [%a2], {z}, {n};"""
    order = "C" if layout == "row" else "F"
    arrays = [v.astype(t).ravel(order) for v, t in ((a, "f2"), (b, "f2"), (c, "f4"))]
    np.testing.assert_array_equal(run(body, *arrays)[2].reshape(m, n), a @ b + c)


@pytest.mark.parametrize(
    ("modifier", "then", "is_transposed"),
    [
        ("", "", False),
        (".trans", "", True),
        ("", "movmatrix.sync.aligned.m8n8.trans.b16 %r5, %r5;", True),
    ],
)
def test_tiles_load_and_transpose(modifier, then, is_transposed):
    tiles = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = f""".shared .align 16 .b8 tiles[512]; mov.u32 %r9, tiles; mad.lo.u32 %r9, %t, 16, %r9;
        mad.wide.u32 %d0, %t, 16, %a1; ld.v2.u64 {{%d1, %d2}}, [%d0];
        st.shared.v2.u64 [%r9], {{%d1, %d2}};
        ldmatrix.sync.aligned.m8n8.x4{modifier}.shared.b16 {{%r2, %r3, %r4, %r5}}, [%r9];
        {then} st.u32 [%w0], %r5;"""
    found, _ = run(body, np.zeros((32, 2), np.uint16), tiles)
    np.testing.assert_array_equal(found, fragment(tiles[3].T if is_transposed else tiles[3], 2))
