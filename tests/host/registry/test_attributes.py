"""An assignment to a tensor's attribute on a TensorLike reaches the tensor, or raises."""

import copy
import dataclasses
import pickle

import pytest
import torch
from support.registering import Box, unbox, unbox_for_writing

import tensorconv_ext as tc


class Value(Box, tc.TensorLike):
    def zero_grad(self):
        self.grad = None

    def move(self, device):
        self.device = device


def trained():
    weights = torch.ones(2, requires_grad=True)
    weights.sum().backward()
    return weights


ASSIGNMENTS = {"grad": None, "requires_grad": False, "data": torch.zeros(3)}


@pytest.mark.parametrize("name", ASSIGNMENTS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_an_assignment_reaches_the_objects_own_tensor(register, name, mode):
    register(Value, unbox_for_writing)
    value, expected = Value(trained()), trained()
    with mode():
        assert value.grad is value.value.grad and value.requires_grad
        for target in (value, expected):
            setattr(target, name, ASSIGNMENTS[name])
    assert repr(getattr(value, name)) == repr(getattr(value.value, name))
    assert repr((value.value, value.value.grad)) == repr((expected, expected.grad))
    assert list(vars(value)) == ["value"]


@pytest.mark.parametrize("name", ASSIGNMENTS)
@pytest.mark.parametrize("function", [unbox, lambda box, as_ref: box.value[:]])
def test_an_assignment_that_would_be_lost_raises(register, name, function):
    register(Value, function)
    value = Value(trained())
    with pytest.raises(TypeError, match=r"would be lost|would have no effect"):
        setattr(value, name, ASSIGNMENTS[name])
    assert list(vars(value)) == ["value"] and value.value.grad is not None


@pytest.mark.parametrize(
    "call",
    [lambda x: x.requires_grad_(), lambda x: x.unsqueeze_(0), lambda x: x.register_hook(print)],
)
def test_a_method_that_would_change_only_a_passing_view_raises(register, call):
    handle, value = register(Value, lambda box, as_ref: box.value[:]), Value(trained())
    with pytest.raises(TypeError, match=r"\(\) would have no effect"):
        call(value)
    handle.remove()
    register(Value, unbox_for_writing)
    with torch.no_grad():
        call(value)


def test_methods_and_augmented_assignments_reach_the_tensor_too(register):
    register(Value, unbox_for_writing)
    value, number = Value(trained()), Value(torch.zeros(1, dtype=torch.complex64))
    value.data -= value.grad * 3
    value.zero_grad()
    number.imag = 2
    assert value.value.tolist() == [-2, -2] and value.value.grad is None and number.item() == 2j


def test_what_a_tensor_cannot_set_raises_unless_the_class_sets_it(register):
    register(Value, unbox_for_writing)
    value = type("Fresh", (Value,), {})(torch.ones(1))
    with pytest.raises(AttributeError, match=r"'dtype' of this Fresh .* __init__"):
        value.dtype = torch.float64
    value.move("elsewhere")
    value.name, value.mean, value.label = "a", 1, 2
    assert (value.device, value.name, value.mean, value.label) == ("elsewhere", "a", 1, 2)


class InInit(tc.TensorLike):
    def __init__(self, data):
        self.other = torch.zeros(1)
        self.fill(data)

    def fill(self, data):
        self.data, self.requires_grad = data, "mine"


@dataclasses.dataclass(eq=False)
class InDataclass(tc.TensorLike):
    data: torch.Tensor


class InSlot(tc.TensorLike):
    __slots__ = ("data",)

    def __init__(self, data):
        self.data = data


class InModule(torch.nn.Module, tc.TensorLike):
    def __init__(self, data):
        super().__init__()
        self.data = torch.nn.Parameter(data)


@pytest.mark.parametrize("cls", [InInit, InDataclass, InSlot, InModule])
def test_a_field_that_is_named_as_a_tensors_attribute_stays_a_field(register, cls):
    register(cls, lambda x, as_ref: x.data)
    first, second = torch.ones(1), torch.nn.Parameter(torch.zeros(2))
    made = cls(first)
    for value in (copy.copy(made), pickle.loads(pickle.dumps(made)), made):
        value.data = second
        assert tc.as_tensor(value) is second and first.tolist() == [1]


def test_a_constructor_does_not_write_to_the_tensor_that_it_already_has(register):
    cls = type("Fresh", (InInit,), {"_fields_of_its_own": frozenset()})
    register(cls, lambda x, as_ref: x.other)
    value = cls("metadata")
    assert (value.data, value.requires_grad, value.other.tolist()) == ("metadata", "mine", [0])


def test_a_field_that_the_conversion_needs_can_be_set_from_outside(register):
    cls = type("Bare", (tc.TensorLike,), {})
    register(cls, lambda x: x.data)
    value = cls()
    value.data = torch.ones(2)
    assert value.sum() == 2


@pytest.mark.parametrize("seen", [False, True])
def test_fields_and_assignments_work_in_compiled_code(register, seen):
    class Wrapper(tc.TensorLike):
        def __init__(self, data):
            self.data = data

    register(Wrapper, lambda x: x.data)
    register(Value, unbox_for_writing)
    torch.compiler.reset()
    if seen:
        Wrapper(None)
    program = torch.compile(lambda t: Wrapper(t) * 2, backend="eager", fullgraph=seen)
    assert program(torch.ones(1)).item() == 2
    torch.compile(Value.zero_grad, backend="eager")(value := Value(trained()))
    assert value.value.grad is None


def test_deleting_the_gradient_reaches_the_objects_own_tensor(register):
    register(Value, unbox_for_writing)
    value = Value(trained())
    del value.grad
    assert value.value.grad is None
    del value.value
    assert not vars(value)


def test_a_deletion_that_would_be_lost_raises(register):
    register(Value, unbox)
    value = Value(trained())
    with pytest.raises(TypeError, match="would be lost"):
        del value.grad
    assert value.value.grad is not None


def test_a_field_with_a_tensors_name_is_deleted_as_usual(register):
    class Logged(Value):
        def __init__(self, value):
            self.value, self.grad = value, "own"

    register(Logged, unbox_for_writing)
    value = Logged(trained())
    del value.grad
    assert list(vars(value)) == ["value"] and value.value.grad is not None
