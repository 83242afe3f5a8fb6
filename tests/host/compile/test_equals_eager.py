"""A compiled call gives what the plain call gives: values, dtypes, errors, and untouched input."""

import copy
import types

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.arrays import Tagged, assert_same, misaligned, read_only
from support.compiling import assert_compiled_equals_eager
from support.registering import Box, unbox

import tensorconv_ext as tc

pytestmark = pytest.mark.filterwarnings("ignore:.*(imaginary|not writable)")


NUMBERS = [True, 0, 3, -1, 300, 70000, 2**24 + 1, 2**63, -(2**70), 2.5, -0.5, 1e300, 2.0**63, 1j]
NUMBERS += [float("nan"), np.int64(300), np.int8(-1), np.uint64(2**63), np.float32(1.5), np.True_]
DTYPES = "bool uint8 int8 int32 int64 uint16 uint64 float16 bfloat16 float32 float64 complex64"
KINDS = {
    "ndarray": lambda array: array,
    "read-only": read_only,
    "misaligned": misaligned,
    "transposed": lambda array: array.T.copy().T,
    "reversed": np.flip,
    "masked": lambda array: np.ma.masked_array(array, True),
    "tensor": torch.tensor,
    "transposed tensor": lambda array: torch.tensor(array.T.copy()).t(),
    "bfloat16": lambda array: torch.tensor(array.real).bfloat16(),
    "with grad": lambda array: torch.tensor(array.real, dtype=torch.float32, requires_grad=True),
    "conjugate": lambda array: torch.tensor(array).cfloat().conj(),
    "subclass": lambda array: torch.tensor(array).as_subclass(Tagged),
    "meta": lambda array: torch.tensor(array, device="meta"),
    "registered": lambda array: Box(torch.tensor(array)),
}


def build(recipe):
    if isinstance(recipe, list):
        return [build(item) for item in recipe]
    if not isinstance(recipe, tuple):
        return copy.copy(recipe)
    kind, dtype, shape = recipe
    return KINDS[kind](np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape).astype(dtype))


def recipes(shape):
    kinds = st.sampled_from(["ndarray", "tensor"]) | st.sampled_from(list(KINDS))
    array = st.tuples(kinds, st.sampled_from("? u1 i4 i8 u8 f2 f8 c8".split()), st.just(shape))
    if not shape:
        return st.sampled_from(NUMBERS) | st.sampled_from(NUMBERS[:5]) | array
    nested = st.lists(recipes(shape[1:]), min_size=shape[0], max_size=shape[0])
    return array | nested | st.just(range(254, 254 + shape[0]) if len(shape) == 1 else None)


def options(**choices):
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    return st.fixed_dictionaries({}, optional=optional)


TARGET = {
    "dtype": [*(getattr(torch, name) for name in DTYPES.split()), torch.float8_e5m2, torch.qint8],
    "device": ["cpu", "meta", None, None, "nowhere"],
}
FLAG = [True, False, None]
CALLS = {
    "as_tensor": options(**TARGET, copy=FLAG, strict=FLAG),
    "asarray": options(**TARGET, copy=FLAG, requires_grad=FLAG),
    "tensor": options(**TARGET),
    "stack": options(**TARGET, dim=[0, 1, -1, 2]),
    "index_tensor": options(),
    "to_numpy": options(force=FLAG),
    "from_numpy": options(),
    "shape_of": options(),
}


@pytest.mark.parametrize("name", CALLS)
def test_any_call_on_any_data(register, name):
    register(Box, unbox)
    function = getattr(tc, name)

    @settings(max_examples=20, phases=[Phase.generate])  # shrinking would compile for minutes
    @given(st.data(), st.sampled_from([(), (0,), (2,), (2, 2)]), CALLS[name])
    def check(draw, shape, keywords):
        first, second = draw.draw(recipes(shape)), draw.draw(recipes(shape))
        assert_compiled_equals_eager(
            lambda data: function(data, **keywords), lambda: build(first), lambda: build(second)
        )

    check()


CASES = {
    "a scalar that does not fit": (lambda x: tc.tensor([x], dtype=torch.uint8), np.int64(300)),
    "the same, made in the graph": (lambda x: tc.tensor([np.int64(x)], dtype=torch.uint8), 300),
    "a literal one": (lambda x: tc.tensor([np.int64(300)], dtype=torch.uint8) + x, torch.ones(1)),
    "a stack of a scalar": (lambda x: tc.stack(np.float32(x)), 1),
    "a uint64 scalar": (tc.as_tensor, np.uint64(1)),
    "NaN as an integer": (lambda x: tc.tensor(x, dtype=torch.int8), [1, float("nan"), 2]),
    "NaN as an index": (tc.index_tensor, torch.tensor([float("nan")])),
    "an index past int64": (tc.index_tensor, np.array([2**63], np.uint64)),
    "bfloat16 to NumPy": (tc.to_numpy, torch.ones(2, dtype=torch.bfloat16)),
    "a one-element tensor among numbers": (tc.tensor, [torch.ones(1), 2.0]),
    "a stack of a subclass": (tc.stack, [torch.ones(1).as_subclass(Tagged)] * 2),
    "a range that does not fit": (lambda x: tc.tensor(range(x), dtype=torch.int8), 200),
    "a bad flag": (lambda x: tc.as_tensor(x, copy="yes"), torch.ones(1)),
    "a bad like": (lambda x: tc.new_tensor(x, [1]), np.ones(1)),
    "a buffer": (lambda x: tc.frombuffer(x, dtype=torch.uint8, offset=1), b"abc"),
}


