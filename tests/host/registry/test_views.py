"""A view of a registered object is a view of its own tensor, where the function gives that."""

import pytest
import torch
from support.arrays import assert_same
from support.registering import Box, unbox_for_writing
from torch.nn import functional, init

import tensorconv_ext as tc


class Value(Box, tc.TensorLike):
    pass


THROUGH_VIEWS = {
    "index": lambda x: x[0].zero_(),
    "two indices": lambda x: x[1].__setitem__(0, 9),
    "method": lambda x: x.view(-1).mul_(2),
    "property": lambda x: x.T[0].zero_(),
    "data": lambda x: x.data.zero_(),
    "detach": lambda x: x.detach().zero_(),
    "the tensor itself": lambda x: x.float().contiguous().zero_(),
    "several results": lambda x: x.chunk(2)[1].zero_(),
    "iteration": lambda x: [row.zero_() for row in x],
    "ndarray": lambda x: x.numpy().fill(7),
    "function": lambda x: torch.diagonal(x).zero_(),
    "keyword": lambda x: torch.flatten(input=x).zero_(),
    "operator": lambda x: torch.ops.aten.select.int(x, 0, 1).zero_(),
    "Python function": lambda x: torch.split(x, 1)[0].zero_(),
    "einsum": lambda x: torch.einsum("ii->i", x).zero_(),
    "among others": lambda x: torch.broadcast_tensors(torch.ones(2), x)[1].zero_(),
    "atleast_2d": lambda x: torch.atleast_2d(x).zero_(),
    "orthogonal_": init.orthogonal_,
    "eye_": init.eye_,
    "sparse_": lambda x: init.sparse_(x, 0.5),
}


@pytest.mark.parametrize("name", THROUGH_VIEWS)
@pytest.mark.parametrize("mode", ["plain", "inference", "compiled"])
def test_a_write_through_a_view_reaches_the_object(register, name, mode):
    register(Value, unbox_for_writing)
    torch.compiler.reset()
    write = THROUGH_VIEWS[name]
    ours = torch.compile(lambda x: write(x), backend="eager") if mode == "compiled" else write
    with torch.inference_mode(mode == "inference"):
        start = torch.tensor([[2.0, -1], [0.5, 3]])
        value, expected = Value(start.clone()), start.clone()
        for function, given in ((ours, value), (write, expected)):
            torch.manual_seed(0)
            function(given)
    assert torch.equal(value.value, expected) and not torch.equal(expected, start)


def test_a_parameter_is_initialised_and_a_view_of_it_has_a_gradient(register):
    register(Value, unbox_for_writing)
    value = Value(torch.nn.Parameter(torch.zeros(2, 2)))
    init.orthogonal_(value)
    value[0].sum().backward()
    torch.testing.assert_close(value.value @ value.value.T, torch.eye(2))
    assert value.grad.tolist() == [[1, 1], [0, 0]]


def test_what_makes_no_view_does_not_ask_for_the_own_tensor(register):
    asked = []
    register(Value, lambda box, as_ref: asked.append(as_ref) or box.value.clone())
    x = Value(torch.eye(2))
    x + 1, x.sum(), x.dtype, x[[0]], x.double(), torch.cat([x, x]), functional.relu(x)
    assert asked == [False] * 7


def refuse_writes(box, as_ref):
    if as_ref:
        raise ValueError("this object is constant")
    return box.value * 2


@pytest.mark.parametrize(
    "function",
    [
        refuse_writes,
        lambda box, as_ref: NotImplemented if as_ref else box.value * 2,
        lambda box, as_ref: box.value if as_ref else box.value.double(),
        lambda box, as_ref: box.value if as_ref else box.value.detach(),
        lambda box, as_ref: box.value.detach() if as_ref else box.value,
    ],
)
def test_a_view_is_read_as_the_conversion_is(register, function):
    register(Value, function)
    x = Value(torch.eye(2, requires_grad=True))
    for view in (lambda x: x[0], lambda x: x.T, torch.flatten):
        ours, expected = view(x), view(tc.as_tensor(x))
        assert_same(ours, expected)
        assert ours.requires_grad == expected.requires_grad


def test_tensors_without_a_storage_are_read(register):
    register(Value, unbox_for_writing)
    assert Value(torch.eye(2).to_sparse()).t().to_dense().trace() == 2
    assert (
        torch.vmap(lambda row: Value(row).T[0] + torch.sum(Value(row)))(torch.ones(3, 2, 2)).sum()
        == 30
    )
    assert Value(torch.ones(2, device="meta"))[0].is_meta


def test_views_compile_into_one_graph(register):
    register(Value, unbox_for_writing)
    torch.compiler.reset()

    def program(x):
        x[0].zero_()
        return x.T.sum(0) + x.view(-1)[3] + torch.flatten(x)[2] + x.requires_grad

    compiled, value = (
        torch.compile(program, backend="aot_eager", fullgraph=True),
        Value(torch.eye(2)),
    )
    assert compiled(value).tolist() == [1, 2] and value.value.tolist() == [[0, 0], [0, 1]]
