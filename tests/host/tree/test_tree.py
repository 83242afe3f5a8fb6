import collections
import dataclasses
import decimal
import functools
import io
import pathlib
import shelve
import sys
import types

import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from support.arrays import assert_same, read_only, shares
from support.containers import Wrapper
from support.images import noise
from torch._subclasses.fake_tensor import FakeTensor, FakeTensorMode
from torch.utils import _pytree

import tensorconv_ext as tc

Pair = collections.namedtuple("Pair", "left right")


@dataclasses.dataclass(frozen=True)
class Observation:
    image: object
    name: str = "camera"


@dataclasses.dataclass(frozen=True, slots=True)
class Checked:
    image: object
    scale: dataclasses.InitVar[int]
    size: int = dataclasses.field(init=False)

    def __post_init__(self, scale):
        assert isinstance(self.image, np.ndarray)
        object.__setattr__(self, "size", self.image.size * scale)


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Frozen(dict):
    def __setitem__(self, key, value):
        raise TypeError("it is frozen")


class Items(list):
    pass


class Box:
    def __init__(self, content, label):
        self.content, self.label = content, label


_pytree.register_pytree_node(
    Box, lambda box: ([box.content], box.label), lambda values, label: Box(*values, label)
)

# How to put a leaf in, how to get it out, and its path.
CONTAINERS = {
    "dict": (lambda x: {"a": x, 1: None}, lambda c: c["a"], "['a']"),
    "list": (lambda x: ["text", x], lambda c: c[1], "[1]"),
    "tuple": (lambda x: (x,), lambda c: c[0], "[0]"),
    "named tuple": (lambda x: Pair(None, x), lambda c: c.right, ".right"),
    "OrderedDict": (lambda x: collections.OrderedDict(a=x), lambda c: c["a"], "['a']"),
    "defaultdict": (lambda x: collections.defaultdict(list, a=x), lambda c: c["a"], "['a']"),
    "UserDict": (lambda x: collections.UserDict(a=x), lambda c: c["a"], "['a']"),
    "proxy": (lambda x: types.MappingProxyType({"a": x}), lambda c: c["a"], "['a']"),
    "wrapper": (lambda x: Wrapper("label", a=x), lambda c: c["a"], "['a']"),
    "attribute dict": (lambda x: Attributes(a=x), lambda c: c.a, "['a']"),
    "frozen dict": (lambda x: Frozen(a=x), lambda c: c["a"], "['a']"),
    "list subclass": (lambda x: Items([x]), lambda c: c[0], "[0]"),
    "UserList": (lambda x: collections.UserList([x]), lambda c: c[0], "[0]"),
    "deque": (lambda x: collections.deque([x], 3), lambda c: c[0], "[0]"),
    "dataclass": (Observation, lambda c: c.image, ".image"),
    "pytree": (lambda x: Box(x, 5), lambda c: c.content, "[0]"),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_a_container_keeps_its_type_and_shares_its_leaf_both_ways(kind):
    put, get, _ = CONTAINERS[kind]
    given = put(array := np.arange(3.0))
    there = tc.tree.as_tensor(given)
    back = tc.tree.to_numpy(there)
    assert type(given) is type(there) is type(back)
    assert get(given) is array and type(get(there)) is torch.Tensor
    assert shares(get(there), array) and np.shares_memory(get(back), array)


@pytest.mark.parametrize("kind", CONTAINERS)
def test_an_error_names_the_path(kind):
    put, _, step = CONTAINERS[kind]
    with pytest.raises(ValueError) as there:
        tc.tree.as_tensor({"obs": [None, put(np.ma.array([1], mask=True))]})
    with pytest.raises(BufferError) as back:
        tc.tree.to_numpy({"obs": [None, put(torch.ones(1, requires_grad=True))]})
    assert str(there.value).startswith(f"batch['obs'][1]{step}: the mask")
    assert str(back.value).startswith(f"batch['obs'][1]{step}: cannot export")


def test_what_else_a_container_carries_is_kept():
    given = [
        Wrapper("label", a=1),
        Box(1, 5),
        collections.defaultdict(list),
        collections.deque(maxlen=3),
    ]
    wrapper, box, default, queue = tc.tree.as_tensor(given)
    assert (wrapper.label, box.label, default.default_factory, queue.maxlen) == (
        "label",
        5,
        list,
        3,
    )
    state = torch.nn.Linear(1, 1).state_dict()
    assert vars(tc.tree.to_numpy(state)) == vars(state) != {}
    assert type(tc.tree.to_numpy(torch.ones(2, 2).max(0))) is torch.return_types.max


def test_a_dataclass_is_not_initialised_again_and_forgets_what_it_cached():
    result = tc.tree.as_tensor(Checked(np.ones(3), 2))
    assert (type(result.image), result.size) == (torch.Tensor, torch.tensor(6))

    @dataclasses.dataclass
    class Caching:
        x: object
        twice = functools.cached_property(lambda self: self.x * 2)

    given = Caching(np.ones(1))
    assert type(given.twice) is np.ndarray and type(tc.tree.as_tensor(given).twice) is torch.Tensor


def test_the_view_of_a_file_becomes_a_dict_and_the_file_is_not_written(tmp_path):
    np.savez(tmp_path / "a.npz", x=[1, 2])
    with h5py.File(tmp_path / "a.h5", "w") as file, np.load(tmp_path / "a.npz") as archive:
        file["group/x"] = [1, 2]
        for result in tc.tree.as_tensor([file["group"], archive]):
            assert type(result) is dict and result["x"].tolist() == [1, 2]
        assert list(file["group"]) == ["x"]
    with shelve.Shelf(stored := {}, writeback=True) as shelf:
        shelf["x"] = [1, 2]
        before = dict(stored)
        assert type(tc.tree.as_tensor(shelf)) is dict and stored == before


LEAVES = {
    "int": 1,
    "float": 0.1,
    "bool": True,
    "complex": 1j,
    "decimal": decimal.Decimal("1.5"),
    "numpy scalar": np.float64(0.1),
    "list": [1, 2],
    "widening list": [1, 0.1],
    "numpy scalars": [np.int8(1), np.int8(2)],
    "nested list": [[0.1], [0.2]],
    "list of pairs": [(0, 1), (1, 4)],
    "reversed": np.arange(3.0)[::-1],
    "complex array": np.ones(2, np.complex64),
    "objects": np.array([1, 0.1], object),
    "empty": np.ones((0, 2)),
    "tensor": torch.ones(2, dtype=torch.bfloat16),
    "buffer": bytearray(b"ab"),
    "image": noise("RGB"),
    "arrow": pa.chunked_array([[0.1], [0.2]]),
    "pandas": pd.DataFrame({"a": [1], "b": [0.1]}),
}


@pytest.mark.parametrize("float_dtype", [None, torch.float16, torch.float64])
def test_a_leaf_is_what_as_tensor_gives_and_float_dtype_touches_only_floats(float_dtype):
    result = tc.tree.as_tensor(LEAVES, float_dtype=float_dtype)
    for name, leaf in LEAVES.items():
        floating = tc.as_tensor(leaf).is_floating_point()
        assert_same(result[name], tc.as_tensor(leaf, float_dtype if floating else None))


def test_the_rest_stays_as_it_is():
    others = [
        *("text", b"raw", None, pathlib.Path("a"), object(), {1}, len, np.ndarray, Observation),
        *(iter([1]), torch.Size([2]), np.str_("a"), np.datetime64("2020"), torch.float32),
        *(np.array(["a"]), np.array([None, "a", {}], object)),
    ]
    for convert in (tc.tree.as_tensor, tc.tree.to_numpy):
        assert all(ours is given for ours, given in zip(convert(others), others, strict=True))
    numbers = [1, [1, 2], np.ones(1)]
    assert all(a is b for a, b in zip(tc.tree.to_numpy(numbers), numbers, strict=True))


def test_a_list_is_a_leaf_only_if_it_holds_numbers_at_one_depth():
    one, two = torch.tensor(1), torch.tensor([2])
    given = [[], [[], []], [1, "a"], [[2], 1], (1, 1), [np.array([2])] * 2, [Pair(1, 1)]]
    expected = [[], [[], []], [one, "a"], [two, one], (one, one), [two, two], [Pair(one, one)]]
    assert repr(tc.tree.as_tensor(given)) == repr(expected)
    assert_same(tc.tree.as_tensor([1, 2]), torch.tensor([1, 2]))


def test_tensors_keep_their_identity_and_their_gradients():
    weight = torch.ones(2, requires_grad=True)
    assert tc.tree.as_tensor({"w": weight})["w"] is weight
    tc.tree.as_tensor({"w": weight}, float_dtype=torch.float64)["w"].sum().backward()
    assert weight.grad.tolist() == [1, 1]
    forced = tc.tree.to_numpy([weight, torch.tensor([1j]).conj()], force=True)
    assert [array.tolist() for array in forced] == [[1, 1], [-1j]]


def test_read_only_memory_is_protected_and_saving_a_leaf_saves_only_that():
    source = np.zeros(3)
    result = tc.tree.as_tensor({"fixed": read_only(source), "n": [1], "big": [0.5] * 100_000})
    result["fixed"].add_(1)
    torch.save(result["n"], saved := io.BytesIO())
    assert not source.any() and len(saved.getvalue()) < 5000


def test_a_registered_object_is_a_leaf_even_if_it_is_a_dataclass(register):
    register(Observation, lambda x: torch.tensor([x.image]))
    assert tc.tree.as_tensor({"a": Observation(4)})["a"].tolist() == [4]


def test_devices_and_modes():
    given = {"a": np.ones(2), "b": [1, 2], "c": torch.ones(1)}
    assert all(leaf.is_meta for leaf in tc.tree.as_tensor(given, device="meta").values())
    with torch.device("meta"):
        assert all(leaf.is_meta for leaf in tc.tree.as_tensor(given).values())
    with FakeTensorMode():
        assert type(tc.tree.as_tensor(given)["a"]) is FakeTensor


def nest(depth, wrap):
    return functools.reduce(lambda inner, _: wrap(inner), range(depth), np.ones(1))


@pytest.mark.parametrize("convert", [tc.tree.as_tensor, tc.tree.to_numpy])
def test_a_tree_that_holds_itself_or_is_too_deep_is_refused(convert):
    ring, record = [], Observation([])
    ring += [ring, ring]
    record.image.append({"back": record})
    with pytest.raises(ValueError, match=r"holds itself: batch\['a'\]\[0\] is batch\['a'\];"):
        convert({"a": ring})
    with pytest.raises(ValueError, match=r"holds itself: batch.image\[0\]\['back'\] is batch;"):
        convert(record)
    for wrap in (lambda x: [x], lambda x: {"k": x}, Observation):
        convert(nest(128, wrap))
        with pytest.raises(ValueError, match=r"more than 128 levels deep, below batch\['deep'\];"):
            convert({"deep": nest(200, wrap)})
    twice = [ring := [torch.ones(1)], ring]
    assert len(convert(twice)) == 2


@pytest.mark.parametrize(
    ("leaf", "error", "message"),
    [
        ([[1, 2], [3]], ValueError, r"batch\['x'\]\[1\] has length 1, but batch\['x'\]\[0\].*pad"),
        ([1, 2**70], OverflowError, r"batch\['x'\]\[1\] is 118.* dtype to as_tensor\(\) for this"),
        ([[0] * 10**6] * 10**6, MemoryError, r"batch\['x'\]: .* does not fit"),
        (np.array(["2020"], "M8[D]"), TypeError, r"batch\['x'\]: "),
        (pa.array([1, None]), ValueError, r"batch\['x'\]: .* null"),
        (pd.DataFrame({"a": [1], "b": ["text"]}), TypeError, r"batch\['x'\]: column 'b'"),
    ],
    ids=["ragged", "overflow", "memory", "times", "nulls", "table"],
)
def test_a_bad_leaf_is_named_and_the_input_is_untouched(leaf, error, message):
    given = {"first": (array := np.ones(1)), "x": leaf}
    references = sys.getrefcount(array)
    with pytest.raises(error, match=message):
        tc.tree.as_tensor(given)
    assert given["first"] is array and given["x"] is leaf
    assert sys.getrefcount(array) == references


def test_an_error_of_the_users_code_passes_through_with_the_path_as_a_note():
    mine = ZeroDivisionError("mine")

    class Broken:
        def __array__(self, dtype=None, copy=None):
            raise mine

    with pytest.raises(ZeroDivisionError) as caught:
        tc.tree.as_tensor({"a": [Broken()]})
    assert caught.value is mine and str(mine) == "mine"
    assert sys.version_info < (3, 11) or mine.__notes__ == ["while converting batch['a'][0]"]


def test_a_leaf_that_empties_its_container_does_no_harm():
    class Clearing(collections.UserDict):
        def keys(self):
            items.clear()
            return super().keys()

    items = [Clearing(a=1), np.ones(1), np.ones(1)]
    assert tc.tree.as_tensor(items) == [{"a": torch.tensor(1)}]


def test_float_dtype_has_to_be_floating():
    with pytest.raises(TypeError, match="float_dtype is torch.int32"):
        tc.tree.as_tensor({}, float_dtype=torch.int32)


def test_columns_of_text_stay_as_strings_do():
    words = ["a", "b"]
    columns = [
        *(pd.Series(words, dtype=dtype) for dtype in (None, object, "category", "string[pyarrow]")),
        *(pl.Series(words, dtype=dtype) for dtype in (pl.String, pl.Categorical, pl.Enum(words))),
        *(pd.Index(words), pl.Series([words]), pa.chunked_array([words]), pa.array([words])),
        pa.array(words).dictionary_encode(),
    ]
    assert all(a is b for a, b in zip(tc.tree.as_tensor(columns), columns, strict=True))


def test_a_packed_sequence_keeps_its_batch_sizes_on_the_host():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(1), torch.ones(2)], enforce_sorted=False)
    moved = tc.tree.as_tensor(packed, device="meta")
    assert type(moved) is type(packed) and moved.batch_sizes is packed.batch_sizes
    assert moved.data.is_meta and moved.sorted_indices.is_meta
    assert [type(field) for field in tc.tree.to_numpy(packed)] == [np.ndarray] * 4


