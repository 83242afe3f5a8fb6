"""Registered objects in torch's own functions."""

import array
import pickle

import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.images import noise
from support.registering import Box, unbox, unbox_for_writing
from torch.nn import functional

import tensorconv_ext as tc

SQUARE = torch.tensor([[2.0, -1], [0.5, 3]])
LINEAR = torch.nn.Linear(2, 3)
READS = {
    "svd": lambda x: torch.svd(x).S,
    "cat": lambda x: torch.cat([x, SQUARE]),
    "operator": lambda x: SQUARE @ x + SQUARE * x,
    "linalg": lambda x: torch.linalg.inv(x),
    "functional": lambda x: functional.softmax(x, dim=0),
    "module": lambda x: LINEAR(x),
    "keyword": lambda x: torch.add(SQUARE, other=x),
    "einsum": lambda x: torch.einsum("ij,jk", x, x),
    "in place on a tensor": lambda x: SQUARE.clone().add_(x),
    "ours": lambda x: tc.as_tensor([x, x]) * tc.shape_of(x)[0],
}
WRITES = {
    "out=": lambda x: torch.neg(SQUARE, out=x),
    "tuple out=": lambda x: torch.sort(SQUARE, out=(x, torch.empty(2, 2, dtype=torch.int64))),
    "underscore": lambda x: torch.relu_(x),
    "inplace=": lambda x: functional.relu(x, inplace=True),
    "init": lambda x: torch.nn.init.constant_(x, 7),
    "overload": lambda x: torch.ops.aten.mul_.Tensor(x, SQUARE),
    "foreach": lambda x: torch._foreach_add_([x], 1),
    "max_norm": lambda x: functional.embedding(torch.tensor([1]), x, max_norm=1.0),
}


@pytest.mark.parametrize("name", READS)
@pytest.mark.parametrize("compiled", [False, True])
def test_torch_reads_a_registered_object(register, name, compiled):
    register(Box, unbox)
    torch.compiler.reset()
    program = (
        torch.compile(READS[name], backend="eager", fullgraph=True) if compiled else READS[name]
    )
    for value in (SQUARE.clone(), (SQUARE * 2).requires_grad_()):
        assert_same(program(Box(value)), READS[name](value))


@pytest.mark.parametrize("name", WRITES)
def test_a_write_reaches_the_object_or_raises(register, name):
    box, expected, plain = Box(SQUARE.clone()), SQUARE.clone(), register(Box, unbox)
    with pytest.raises(TypeError, match="would be lost"):
        WRITES[name](box)
    assert torch.equal(box.value, SQUARE)
    plain.remove()
    register(Box, unbox_for_writing)
    WRITES[name](box), WRITES[name](expected)
    assert torch.equal(box.value, expected) and not torch.equal(expected, SQUARE)


def test_running_statistics_count_as_written_only_in_training(register):
    register(Box, unbox)
    statistics = Box(torch.zeros(2)), Box(torch.ones(2))
    assert functional.batch_norm(SQUARE, *statistics).shape == (2, 2)
    with pytest.raises(TypeError, match="would be lost"):
        functional.batch_norm(SQUARE, *statistics, training=True)


def test_a_write_works_under_compile(register):
    register(Box, unbox_for_writing)
    box = Box(SQUARE.clone())
    torch.compile(WRITES["underscore"], backend="eager")(box)
    assert torch.equal(box.value, SQUARE.relu())


def test_a_classs_own_torch_function_keeps_precedence(register):
    own = type("Own", (), {"__torch_function__": classmethod(lambda *_, **__: "mine")})
    add = torch.add
    register((own, Box), lambda value: SQUARE)
    assert torch.sin(own()) == torch.sin(type("Both", (Box, own), {})(0)) == "mine"
    assert tc.as_tensor(own()) is SQUARE and torch.add is add


class Value(Box, tc.TensorLike):
    pass


