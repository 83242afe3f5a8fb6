"""Integer and bit instructions, against NumPy's arithmetic on Python's unbounded integers."""

import numpy as np
import pytest
from support.ptx import DTYPES, combinations, edges, evaluate

INTEGERS = ["s16", "u16", "s32", "u32", "s64", "u64"]
AMOUNTS = np.array([0, 1, 5, 16, 31, 32, 33, 63, 64, 200, 259], np.uint32)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def field(value, position, bits, is_signed=False):
    value = value >> position & (1 << bits) - 1
    return signed(value, bits) if is_signed and bits else value


def clamp(value, bits=32):
    return max(-(1 << bits - 1), min(value, (1 << bits - 1) - 1))


def quotient(a, b):
    return -1 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def halves(operation, is_signed):
    def packed(a, b):
        low, high = (operation(*(field(x, at, 16, is_signed) for x in (a, b))) for at in (0, 16))
        return high << 16 | low & 0xFFFF

    return packed


def check(code, result, columns, reference):
    sources = combinations(*columns)
    exact = np.frompyfunc(reference, len(sources), 1)(*(s.astype(object) for s in sources))
    bits = 8 * DTYPES[result].itemsize
    expected = (exact % (1 << bits)).astype(f"uint{bits}").view(DTYPES[result])
    np.testing.assert_array_equal(evaluate(code, result, *sources), expected, err_msg=code)


@pytest.mark.parametrize("t", INTEGERS)
def test_arithmetic(t):
    n = int(t[1:])
    for name, reference in {
        "add": lambda a, b: a + b,
        "sub": lambda a, b: a - b,
        "mul.lo": lambda a, b: a * b,
        "mul.hi": lambda a, b: a * b >> n,
        "div": quotient,
        "rem": lambda a, b: a - b * quotient(a, b) if b else -1,
        "min": min,
        "max": max,
    }.items():
        check(f"{name}.{t} d, a, b", t, [t, t], reference)
    check(f"mad.lo.{t} d, a, b, c", t, [t, t, t], lambda a, b, c: a * b + c)
    check(f"mad.hi.{t} d, a, b, c", t, [t, t, t], lambda a, b, c: (a * b >> n) + c)
    check(f"sad.{t} d, a, b, c", t, [t, t, t], lambda a, b, c: abs(a - b) + c)
    check(f"shr.{t} d, a, b", t, [t, AMOUNTS], lambda a, b: a >> b)
    if n < 64:
        wide = f"{t[0]}{2 * n}"
        check(f"mul.wide.{t} d, a, b", wide, [t, t], lambda a, b: a * b)
        check(f"mad.wide.{t} d, a, b, c", wide, [t, t, wide], lambda a, b, c: a * b + c)
    if t[0] == "s":
        check(f"neg.{t} d, a", t, [t], lambda a: -a)
        check(f"abs.{t} d, a", t, [t], abs)


@pytest.mark.parametrize("t", ["s32", "u32"])
def test_narrow_products(t):
    def part(value, position, bits):
        return field(value, position, bits, t == "s32")

    def product(a, b):
        return part(a, 0, 24) * part(b, 0, 24)

    def dot(count, first):
        bits = 32 // count
        return lambda a, b: sum(
            part(a, i * bits, bits) * field(b, 8 * (first + i), 8, True) for i in range(count)
        )

    check(f"mul24.lo.{t} d, a, b", t, [t, t], product)
    check(f"mul24.hi.{t} d, a, b", t, [t, t], lambda a, b: product(a, b) >> 16)
    check(f"mad24.lo.{t} d, a, b, c", t, [t, t, t], lambda a, b, c: product(a, b) + c)
    check(f"dp4a.{t}.s32 d, a, b, 0", t, [t, t], dot(4, 0))
    check(f"dp2a.lo.{t}.s32 d, a, b, 0", t, [t, t], dot(2, 0))
    check(f"dp2a.hi.{t}.s32 d, a, b, 0", t, [t, t], dot(2, 2))


@pytest.mark.parametrize(
    ("form", "reference"),
    [
        ("add.sat.s32", lambda a, b: clamp(a + b)),
        ("sub.sat.s32", lambda a, b: clamp(a - b)),
        ("max.relu.s32", lambda a, b: max(a, b, 0)),
        ("add.u16x2", halves(lambda a, b: a + b, False)),
        ("min.s16x2", halves(min, True)),
        ("max.u16x2", halves(max, False)),
    ],
)
def test_saturating_and_packed_forms(form, reference):
    check(f"{form} d, a, b", "s32", ["s32", "s32"], reference)