@pytest.mark.parametrize("outer", [list, Observation])
def test_a_tree_that_repeats_itself_past_all_memory_is_refused(outer):
    for wrap in (lambda x: [x, x], lambda x: {"a": x, "b": (x,)}):
        with pytest.raises(MemoryError, match="the tree does not fit"):
            tc.tree.as_tensor(outer([nest(60, wrap)]))
    assert len(tc.tree.to_numpy([[None] * 600] * 600)) == 600


def test_a_packed_sequence_survives_the_way_out_and_back():
    packed = torch.nn.utils.rnn.pack_sequence([torch.ones(2, 1), torch.ones(1, 1)])
    back = tc.tree.as_tensor(tc.tree.to_numpy(packed))
    assert torch.nn.utils.rnn.pad_packed_sequence(back)[1].tolist() == [2, 1]


def test_a_column_of_lists_of_words_stays():
    words = pd.Series([["a", "b"], None, np.array(["c"], object), []])
    assert tc.tree.as_tensor({"words": words})["words"] is words
    with pytest.raises((TypeError, ValueError), match=r"batch\['words'\]"):
        tc.tree.as_tensor({"words": pd.Series([["a"], [1]])})


def test_a_list_of_strings_is_a_new_list():
    words = ["a", "b"]
    result = tc.tree.as_tensor({"words": words})["words"]
    assert result == words and result is not words
