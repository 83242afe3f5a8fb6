"""Floating-point instructions, against NumPy, and against exact fractions where they round."""

import math
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
import torch
from support.ptx import DTYPES, assert_same_floats, combinations, edges, evaluate

FLOATS = ["f16", "bf16", "f32", "f64"]
TO_INTEGER = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}


@pytest.fixture(autouse=True)
def overflow_is_intended():
    with np.errstate(all="ignore"):
        yield


def rounded(exact, t, mode="rn"):
    """A fraction as the number of that type that the mode chooses."""
    info, size = ml_dtypes.finfo(DTYPES[t]), abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    result, sign = abs(TO_INTEGER[mode](exact / step) * step), -1 if exact < 0 else 1
    if result <= float(info.max):
        return sign * float(result)
    return sign * (math.inf if mode in ("rn", "rm" if exact < 0 else "rp") else float(info.max))


def finite(t):
    return edges(t)[np.isfinite(edges(t).astype(float))]


def fractions(array):
    return np.array([Fraction(float(value)) for value in array])


def flushed(values):
    return np.where(abs(values) < np.finfo(values.dtype).smallest_normal, values * 0, values)


@pytest.mark.parametrize("t", FLOATS)
def test_arithmetic(t):
    a, b = combinations(t, t)
    x, y = a.astype(float), b.astype(float)
    assert_same_floats(evaluate(f"add.rn.{t} d, a, b", t, a, b), a + b)
    assert_same_floats(evaluate(f"sub.{t} d, a, b", t, a, b), a - b)
    assert_same_floats(evaluate(f"mul.{t} d, a, b", t, a, b), a * b)
    assert_same_floats(evaluate(f"neg.{t} d, a", t, a), -x)
    assert_same_floats(evaluate(f"abs.{t} d, a", t, a), abs(x))
    least = np.where(x == y, np.where(np.signbit(x), x, y), np.fmin(x, y))
    most = np.where(x == y, np.where(np.signbit(x), y, x), np.fmax(x, y))
    assert_same_floats(evaluate(f"min.{t} d, a, b", t, a, b), least)
    assert_same_floats(evaluate(f"max.{t} d, a, b", t, a, b), most)
    if t != "f64":
        either = np.isnan(x) | np.isnan(y)
        assert_same_floats(
            evaluate(f"max.NaN.{t} d, a, b", t, a, b), np.where(either, np.nan, most)
        )
    if t in ("f32", "f64"):
        assert_same_floats(evaluate(f"div.rn.{t} d, a, b", t, a, b), a / b)
        assert_same_floats(evaluate(f"rcp.rn.{t} d, a", t, a), 1 / a)
        assert_same_floats(evaluate(f"sqrt.rn.{t} d, a", t, a), np.sqrt(a))
        assert_same_floats(evaluate(f"copysign.{t} d, a, b", t, a, b), np.copysign(b, a))


@pytest.mark.parametrize("t", FLOATS)
def test_fma_rounds_once(t):
    a, b, c = combinations(finite(t)[::2], finite(t)[1::2], finite(t))
    expected = [rounded(exact, t) for exact in fractions(a) * fractions(b) + fractions(c)]
    found = evaluate(f"fma.rn.{t} d, a, b, c", t, a, b, c)
    np.testing.assert_array_equal(found.astype(float), expected)


def test_a_tiny_addend_breaks_a_tie_of_bfloat16():
    a, b, c = (np.array([value], DTYPES["bf16"]) for value in (1.5, 1 + 2**-7, -(2.0**-100)))
    assert evaluate("fma.rn.bf16 d, a, b, c", "bf16", a, b, c) == 1.5 + 2**-7


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("t", ["f32", "f64"])
def test_rounding_modes(t, mode):
    a, b = combinations(finite(t), finite(t)[finite(t) != 0])
    x, y = fractions(a), fractions(b)
    for code, exact in {
        f"add.{mode}.{t} d, a, b": x + y,
        f"mul.{mode}.{t} d, a, b": x * y,
        f"div.{mode}.{t} d, a, b": x / y,
        f"mad.{mode}.{t} d, a, b, a": x * y + x,
    }.items():
        expected = [rounded(value, t, mode) for value in exact]
        np.testing.assert_array_equal(evaluate(code, t, a, b), expected, err_msg=code)


