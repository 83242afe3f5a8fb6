"""Opening containers harms nothing that is only passed along with the arrays."""

import collections
import configparser
import dataclasses
import functools
import io
from collections.abc import Mapping, MutableMapping

import h5py
import numba
import numpy as np
import pytest
import torch
from torch.utils import _pytree

import tensorconv_ext as tc


@dataclasses.dataclass
class State:
    x: object
    other: object = 0


def call(function, *args):
    return tc.numba.wrap(function, writes=())(*args)


class Loading(Mapping):
    def __getitem__(self, key):
        raise AssertionError("an item was loaded")

    def __iter__(self):
        return iter("ab")

    def __len__(self):
        return 2


def with_parent():
    root = State([])
    root.x.append(State([], root))
    return root


def parser():
    made = configparser.ConfigParser()
    made.read_string("[log]\nformat = %(asctime)s")
    return made


def group():
    file = h5py.File(io.BytesIO(), "w")
    made = file.create_group("g")
    made["itself"], made["gone"] = made, h5py.SoftLink("/nowhere")
    return made


WITHOUT_ARRAYS = {
    "parent pointers": with_parent,
    "a long chain": lambda: functools.reduce(lambda inner, _: State(inner), range(500), None),
    "a deque in itself": lambda: (ring := collections.deque()).append(ring) or ring,
    "a ConfigParser": parser,
    "a mapping that loads": Loading,
    "an HDF5 group": group,
}


@pytest.mark.parametrize("kind", WITHOUT_ARRAYS)
def test_an_object_without_arrays_is_not_looked_into(kind):
    given = WITHOUT_ARRAYS[kind]()
    seen, returned = call(lambda x, other: (type(x), other), torch.ones(1), given)
    assert seen is np.ndarray and returned is given
    assert call(lambda state: state.other, State(torch.ones(1), given)) is given


def test_numbas_typed_dict_goes_from_one_function_to_the_next():
    @numba.njit
    def make(values):
        return {1: values * 2}

    assert call(numba.njit(lambda table: table[1].sum()), call(make, torch.ones(2))) == 4


def test_a_dict_with_a_method_close_is_still_a_dict():
    class Quotes(dict):
        def close(self):
            return self["close"]

    assert call(lambda quotes: type(quotes.close()), Quotes(close=torch.ones(1))) is np.ndarray


def test_no_copy_closes_the_callers_file():
    class Owner(State):
        def __del__(self):
            self.other.close()

    owner = Owner(torch.ones(1), io.StringIO())
    assert call(lambda given: given is owner, owner) and not owner.other.closed


class Counter:
    __slots__ = ("__calls", "x")

    def __init__(self, x):
        self.x, self.__calls = x, 0

    def count(self):
        self.__calls += 1
        return self.__calls


_pytree.register_pytree_node(Counter, lambda c: ([c.x], None), lambda items, _: Counter(*items))


def test_a_copy_has_the_state_that_is_no_child():
    counter = Counter(torch.ones(1))
    assert [counter.count(), call(Counter.count, counter), counter.count()] == [1, 2, 3]

    class Cached(State):
        log = functools.cached_property(lambda self: [])
        twice = functools.cached_property(lambda self: self.x * 2)

    def step(state):
        state.log.append(type(state.twice))

    cached = Cached(torch.ones(1))
    cached.log.append(type(cached.twice))
    call(step, cached)
    assert cached.log == [torch.Tensor, np.ndarray]


def test_an_array_that_torch_cannot_take_stays_in_its_container():
    def step(state, items):
        state.other = np.array(["a"])
        items.append(1)
        return {"days": np.zeros(1, "M8[D]"), "x": state.x}

    state, items = State(x := torch.ones(1)), [x]
    result = call(step, state, items)
    assert state.other.tolist() == ["a"] and items == [x, 1]
    assert type(result["days"]) is np.ndarray and type(result["x"]) is torch.Tensor


def test_an_error_gives_the_path_of_a_tensor_in_a_container():
    nested = {"a": [torch.ones(1), State(torch.ones(1).bfloat16())]}
    with pytest.raises(
        TypeError, match=r"argument 1 \(args\[1\]\['a'\]\[1\].x\) is torch.bfloat16"
    ):
        call(print, 0, nested)
    with pytest.raises(ValueError, match=r"argument 0 \(args\[0\].x\) is on meta"):
        call(print, State(torch.ones(1, device="meta")))


class Ordered(MutableMapping):
    """Its dict has as many items as it has itself, but is not where it keeps them."""

    def __init__(self, items):
        self.inner, self.order = collections.UserDict(items), dict.fromkeys(items)

    def __getitem__(self, key):
        return self.inner[key]

    def __setitem__(self, key, value):
        self.inner[key], self.order[key] = value, None

    def __delitem__(self, key):
        del self.inner[key], self.order[key]

    def __iter__(self):
        return iter(self.order)

    def __len__(self):
        return len(self.order)


class Prefixing(collections.UserDict):
    def __setitem__(self, key, value):
        self.data[key + "_"] = value


class Frozen(dict):
    def __setitem__(self, key, value):
        raise RuntimeError("it is frozen")


class ByAttribute(dict):
    __getattr__ = dict.__getitem__


WALKS = {
    "tree": lambda given: tc.tree.as_tensor(given, float_dtype=torch.float64),
    "collate": lambda given: tc.collate([given, given]),
    "wrap": lambda given: call(lambda copy: dict(copy), given),
}


@pytest.mark.parametrize("walk", WALKS)
@pytest.mark.parametrize("cls", [Ordered, Prefixing, Frozen, ByAttribute])
def test_a_mapping_is_left_as_it_was_and_its_result_has_its_keys(cls, walk):
    given = cls({"x": (x := torch.ones(1))})
    [key] = given
    result = WALKS[walk](given)
    assert list(given) == list(result) == [key] and given[key] is x and result[key] is not x
