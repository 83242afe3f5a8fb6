"""Which value of `pad` goes into which field."""

import ast
import collections

import pytest

import tensorconv_ext as tc

Pair = collections.namedtuple("Pair", "left right")


def gaps(batch):
    """The last item of each field's second row."""
    if isinstance(batch, dict):
        batch = list(batch.values())
    return [gaps(field) for field in batch] if isinstance(batch, list | tuple) else batch[1, -1]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda x: (x, (x, x)), [1, [-100, -100]]),
        (lambda x: ((x, x), x), [[1, 1], -100]),
        (lambda x: ({"a": (x, x)}, x), [[[1, 1]], -100]),
        (lambda x: ({0: x, 1: x}, x), [[1, 1], -100]),
        (lambda x: (Pair(x, x), x), [[1, 1], -100]),
        (lambda x: Pair((x, x), x), [[1, 1], -100]),
        (lambda x: {"a": (x, (x, x)), "b": (x, x)}, [[1, [-100, -100]], [1, -100]]),
    ],
)
def test_a_position_means_the_outermost_tuple(make, expected):
    assert gaps(tc.collate([make([5, 2]), make([5])], pad={0: 1, 1: -100})) == expected


def test_a_position_does_not_reach_into_a_field_without_a_value():
    with pytest.raises(ValueError, match=r"sample\[1\]\[0\]: ragged.*no pad value"):
        tc.collate([(x, (x,)) for x in ([5, 2], [5])], pad={0: 1})


def test_a_name_wins_over_a_position():
    samples = [({"mask": x, "ids": x, 7: x}, Pair(x, x)) for x in ([5, 2], [5])]
    batch = tc.collate(samples, pad={0: 1, 1: -100, "mask": 0, "left": 3, 7: 4})
    assert gaps(batch) == [[0, 1, 4], [3, -100]]
    samples = [{"a": Pair(x, x), "b": (x,)} for x in ([5, 2], [5])]
    assert gaps(tc.collate(samples, pad={"a": 5, 0: 7})) == [[5, 5], [7]]


def suggestion(samples, value):
    with pytest.raises(ValueError, match="several fields") as caught:
        tc.collate(samples, pad=value)
    message = str(caught.value)
    return ast.literal_eval(message[message.index("{") : message.index("}") + 1]), message


@pytest.mark.parametrize(("value", "token"), [(-100, ...), (1, 1)])
def test_the_suggested_dict_gives_a_value_to_no_wrong_field(value, token):
    expected = {"labels": -100, "input_ids": token, "attention_mask": 0, "other_mask": ...}
    samples = [dict.fromkeys(expected, row) for row in ([5, 2], [5])]
    assert suggestion(samples, value)[0] == expected
    with pytest.raises(TypeError, match="must be a number"):
        tc.collate(samples, pad=expected)


def test_the_suggestion_says_which_fields_no_key_tells_apart():
    pad, message = suggestion([((x, x), x) for x in ([5, 2], [5])], 1)
    assert list(pad) == [0, 1] and "share a key" in message
    assert "share a key" not in suggestion([(x, x) for x in ([5, 2], [5])], 1)[1]
