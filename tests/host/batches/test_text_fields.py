"""Text is left alone, whatever holds it."""

import awkward as ak
import numpy as np
import pandas as pd
import pytest

import tensorconv_ext as tc

NAN = float("nan")


@pytest.mark.parametrize(
    "rows",
    [
        [["a", None], ["b"]],
        [[NAN, "a"], ["b"]],
        [["a", "b"], ["c"], NAN, None],
        [[None], ["a", b"b"], []],
        [["a", None], ["b", "c"]],
        [[["a", "b"], ["c"]], [["d"]]],
        [[[], [("a", None)]], [[["b"]]]],
        [[np.array(["a"]), np.array(["b", "c"])], [np.array(["d"])]],
        [np.array(["a", None], object), np.array([NAN], object)],
        [np.array([["a"], ["b", "c"]], object), [["d"]]],
        [pd.Series([["a", None], ["b"]]), pd.Series([["c"]])],
        [ak.Array(["a", None]), ak.Array(["b"]), ak.Array([])],
        [ak.Array([[b"a"], []]), ak.Array([[b"b"]])],
    ],
)
def test_collate_leaves_text_alone(rows):
    for order in (rows, rows[::-1]):
        result = tc.collate([{"w": row} for row in order], pad=0)["w"]
        assert list(map(id, result)) == list(map(id, order))


@pytest.mark.parametrize("rows", [[["a", 1], ["b"]], [[["a"], [1]], [["b"]]], [["a"], [1.0, NAN]]])
def test_text_beside_numbers_raises(rows):
    with pytest.raises((TypeError, ValueError), match=r"sample\['w'\]"):
        tc.collate([{"w": row} for row in rows], pad=0)


def test_nan_without_text_is_a_number():
    assert tc.collate([{"w": [NAN]}, {"w": []}], pad=0)["w"].isnan().tolist() == [[True], [False]]


def test_a_list_of_text_that_holds_itself_raises():
    words = ["a"]
    words += [words, words]
    with pytest.raises(ValueError, match="holds itself"):
        tc.collate([{"w": words}], pad=0)


@pytest.mark.parametrize("words", [["a", "bc"], [["a", None], []], [b"a", b"b"]])
def test_a_tree_leaves_an_awkward_array_of_text_alone(words):
    words = ak.Array(words)
    result = tc.tree.as_tensor({"w": words, "x": ak.Array([1, 2])})
    assert result["w"] is words and result["x"].tolist() == [1, 2]