@pytest.mark.parametrize("name", CASES)
def test_a_known_difference_between_torch_and_us(name):
    function, data = CASES[name]
    assert_compiled_equals_eager(
        lambda x: function(x), lambda: data.clone() if torch.is_tensor(data) else data
    )


WRITERS = {
    "argument": lambda x: tc.as_tensor(x.array).add_(1),
    "from_numpy": lambda x: tc.from_numpy(x.array).add_(1),
    "in a list": lambda x: tc.stack([x.array, x.array]).add_(1),
    "collate": lambda x: tc.collate([x.array]).add_(1),
    "interface": lambda x: tc.from_array_interface(x.array).add_(1),
    "frombuffer": lambda x: tc.frombuffer(buffer=x.array, dtype=torch.float32).add_(1),
    "legacy": lambda x: tc.legacy.Tensor(x.array).add_(1),
}


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("after_writable", [False, True])
def test_a_read_only_array_is_not_written_and_stays_read_only(name, after_writable):
    program = torch.compile(WRITERS[name], backend="aot_eager")
    if after_writable:  # a graph that was made for such an array must not be given the others
        program(types.SimpleNamespace(array=np.zeros(2, np.float32)))
    for array in (read_only(np.zeros(2, np.float32)), np.frombuffer(bytes(8), np.float32)):
        assert program(types.SimpleNamespace(array=array)).flatten()[:2].tolist() == [1, 1]
        assert array.tolist() == [0, 0] and not array.flags.writeable


USED_FIRST = {
    "a slice": lambda x: tc.as_tensor(x[:1]).add_(1),
    "a view of a view": lambda x: tc.from_numpy(x.reshape(1, 2).T).add_(1),
    "its shape": lambda x: x.shape[0] * tc.as_tensor(x).add_(1),
    "outside the graph": lambda x: tc.tree.as_tensor({"x": x[1:]})["x"].add_(1),
}


@pytest.mark.parametrize("name", USED_FIRST)
def test_nor_is_one_that_the_compiler_has_looked_at_first(name):
    writable, protected = (lambda: np.zeros(2)), (lambda: read_only(np.zeros(2)))
    assert_compiled_equals_eager(USED_FIRST[name], protected, writable)
    assert_compiled_equals_eager(USED_FIRST[name], writable, protected)


def test_a_view_of_a_writable_array_and_a_computed_one_need_no_graph_break():
    def program(x, y):
        return tc.as_tensor(x[1:]).add_(1) + tc.as_tensor(y * 2) + tc.as_tensor(x[:0]).sum()

    x, compiled = np.zeros(2), torch.compile(program, backend="aot_eager", fullgraph=True)
    assert compiled(x, read_only(np.ones(1))).tolist() == [3]
    assert x.tolist() == [0, 1] and x.flags.writeable


def test_a_writable_array_is_shared_within_one_graph_and_a_mask_is_not_dropped():
    def program(array):
        return tc.as_tensor(array).add_(1)

    array = np.zeros(2)
    torch.compile(program, backend="aot_eager", fullgraph=True)(array)
    assert array.tolist() == [1, 1]
    compiled = torch.compile(program, backend="eager")
    compiled(array)
    with pytest.raises(ValueError, match="mask"):
        compiled(np.ma.masked_array(array, True))


@pytest.mark.parametrize("data", [range(2000), list(range(2000))], ids=["range", "list"])
def test_a_long_row_is_not_traced_item_by_item(data):
    sizes = []

    def count(graph, inputs):
        sizes.append(len(graph.graph.nodes))
        return graph

    program = torch.compile(lambda x: tc.tensor(data) + x, backend=count, fullgraph=True)
    assert_same(program(torch.ones(1)), torch.arange(1.0, 2001))
    assert sizes[0] < 20


def test_a_graph_follows_the_registry_and_serves_every_object_of_a_type(register):
    graphs = []

    def keep(graph, inputs):
        graphs.append(graph)
        return graph

    register(Box, unbox)
    program = torch.compile(lambda box: torch.neg(box), backend=keep, fullgraph=True)
    boxes = [Box(torch.tensor([n])) for n in range(3)]
    assert [program(box).item() for box in boxes] == [0, -1, -2] and len(graphs) == 1
    register(Box, lambda box: box.value * 10, priority=0)
    assert program(boxes[1]).item() == -10
