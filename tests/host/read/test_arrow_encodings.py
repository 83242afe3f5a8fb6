"""Dictionaries, runs, list views and decimals, alone and inside each other."""

import random
from decimal import Decimal

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.arrays import address
from support.arrow import Altered, random_column

import tensorconv_ext as tc


def has_null(value):
    return value is None or (isinstance(value, list) and any(map(has_null, value)))


@pytest.mark.parametrize("seed", range(4))
def test_any_nesting_of_encodings_gives_what_pyarrow_reads(seed):
    rng = random.Random(seed)
    for _ in range(150):
        array, _ = random_column(rng, rng.randrange(1, 40), rng.choice([0, 0, 0.05]))
        start = rng.randrange(len(array))
        for data in (array, array[start:], pa.chunked_array([array[start:], array])):
            expected = data.to_pylist()
            if has_null(expected):
                with pytest.raises(ValueError, match="null"):
                    tc.as_tensor(data, torch.float64)
                continue
            assert tc.as_tensor(data, torch.float64).tolist() == expected, data.type
            assert tc.as_tensor(data, torch.int64).tolist() == expected, data.type


def test_a_null_in_a_dictionary_counts_as_often_as_it_is_used():
    array = pa.DictionaryArray.from_arrays([0, 2, 1, 1], pa.array([5, None, 7]))
    assert tc.as_tensor(array[:2]).tolist() == [5, 7]
    with pytest.raises(ValueError, match="has 2 null"):
        tc.as_tensor(array)


def test_encoded_bool8_becomes_zeros_and_ones():
    loose = pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 2], pa.int8()))
    coded = pa.DictionaryArray.from_arrays([1, 0], loose)
    for data in (
        coded,
        pa.table({"a": coded, "b": coded}),
        pa.RunEndEncodedArray.from_arrays([1, 2], loose[::-1]),
        pa.ListViewArray.from_arrays([1, 0], [1, 1], loose),
    ):
        assert tc.as_tensor(data).view(torch.uint8).reshape(2, -1)[:, 0].tolist() == [1, 0]


def test_runs_count_their_null_rows_and_may_be_longer_than_memory():
    runs = pa.RunEndEncodedArray.from_arrays([2, 5, 6], pa.array([1.5, None, 2]))
    assert tc.as_tensor(runs[:2]).tolist() == [1.5, 1.5]
    with pytest.raises(ValueError, match="has 2 null"):
        tc.as_tensor(runs[3:])
    endless = pa.RunEndEncodedArray.from_arrays([2**50], [1])
    assert tc.shape_of(endless) == (2**50,)
    with pytest.raises(MemoryError):
        tc.as_tensor(endless)


@pytest.mark.parametrize("kind", [pa.ListViewArray, pa.LargeListViewArray])
def test_list_views_are_shared_in_order_and_gathered_otherwise(kind):
    values = pa.array([1, 2, 3, 4, None, 5, 6])
    in_order = tc.as_tensor(kind.from_arrays([0, 2], [2, 2], values))
    assert in_order.tolist() == [[1, 2], [3, 4]]
    assert (address(in_order) == values.buffers()[1].address) == tc._C.copy_on_write
    assert tc.as_tensor(kind.from_arrays([5, 0, 1], [2] * 3, values)).tolist() == [
        [5, 6],
        [1, 2],
        [2, 3],
    ]
    with pytest.raises(ValueError, match="has 1 null"):
        tc.as_tensor(kind.from_arrays([3, 0], [2, 2], values))
    with pytest.raises(ValueError, match="ragged.*list 1.*length 1"):
        tc.as_tensor(kind.from_arrays([0, 2], [2, 1], values))


@pytest.mark.parametrize(
    "kind",
    [
        pa.decimal32(9, 2),
        pa.decimal64(18, 7),
        pa.decimal128(38, 0),
        pa.decimal128(38, 30),
        pa.decimal128(20, -3),
        pa.decimal256(76, 60),
    ],
    ids=str,
)
def test_decimals_are_rounded_as_float_rounds_them(kind):
    rng = random.Random(0)
    digits = [rng.randrange(10 ** rng.randint(1, kind.precision)) for _ in range(300)]
    values = [Decimal(f"{rng.choice('+-')}{n}e{-kind.scale}") for n in digits]
    array = pa.array(values, kind)
    assert tc.as_tensor(array[1:], torch.float64).tolist() == [float(v) for v in values[1:]]
    small = [value for value in values if -(2**63) < value < 2**63]
    assert tc.as_tensor(pa.array(small, kind), torch.int64).tolist() == [int(v) for v in small]


