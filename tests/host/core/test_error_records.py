"""An error's place and remedy come from its record, whatever words its text has."""

import pickle
import sys

import numpy as np
import pytest
import torch

import tensorconv_ext as tc
from tensorconv_ext import _C


def error_of(function, *args, **kwargs):
    with pytest.raises(Exception) as caught:
        function(*args, **kwargs)
    return caught.value


def objects(*items):
    return np.fromiter(items, object, len(items))


@pytest.mark.parametrize("name", ["data[0]", "ragged input", "pass dtype=", "; pad() takes"])
def test_words_in_the_users_data_do_not_change_the_message(name):
    def messages(name):
        row = np.zeros(2).view(type(name, (np.ma.MaskedArray,), {}))
        row.mask = [True, False]
        return [
            str(error_of(tc.tree.as_tensor, {"x": row})),
            str(error_of(tc.collate, [{"x": row}])),
            str(error_of(tc.pad, [row])),
        ]

    assert messages(name) == [each.replace("Plain", name) for each in messages("Plain")]


def test_the_path_into_an_object_array_continues_that_of_its_list():
    error = error_of(tc.as_tensor, [objects(1, 2), objects(3, b"4")])
    assert str(error).startswith("data[1][1] is of type bytes")


def test_each_function_starts_the_paths_at_its_own_argument():
    ragged = [[1, 2], [3]]
    assert "data[1] has length 1, but data[0] has" in str(error_of(tc.as_tensor, ragged))
    assert "items[1][1] has length 1, but items[1][0] has" in str(error_of(tc.pad, [[], ragged]))
    assert str(error_of(tc.tree.as_tensor, {"x": ragged})) == (
        "ragged input: batch['x'][1] has length 1, but batch['x'][0] has length 2; "
        "pad() makes one tensor of such rows"
    )


def test_each_function_advises_only_options_that_it_has():
    assert str(error_of(tc.as_tensor, [2**70])).endswith("; pass a wider dtype")
    assert str(error_of(tc.tree.as_tensor, [[2**70], "a"])).endswith("as_tensor() for this leaf")
    assert str(error_of(tc.collate, [{"x": 2**70}])).endswith("as_tensor(x, dtype)")


def test_collate_advises_a_tuple_for_a_list_of_arrays_that_cannot_be_padded():
    samples = [{"x": [np.zeros(2), np.zeros(3)]}]
    assert str(error_of(tc.collate, samples, pad=0)).endswith("make it a tuple")
    assert "tuple" not in str(error_of(tc.collate, [{"x": [[1, 2], [3]]}], pad=0))


def test_python_code_adds_a_part_rows_and_advice_also_after_pickling():
    error = pickle.loads(pickle.dumps(error_of(tc.as_tensor, [[1], [300]], torch.int8)))
    _C.locate_error(error, "column 'a'", lambda kind, words: f"{kind}/{words}", np.array([4, 7]))
    assert type(error) is OverflowError and str(error) == (
        "column 'a': data[7][0] is 300, which torch.int8 cannot hold; "
        "wider dtype/pass a wider dtype"
    )


def test_an_error_of_the_users_code_keeps_its_words_and_gets_a_note():
    class Failing:
        def __array__(self, dtype=None, copy=None):
            raise KeyError("sample['x']: ragged input: data[0]")

    error = error_of(tc.collate, [{"x": Failing()}], pad=0)
    _C.locate_error(error, "column 'a'", lambda kind, words: "never", [5])
    assert error.args == ("sample['x']: ragged input: data[0]",)
    if sys.version_info >= (3, 11):
        notes = error.__notes__[-2:]
        assert notes == ["while collating sample['x']", "while converting column 'a'"]