@pytest.mark.parametrize(
    ("code", "reference"),
    [
        ("add.cc.u32 %r0, %r2, %r4; addc.u32 %r1, %r3, %r5", lambda a, b: a + b),
        ("sub.cc.u32 %r0, %r2, %r4; subc.cc.u32 %r1, %r3, %r5", lambda a, b: a - b),
        (
            "mad.lo.cc.u32 %r0, %r2, %r3, %r4; madc.hi.u32 %r1, %r2, %r3, %r5",
            lambda a, b: (a >> 32) * (a & 0xFFFFFFFF) + b,
        ),
    ],
)
def test_a_carry_joins_two_words(code, reference):
    code = f"mov.b64 {{%r2, %r3}}, a; mov.b64 {{%r4, %r5}}, b; {code}; mov.b64 d, {{%r0, %r1}}"
    check(code, "u64", ["u64", "u64"], reference)


@pytest.mark.parametrize("t", ["b16", "b32", "b64"])
def test_logic(t):
    check(f"and.{t} d, a, b", t, [t, t], lambda a, b: a & b)
    check(f"or.{t} d, a, b", t, [t, t], lambda a, b: a | b)
    check(f"xor.{t} d, a, b", t, [t, t], lambda a, b: a ^ b)
    check(f"not.{t} d, a", t, [t], lambda a: ~a)
    check(f"not.{t} a, a; cnot.{t} d, a", t, [t], lambda a: int(a + 1 == 1 << int(t[1:])))
    check(f"shl.{t} d, a, b", t, [t, AMOUNTS], lambda a, b: a << b)


@pytest.mark.parametrize(
    ("code", "reference"),
    [
        ("and.pred %p3, %p1, %p2", lambda a, b: a & b),
        ("or.pred %p3, %p1, !%p2", lambda a, b: a | 1 - b),
        ("xor.pred %p3, %p1, %p2", lambda a, b: a ^ b),
        ("not.pred %p3, %p1", lambda a, b: 1 - a),
        ("mov.pred %p3, -1; @%p1 mov.pred %p3, %p2", lambda a, b: b if a else 1),
    ],
)
def test_logic_on_predicates(code, reference):
    code = f"setp.ne.u32 %p1, a, 0; setp.ne.u32 %p2, b, 0; {code}; selp.u32 d, 1, 0, %p3"
    check(code, "u32", [np.arange(2, dtype=np.uint32)] * 2, reference)


@pytest.mark.parametrize("n", [32, 64])
def test_bit_fields(n):
    t, s = f"b{n}", f"s{n}"

    def insert(a, b, position, length):
        mask = (1 << length % 256) - 1 << position % 256
        return b & ~mask | a << position % 256 & mask

    check(f"popc.{t} d, a", "u32", [t], int.bit_count)
    check(f"clz.{t} d, a", "u32", [t], lambda a: n - a.bit_length())
    check(f"brev.{t} d, a", t, [t], lambda a: int(f"{a:0{n}b}"[::-1], 2))
    check(f"bfind.{s} d, a", "u32", [s], lambda a: max(a, ~a).bit_length() - 1)
    check(f"bfind.shiftamt.u{n} d, a", "u32", [t], lambda a: n - a.bit_length() if a else -1)
    for u in (f"u{n}", s):
        check(
            f"bfe.{u} d, a, b, c",
            u,
            [u, AMOUNTS, AMOUNTS],
            lambda a, b, c, u=u: field(a, b % 256, c % 256, u == s),
        )
    check(f"bfi.{t} d, a, b, c, e", t, [edges(t)[-4:], edges(t)[-4:], AMOUNTS, AMOUNTS], insert)


@pytest.mark.parametrize(
    ("mode", "limit"), [("wrap", lambda n: n % 32), ("clamp", lambda n: min(n, 32))]
)
def test_amounts_wrap_or_clamp(mode, limit):
    t, both = "b32", ["b32", "b32", AMOUNTS]
    check(f"shf.l.{mode}.b32 d, a, b, c", t, both, lambda a, b, c: (b << 32 | a) << limit(c) >> 32)
    check(f"shf.r.{mode}.b32 d, a, b, c", t, both, lambda a, b, c: (b << 32 | a) >> limit(c))
    check(
        f"bmsk.{mode}.b32 d, a, b", t, [AMOUNTS] * 2, lambda a, b: (1 << limit(b)) - 1 << limit(a)
    )
    check(f"szext.{mode}.s32 d, a, b", t, [t, AMOUNTS], lambda a, b: field(a, 0, limit(b), True))