@pytest.mark.parametrize("dtype", [torch.int8, torch.uint8, torch.int64, torch.uint64], ids=str)
def test_wide_numbers_become_integers_exactly_or_not_at_all(dtype):
    low, high = torch.iinfo(dtype).min, torch.iinfo(dtype).max
    for kind in (pl.Int128, pl.Decimal(38, 3)):
        assert tc.as_tensor(pl.Series([low, high], dtype=pl.Int128).cast(kind), dtype).tolist() == [
            low,
            high,
        ]
        for beyond in (low - 1, high + 1, 2**70):
            series = pl.Series([0, beyond], dtype=pl.Int128).cast(kind)
            assert tc.explain(series, dtype).action == "refuse"
            with pytest.raises(OverflowError, match="cannot hold; pass a wider dtype"):
                tc.as_tensor(series, dtype)
    assert tc.as_tensor(pl.Series([2**127], dtype=pl.UInt128), torch.float64).item() == 2.0**127


def test_decimals_and_objects_convert_in_frames_lists_and_any_dtype():
    halves = [Decimal("0.5"), Decimal("-2.5")]
    frame = pl.DataFrame({"n": [1, 2], "d": halves})
    objects = frame.with_columns(d=pl.Series(halves, dtype=pl.Object))
    for data in (frame, frame.to_arrow(), frame.to_pandas(), objects):
        for dtype in (torch.float32, torch.bfloat16, torch.complex64):
            assert tc.as_tensor(data, dtype).tolist() == [[1, 0.5], [2, -2.5]]
    for series in (frame["d"], objects["d"]):
        assert tc.as_tensor([series], torch.float16).tolist() == [[0.5, -2.5]]
    rows = pl.Series([np.ones(2), np.zeros(2)], dtype=pl.Object)
    for data in (rows, rows.to_frame()):
        assert tc.as_tensor(data, torch.int8).tolist() == [[1, 1], [0, 0]]


def test_wide_integers_and_objects_need_no_dtype():
    for kind in (pl.Int128, pl.UInt128, pl.Object):
        series = pl.Series([1, 2**62], dtype=kind)
        assert tc.as_tensor(series).tolist() == [1, 2**62]
        assert tc.as_tensor(pl.DataFrame({"a": series, "b": [3, 4]})).tolist() == [
            [1, 3],
            [2**62, 4],
        ]
    with pytest.raises(OverflowError, match="int64 cannot hold"):
        tc.as_tensor(pl.Series([2**63], dtype=pl.Int128))


def test_nulls_and_text_beside_objects_are_refused():
    objects = pl.Series([1, 2], dtype=pl.Object)
    with pytest.raises(ValueError, match="column 'n'.* has 1 null"):
        tc.as_tensor(pl.DataFrame({"o": objects, "n": [1, None]}), torch.float32)
    with pytest.raises(ValueError, match="has 1 null"):
        tc.as_tensor(pl.Series([1, None], dtype=pl.Object), torch.float32)
    for other in (["1", "2"], pl.Series([1, 2]).cast(pl.Date)):
        with pytest.raises(TypeError, match="column 'x'"):
            tc.as_tensor(pl.DataFrame({"o": objects, "x": other}), torch.float32)


def int32s(*values):
    return np.array(values, np.int32)


VIEWS = pa.ListViewArray.from_arrays([1, 0], [2, 2], [1, 2, 3])
RUNS = pa.RunEndEncodedArray.from_arrays(int32s(2, 4), [1, 2])
CODED = pa.DictionaryArray.from_arrays(int32s(0, 1), [1, 2])
LISTS = pa.array([[1], [2]])


@pytest.mark.parametrize(
    ("array", "changes", "message"),
    [
        (VIEWS, {"buffer": (1, int32s(2, 0))}, "child is shorter"),
        (VIEWS, {"buffer": (1, int32s(-1, 0))}, "offset is negative"),
        (VIEWS, {"buffer": (2, int32s(-2, -2))}, "size is out of range"),
        (LISTS, {"buffer": (1, int32s(2, 1, 0))}, "size is out of range"),
        (LISTS, {"buffer": (1, int32s(0, 2**30, -(2**31)))}, "offset is negative"),
        (CODED, {"buffer": (1, int32s(0, 2))}, "index is out of range"),
        (CODED, {"buffer": (1, int32s(0, -1))}, "index is out of range"),
        (CODED, {"format": b"f"}, "no integers"),
        (RUNS, {"child": 0, "buffer": (1, int32s(2, 3))}, "do not rise"),
        (RUNS, {"child": 0, "buffer": (1, int32s(2, 1))}, "do not rise"),
        (RUNS, {"child": 0, "format": b"f"}, "no plain integers"),
        (pa.array([Decimal(1)]), {"format": b"d:5"}, "decimal format"),
        (pa.array([Decimal(1)]), {"format": b"d:5,2,512"}, "decimal format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_encoding_is_refused(array, changes, message):
    with pytest.raises(ValueError, match=f"malformed.*{message}"):
        tc.as_tensor(Altered(array, **changes), torch.float64)
