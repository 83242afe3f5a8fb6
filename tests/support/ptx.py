"""Runs hand-written PTX on the simulator, through CuPy's module loader."""

import itertools

import cupy
import ml_dtypes
import numpy as np

from tensorconv_ext import simulator

HEADER = ".version 8.7\n.target sm_89\n.address_size 64\n"
DTYPES = {
    **{f"{kind}{bits}": np.dtype(f"uint{bits}") for kind in "ub" for bits in (8, 16, 32, 64)},
    **{f"s{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
}
POISON = 0xCDCDCDCD


def load(text):
    module = cupy.cuda.function.Module()
    module.load(text.encode())
    return module


def kernel_text(body, arrays=1, before=""):
    """The kernel `probe`. Its arrays are at %a0, %a1 and so on, %t is the thread's index in its
    block, and %i that in the grid. %w0, %w1 and so on point at each array's word number %i."""
    parameters = ", ".join(f".param .u64 array{k}" for k in range(arrays))
    pointers = "".join(
        f"ld.param.u64 %a{k}, [array{k}]; mad.wide.u32 %w{k}, %i, 4, %a{k};\n"
        for k in range(arrays)
    )
    return f"""{HEADER}{before}
    .visible .entry probe({parameters}) {{
    .reg .pred %p<8>; .reg .b16 %h<8>; .reg .b32 %r<40>, %t, %i; .reg .b64 %d<16>, %a<8>, %w<8>;
    mov.u32 %t, %tid.x; mov.u32 %r0, %ctaid.x; mov.u32 %r1, %ntid.x; mad.lo.u32 %i, %r0, %r1, %t;
    {pointers}{body}
    }}"""


def run(body, *arrays, threads=32, blocks=1, before="", **options):
    """Returns the arrays as the kernel leaves them. With none, it gets a word for each thread."""
    grid, block = (size if isinstance(size, tuple) else (size,) for size in (blocks, threads))
    arrays = arrays or [np.zeros(np.prod(grid + block), np.uint32)]
    module = load(kernel_text(body, len(arrays), before))
    copies = [cupy.asarray(np.ascontiguousarray(array).view(np.uint8)) for array in arrays]
    module.get_function("probe")(grid, block, tuple(copies), **options)
    results = [copy.get().view(array.dtype) for copy, array in zip(copies, arrays, strict=True)]
    return results[0] if len(results) == 1 else results


def each_thread(body, **options):
    """What the body leaves in %r0, for each thread."""
    return run(f"{body}\nst.global.u32 [%w0], %r0;", **options)


def fault_of(body, *arrays, **options):
    with simulator.record() as record:
        run(body, *arrays, **options)
    (fault,) = record.faults
    return fault


def edges(name):
    dtype = DTYPES[name]
    if dtype.kind in "iu":
        bits = 8 * dtype.itemsize
        top, mixed = 1 << bits - 1, 0x9E3779B97F4A7C15
        values = [0, 1, 2, 7, 31, 32, 33, 64, 255, top - 1, top, top + 1, -2, -1, mixed, mixed >> 9]
        return np.array([value % (1 << bits) for value in values], f"uint{bits}").view(dtype)
    info = ml_dtypes.finfo(dtype)
    limits = [info.smallest_subnormal, info.smallest_normal, info.max, 1 + info.eps, info.eps / 2]
    values = [0, 0.5, 1, 2.5, 1 / 3, 3e9, np.inf, *map(float, limits)]
    with np.errstate(all="ignore"):
        return np.array([*values, *np.negative(values, dtype=float), -0.0, np.nan]).astype(dtype)


def combinations(*columns):
    """Every combination of the columns' values. A type's name stands for its edge values."""
    columns = [edges(column) if isinstance(column, str) else column for column in columns]
    indices = np.array(list(itertools.product(*(range(len(column)) for column in columns))))
    return [column[indices[:, k]] for k, column in enumerate(columns)]


def evaluate(code, result, *sources):
    """Runs the code on each element, with the sources in a, b, c and e and the result in d."""
    count, dtype = len(sources[0]), DTYPES[result]
    lines = [f"setp.ge.u32 %p0, %i, {count}; @%p0 ret; {{"]
    arrays = [np.zeros(count, dtype), *sources]
    for k, (name, array) in enumerate(zip("dabce", arrays, strict=False)):
        bits = 8 * array.itemsize
        lines.append(f".reg .b{max(bits, 16)} {name}; mad.wide.u32 %w{k}, %i, {bits // 8}, %a{k};")
        lines.append(f"ld.global.b{bits} {name}, [%w{k}];")
    lines.append(f"{code}; st.global.b{8 * dtype.itemsize} [%w0], d; }}")
    # A block of 48 has a whole warp and a part of one, which the interpreter treats apart.
    return run("\n".join(lines), *arrays, threads=48, blocks=-(-count // 48))[0]


def assert_same_floats(found, expected):
    """Bit for bit, but that any NaN will do for another."""
    with np.errstate(all="ignore"):
        found, expected = (
            found.astype(float),
            np.asarray(expected).astype(found.dtype).astype(float),
        )
    np.testing.assert_array_equal(found, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(expected[numbers]))