@pytest.mark.parametrize("t", ["f16", "f32"])
def test_flushing_and_saturation(t):
    a, b = combinations(t, t)
    assert_same_floats(evaluate(f"mul.ftz.{t} d, a, b", t, a, b), flushed(flushed(a) * flushed(b)))
    assert_same_floats(
        evaluate(f"add.sat.{t} d, a, b", t, a, b), np.where(a + b > 0, np.fmin(a + b, 1), 0)
    )


def test_every_basic_operation_flushes_its_sources_and_its_result():
    a, b = combinations("f32", "f32")
    x, y = flushed(a), flushed(b)
    for code, expected in {
        "add.ftz.f32 d, a, b": x + y,
        "sub.rn.ftz.f32 d, a, b": x - y,
        "div.rn.ftz.f32 d, a, b": x / y,
        "rcp.rn.ftz.f32 d, a": 1 / x,
        "sqrt.rn.ftz.f32 d, a": np.sqrt(x),
        "fma.rn.ftz.f32 d, a, b, a": evaluate("fma.rn.f32 d, a, b, a", "f32", x, y),
    }.items():
        assert_same_floats(evaluate(code, "f32", a, b), flushed(expected))


def test_the_hosts_flushing_does_not_reach_a_kernel():
    tiny = np.array([1], np.uint32)
    torch.set_flush_denormal(True)
    try:
        assert evaluate("add.f32 d, a, a", "u32", tiny) == 2
    finally:
        torch.set_flush_denormal(False)


def test_an_invalid_operation_gives_the_positive_nan():
    assert evaluate("sub.f32 d, a, a", "u32", np.float32([np.inf])) == 0x7FFFFFFF


@pytest.mark.parametrize("t", ["f16", "bf16"])
def test_pairs_compute_each_half(t):
    a, b = combinations(t, t)
    for code, expected in {
        f"mul.{t}x2 d, a, b": a * b,
        f"neg.{t}x2 d, a": -a,
        f"set.lt.{t}x2.{t}x2 d, a, b": a < b,
        f"fma.rn.relu.{t}x2 d, a, b, 0": np.where(a * b <= 0, 0, (a * b).astype(float)),
    }.items():
        found = evaluate(code, "u32", a.view(np.uint32), b.view(np.uint32))
        assert_same_floats(found.view(a.dtype), expected)


@pytest.mark.parametrize(
    ("form", "reference"),
    [
        ("sin.approx.f32", np.sin),
        ("cos.approx.f32", np.cos),
        ("lg2.approx.f32", np.log2),
        ("ex2.approx.f32", np.exp2),
        ("ex2.approx.f16", np.exp2),
        ("tanh.approx.f32", np.tanh),
        ("tanh.approx.bf16", np.tanh),
        ("rcp.approx.f32", np.reciprocal),
        ("sqrt.approx.f32", np.sqrt),
        ("rsqrt.approx.f32", lambda a: 1 / np.sqrt(a)),
        ("rsqrt.approx.f64", lambda a: 1 / np.sqrt(a)),
    ],
)
def test_approximations(form, reference):
    t = form.rpartition(".")[2]
    expected = reference(edges(t).astype(float)).astype(DTYPES[t]).astype(float)
    found = evaluate(f"{form} d, a", t, edges(t)).astype(float)
    np.testing.assert_allclose(found, expected, rtol=2 * float(ml_dtypes.finfo(DTYPES[t]).eps))


@pytest.mark.parametrize("t", FLOATS)
def test_comparisons(t):
    a, b = combinations(t, t)
    x, y = a.astype(float), b.astype(float)
    unordered = np.isnan(x) | np.isnan(y)
    ordered = {
        "eq": x == y,
        "ne": (x < y) | (x > y),
        "lt": x < y,
        "le": x <= y,
        "gt": x > y,
        "ge": x >= y,
    }
    others = {f"{name}u": holds | unordered for name, holds in ordered.items()}
    for name, expected in (ordered | others | {"nan": unordered, "num": ~unordered}).items():
        found = evaluate(f"setp.{name}.{t} %p1, a, b; selp.u32 d, 1, 0, %p1", "u32", a, b)
        np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("t", ["f32", "f64"])