def test_lop3_computes_its_truth_table():
    table = (0xF0 & 0xCC | ~0xAA) & 0xFF
    check(f"lop3.b32 d, a, b, c, {table}", "b32", ["b32"] * 3, lambda a, b, c: a & b | ~c)


def test_fns_finds_the_nth_one():
    def nth(mask, base, n):
        span = range(base, 32) if n > 0 else range(base, -1, -1) if n else [base]
        ones = [position for position in span if mask >> position & 1]
        return (ones[max(abs(n) - 1, 0) :] or [-1])[0]

    check("fns.b32 d, a, b, c", "b32", ["b32", AMOUNTS[:5], np.arange(-3, 4, dtype=np.int32)], nth)


def test_prmt_picks_bytes_and_signs():
    def pick(a, b, selector):
        nibbles = [field(selector, 4 * i, 4) for i in range(4)]
        picked = [field(b << 32 | a, 8 * (n % 8), 8, True) >> 7 * (n // 8) for n in nibbles]
        return sum((byte & 0xFF) << 8 * i for i, byte in enumerate(picked))

    t = "b32"
    check("prmt.b32 d, a, b, c", t, [t] * 3, pick)
    check("prmt.b32.f4e d, a, b, c", t, [t] * 3, lambda a, b, c: (b << 32 | a) >> 8 * (c % 4))
    check("prmt.b32.rc8 d, a, b, c", t, [t] * 3, lambda a, b, c: field(a, c % 4 * 8, 8) * 0x1010101)


@pytest.mark.parametrize("source", ["s8", "u8", *INTEGERS])
def test_conversions_wrap_or_saturate(source):
    for target in ["s8", "u8", *INTEGERS]:
        low, high = np.iinfo(DTYPES[target]).min, np.iinfo(DTYPES[target]).max
        check(f"cvt.{target}.{source} d, a", target, [source], int)
        saturated = lambda a, low=low, high=high: max(low, min(a, high))  # noqa: E731
        check(f"cvt.sat.{target}.{source} d, a", target, [source], saturated)


def test_a_narrow_result_is_extended_in_a_wider_register():
    check("cvt.s8.s32 d, a", "s32", ["s32"], lambda a: signed(a, 8))
    check("cvt.u16.s32 d, a", "s32", ["s32"], lambda a: a & 0xFFFF)


def test_packing():
    check(
        "mov.b64 {%h0, %h1, %h2, _}, a; mov.b32 d, {%h2, %h1}",
        "u32",
        ["u64"],
        lambda a: field(a, 16, 16) << 16 | field(a, 32, 16),
    )
    check(
        "cvt.pack.sat.s16.s32 d, a, b",
        "u32",
        ["s32"] * 2,
        lambda a, b: clamp(a, 16) << 16 | clamp(b, 16) & 0xFFFF,
    )


@pytest.mark.parametrize("t", INTEGERS)
def test_comparisons(t):
    for name, holds in {
        "eq": np.equal,
        "ne": np.not_equal,
        "lt": np.less,
        "le": np.less_equal,
        "gt": np.greater,
        "ge": np.greater_equal,
    }.items():
        a, b = combinations(t, t)
        found = evaluate(f"setp.{name}.{t} %p1, a, b; selp.u32 d, 1, 0, %p1", "u32", a, b)
        np.testing.assert_array_equal(found, holds(a, b))
        found = evaluate(f"set.{name}.s32.{t} d, a, b", "s32", a, b)
        np.testing.assert_array_equal(-found, holds(a, b))


def test_a_comparison_joins_a_predicate_and_gives_its_opposite():
    code = """setp.ne.u32 %p1, c, 0; setp.lo.and.u32 %p2|%p3, a, b, !%p1;
              selp.u32 d, 1, 0, %p2; @%p3 add.u32 d, d, 2"""
    check(code, "u32", ["u32"] * 3, lambda a, b, c: 0 if c else 1 if a < b else 2)
    check("slct.s32.s32 d, a, b, c", "s32", ["s32"] * 3, lambda a, b, c: a if c >= 0 else b)