def test_the_mixin_gives_operators_and_attributes(register):
    register(Value, unbox_for_writing)
    value = Value(SQUARE.clone())
    for program in (
        lambda x: 1 - (x @ x.T + x) / 2,
        lambda x: (-x)[0] ** 2 * x.sum(),
        lambda x: (x > 0) & (x == x),
        lambda x: x.to(torch.float64).reshape(len(x), x.size(1), 1),
        lambda x: torch.stack(list(x)),
    ):
        assert_same(program(value), program(SQUARE))
    assert (value.shape, value.ndim, value.dtype, value.numel()) == ((2, 2), 2, torch.float32, 4)
    value += 1
    value[0] = 0
    value.mul_(2)
    assert isinstance(value, Value) and value.value.tolist() == [[0, 0], [3, 8]]
    assert {value: 1}[value] == 1 and not hasattr(value, "missing")


def test_modules_that_read_attributes_take_the_mixin(register):
    register(Value, unbox)
    lstm = torch.nn.LSTM(2, 3)
    for data in (SQUARE, SQUARE[:, None]):
        assert_same(lstm(Value(data))[0], lstm(data)[0])


def test_the_mixin_without_a_registration_is_an_error_not_a_loop():
    with pytest.raises(TypeError, match="Value"):
        Value(SQUARE) + 1


def test_conversions_routes_the_factories_but_keeps_torchs_own_results(register):
    register(Value, unbox)
    image, rows = noise("RGB"), [torch.ones(1), torch.ones(1)]
    with tc.conversions():
        for factory in (torch.as_tensor, torch.tensor, torch.asarray):
            assert factory(image).shape == (23, 37, 3)
            assert_same(factory([Value(SQUARE)], dtype=torch.float64), SQUARE[None].double())
            assert factory(np.arange(2)[::-1]).tolist() == [1, 0]
            assert factory(array.array("i", [1])).dtype == torch.int32
        assert torch.tensor(rows).shape == (2,) and torch.tensor([-1], dtype=torch.uint8) == 255
        assert torch.as_tensor(data=SQUARE) is SQUARE
        with torch.device("meta"):
            assert torch.as_tensor(image).is_meta
        with pytest.raises(ValueError, match="ragged"):
            torch.tensor([[1], [1, 2]])
    with pytest.raises((TypeError, RuntimeError)):
        torch.as_tensor(image)


def test_an_error_inside_conversions_is_also_of_the_type_that_torch_raises():
    with pytest.raises(RuntimeError):
        torch.tensor(object())
    with tc.conversions(), pytest.raises(RuntimeError, match="cannot convert") as caught:
        torch.tensor(object())
    for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
        assert isinstance(error, TypeError) and str(error) == str(caught.value)
    with tc.conversions(), pytest.raises(RuntimeError) as caught:
        torch.tensor([300], dtype=torch.int8)
    assert isinstance(caught.value, OverflowError)


@pytest.mark.filterwarnings("error:Using a non-tuple")
@pytest.mark.parametrize("index", [[1, 3], [[0, 1], [2, 3]], [True, False, True, True], [2], 2])
def test_the_mixin_indexes_a_tensor_as_its_own_tensor_does(register, index):
    register(Value, unbox)
    grid, index = torch.arange(20).reshape(4, 5), torch.tensor(index)
    torch.compiler.reset()
    compiled = torch.compile(lambda grid, index: grid[index], backend="eager")
    assert_same(grid[Value(index)], grid[index])
    assert_same(compiled(grid, Value(index)), grid[index])
    with torch.device("cpu"):
        assert_same(grid[Value(index)], grid[index])
    written, expected = grid.clone(), grid.clone()
    written[Value(index)] = expected[index] = -1
    assert_same(written, expected)


def test_the_mixin_is_still_a_sequence_of_tensors(register):
    register(Value, unbox)
    row = torch.tensor([1, 3], dtype=torch.int16)
    assert_same([Value(row)[0], *reversed(Value(row))][2], row[0])
    assert_same(torch.tensor(Value(row)), row)
    np.testing.assert_array_equal(np.array(Value(row)), row.numpy(), strict=True)