def test_classes(t):
    a = edges(t)
    subnormal = np.isfinite(a) & (flushed(a) != a)
    for name, expected in {
        "finite": np.isfinite(a),
        "infinite": np.isinf(a),
        "number": ~np.isnan(a),
        "notanumber": np.isnan(a),
        "normal": np.isfinite(a) & ~subnormal,
        "subnormal": subnormal,
    }.items():
        found = evaluate(f"testp.{name}.{t} %p1, a; selp.u32 d, 1, 0, %p1", "u32", a)
        np.testing.assert_array_equal(found, expected, err_msg=name)


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("target", FLOATS)
def test_conversions_to_floats_round(target, mode):
    wider = FLOATS[max(FLOATS.index(target) + 1, 2) :]
    ties = np.array([2**60 + 2**36 + 1, 2**60 + 2**52 + 1, 2**53 + 1, 2049, 65520], np.int64)
    for source in ["s8", "u16", "s32", "u32", "s64", "u64", *wider]:
        a = np.concatenate([finite(source), ties.astype(DTYPES[source])])
        if source in wider:
            a = np.concatenate([a, finite(target).astype(a.dtype) * a.dtype.type(0.75)])
        expected = [rounded(Fraction(value), target, mode) for value in a.tolist()]
        found = evaluate(f"cvt.{mode}.{target}.{source} d, a", target, a)
        np.testing.assert_array_equal(found.astype(float), expected, err_msg=source)


@pytest.mark.parametrize("t", ["f16", "bf16"])
def test_every_half_survives_a_round_trip(t):
    a = np.arange(1 << 16).astype(np.uint16).view(DTYPES[t])
    assert_same_floats(evaluate(f"cvt.f32.{t} d, a", "f32", a), a)
    assert_same_floats(evaluate(f"cvt.rn.{t}.f32 d, a", t, a.astype(np.float32)), a)


@pytest.mark.parametrize("mode", TO_INTEGER)
@pytest.mark.parametrize("source", FLOATS)
def test_conversions_to_integers_round_and_saturate(source, mode):
    a = edges(source)
    whole = {"rn": np.rint, "rz": np.trunc, "rm": np.floor, "rp": np.ceil}[mode](a.astype(float))
    assert_same_floats(evaluate(f"cvt.{mode}i.{source}.{source} d, a", source, a), whole)
    for target in ["s8", "u16", "s32", "u32", "s64", "u64"]:
        info = np.iinfo(DTYPES[target])
        for_nan = (info.min or 1 << info.bits - 1) if "64" in source + target else 0
        expected = [
            for_nan if x != x else int(max(info.min, min(x, info.max))) for x in whole.tolist()
        ]
        assert evaluate(f"cvt.{mode}i.{target}.{source} d, a", target, a).tolist() == expected


@pytest.mark.parametrize("t", ["e4m3", "e5m2"])
def test_eight_bit_floats(t):
    every = np.arange(256, dtype=np.uint8).view(DTYPES[t])
    found = evaluate(f"cvt.rn.f16x2.{t}x2 d, a", "u32", every.view(np.uint16))
    assert_same_floats(found.view(np.float16), every)
    a = np.concatenate([edges("f32"), every.astype(np.float32) * np.float32(1.0625)])
    largest = float(ml_dtypes.finfo(DTYPES[t]).max)
    found = evaluate(f"cvt.rn.satfinite.{t}x2.f32 d, b, a", "u16", a[::2], a[1::2])
    assert_same_floats(found.view(DTYPES[t]), np.clip(a, -largest, largest))


def test_tf32_rounds_ties_away_from_zero():
    a = np.float32([1 + 2**-11, -1 - 2**-11, 1 + 2**-12, np.inf])
    assert_same_floats(
        evaluate("cvt.rna.tf32.f32 d, a", "f32", a), [1 + 2**-10, -1 - 2**-10, 1, np.inf]
    )


def test_literals():
    a = np.float32([0])
    assert evaluate("add.f32 d, -0f3FC00000, 2.5e-1", "f32", a) == -1.25
    assert evaluate("add.f64 d, 0d4000000000000000, 0.5", "f64", a) == 2.5
    assert evaluate("add.u32 d, 0x10U, 010+0b11", "u32", a) == 27
