"""What collate() makes of a field does not depend on which sample comes first."""

import collections
import dataclasses
import itertools
import pathlib

import numpy as np
import pandas as pd
import pytest
import torch
from support.arrays import assert_same
from support.containers import Wrapper

import tensorconv_ext as tc

Pair = collections.namedtuple("Pair", "left right")
Swapped = collections.namedtuple("Swapped", "right left")
One = dataclasses.make_dataclass("One", ["a"])
Two = dataclasses.make_dataclass("Two", ["a", "b"])
BOXES = np.ones((2, 4), np.float32)


def in_each_order(values):
    for order in itertools.permutations(range(len(values))):
        yield list(order), [{"x": values[index]} for index in order]


@pytest.mark.parametrize(
    "values",
    [
        [[], BOXES],
        [[], torch.from_numpy(BOXES), BOXES[:1].tolist()],
        [(), BOXES],
        [(1, 2), [3]],
        [[], list(BOXES), [BOXES[0]]],
        [list(torch.from_numpy(BOXES)), list(torch.from_numpy(BOXES))],
        [[np.array(1)], [torch.tensor(2), 3]],
        [[list(BOXES)], [BOXES, BOXES]],
        [[memoryview(BOXES[0])], []],
        [[[], []], [[]]],
        [range(2), np.ones(1, np.int8)],
    ],
    ids=lambda values: "-".join(type(value).__name__ for value in values),
)
def test_with_pad_a_field_is_what_pad_gives(values):
    expected, _ = tc.pad(values)
    for order, batch in in_each_order(values):
        assert_same(tc.collate(batch, pad=0)["x"], expected[order])


@pytest.mark.parametrize("pad", [None, 0])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([1, 0.1, True], torch.float64),
        ([torch.tensor(1), np.float32(2), 0.1], torch.float64),
        ([0.1, 1j], torch.complex128),
        ([0.1, np.array(1.0), np.array(1j)], torch.complex128),
        ([[1, 2], np.ones(2, np.int8), (3, 4)], torch.int64),
    ],
)
def test_numbers_and_arrays_get_one_dtype(values, dtype, pad):
    for order, batch in in_each_order(values):
        expected = tc.as_tensor(values, dtype)[order]
        assert_same(tc.collate(batch, pad=pad)["x"], expected)
        assert_same(tc.collate([sample["x"] for sample in batch], pad=pad), expected)


@pytest.mark.parametrize("pad", [None, 0])
@pytest.mark.parametrize(
    ("values", "error", "message"),
    [
        (["a", 1], TypeError, "one structure"),
        ([b"ab", np.ones(2, np.uint8)], TypeError, "one structure"),
        ([{0: 1}, ["a"]], TypeError, "one structure"),
        ([One(1), {"a": 1}], TypeError, "one structure"),
        ([One(1), Two(1, 2)], TypeError, "one structure"),
        ([Pair(1, 2), Swapped(1, 2)], TypeError, "one structure"),
        ([{"a": 1}, {"a": 1, "b": 2}], KeyError, "b"),
        ([{"a": 1}, collections.defaultdict(int, b=2)], KeyError, "a|b"),
    ],
)
def test_samples_of_different_structures_are_refused(values, error, message, pad):
    before = repr(values)
    for _, batch in in_each_order(values):
        with pytest.raises(error, match=message):
            tc.collate(batch, pad=pad)
    assert repr(values) == before


@pytest.mark.parametrize("kind", [Pair, lambda *words: words])
def test_a_tuple_of_strings_stays_a_structure_with_pad(kind):
    assert list(tc.collate([kind("a", "b"), kind("c", "d")], pad=0)) == [("a", "c"), ("b", "d")]


def test_text_may_be_missing():
    for _, batch in in_each_order(["a", None, float("nan"), pathlib.Path("b")]):
        assert tc.collate(batch)["x"] == [sample["x"] for sample in batch]


@pytest.mark.parametrize("word", ["ab", b"ab"])
@pytest.mark.parametrize(
    "hold",
    [
        lambda word: np.array([word, word], object),
        lambda word: np.array([[word]], object),
        lambda word: np.array(word, object),
        lambda word: np.array([word]),
        lambda word: pd.Series([word], dtype=object),
    ],
    ids=["objects", "two axes", "no axis", "fixed width", "pandas"],
)
def test_an_array_of_bytes_is_text_as_one_of_strings_is(hold, word):
    batch = [{"x": hold(word)} for _ in range(2)]
    with pytest.raises(TypeError, match=r"sample\['x'\]"):
        tc.collate(batch)
    kept = tc.collate(batch, pad=0)["x"]
    assert kept[0] is batch[0]["x"] and kept[1] is batch[1]["x"]
    with pytest.raises(TypeError, match=r"sample\['x'\]"):
        tc.collate([{"x": np.ones((2, 2), np.uint8)}, *batch], pad=0)


@pytest.mark.parametrize("word", ["ab", b"ab"])
def test_a_list_of_such_arrays_is_no_array(word):
    words = np.array([word], object)
    assert tc.collate([{"x": [words]}], pad=0)["x"][0][0] is words


def test_a_list_of_unlike_arrays_is_still_a_structure():
    batch = [[np.ones(n), np.array(n)] for n in (1, 2)]
    assert [field.tolist() for field in tc.collate(batch, pad=0)] == [[[1, 0], [1, 1]], [1, 2]]
    batch = [[np.ones(n), np.ones(n)] for n in (1, 2)]
    assert [field[0, 1] for field in tc.collate(batch, pad={0: 5, 1: 6})] == [5, 6]
    with pytest.raises(ValueError, match="ragged input.*make it a tuple"):
        tc.collate(batch, pad=0)


@pytest.mark.parametrize("value", [1, -100, float("nan"), torch.tensor(1)], ids=repr)
def test_one_value_other_than_0_goes_into_one_field_only(value):
    batch = [{"mask": [1.0] * n, "ids": [7.0] * n, "pixels": np.ones(2)} for n in (1, 2)]
    with pytest.raises(ValueError, match=r"pad=\{'mask': \.{3}, 'ids': \.{3}\}"):
        tc.collate(batch, pad=value)
    with pytest.raises(ValueError, match=r"pad=\{0: \.{3}, 1: \.{3}\}"):
        tc.collate([(sample["ids"], sample["mask"]) for sample in batch], pad=value)
    assert tc.collate(batch, pad=0.0)["mask"].tolist() == [[1, 0], [1, 1]]
    for sample in batch:
        del sample["mask"]
    assert tc.collate(batch, pad=value)["ids"][0, 1].item() == pytest.approx(value, nan_ok=True)


def test_an_attribute_that_is_no_field_does_not_speak_for_the_other_samples():
    @dataclasses.dataclass
    class Text:
        ids: list

        def __post_init__(self):
            self.length, self.language, self.weights = len(self.ids), "en", np.ones(len(self.ids))

    samples = [Text([1]), Text([1, 2])]
    batch = tc.collate(samples, pad=0)
    assert (batch.length, batch.language, samples[0].length) == ([1, 2], "en", 1)
    assert [len(weights) for weights in batch.weights] == [1, 2]
    assert tc.collate([Wrapper("a", x=1), Wrapper("b", x=2)]).label == ["a", "b"]
