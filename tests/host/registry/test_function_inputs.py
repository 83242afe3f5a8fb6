"""A registered object never loses its gradient silently in an autograd.Function."""

import functools
import sys

import pytest
import torch
from support.registering import Box
from torch.autograd import Function, forward_ad
from torch.utils.checkpoint import checkpoint

import tensorconv_ext as tc


class Product(Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.x, ctx.w, ctx.constant = tc.as_tensor(x), w, not isinstance(x, torch.Tensor)
        return ctx.x * w

    @staticmethod
    def backward(ctx, grad):
        return None if ctx.constant else grad * ctx.w, grad * ctx.x


class WithSetup(Function):
    @staticmethod
    def forward(x, w):
        return torch.mul(x, w)

    @staticmethod
    def setup_context(ctx, inputs, output):
        pass

    @staticmethod
    def backward(ctx, grad):
        return None, grad


class Decorated(Function):
    @staticmethod
    @functools.partial(torch.amp.custom_fwd, device_type="cpu")
    def forward(ctx, *factors):
        return torch.mul(*factors)

    @staticmethod
    def backward(ctx, grad):
        return None, grad


FUNCTIONS = [Product, WithSetup, Decorated]
CONVERSIONS = {"own": lambda box: box.value, "computed": lambda box: box.value * 1}


def parameter(value=2.0):
    return torch.tensor([value], requires_grad=True)


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("trains_w", [False, True])
@pytest.mark.parametrize("compiled", [False, True])
def test_it_raises_in_grad_mode_and_works_without(
    register, function, conversion, trains_w, compiled
):
    register(Box, CONVERSIONS[conversion])
    torch.compiler.reset()
    box, w = Box(parameter()), torch.tensor([3.0], requires_grad=trains_w)
    apply = (
        torch.compile(lambda *a: function.apply(*a), backend="eager")
        if compiled
        else function.apply
    )
    tracer = sys.gettrace()
    for mode in (torch.no_grad, torch.inference_mode):
        with mode():
            assert apply(box, w).item() == 6
    with pytest.raises(TypeError, match=rf"this Box .* {function.__name__}.apply.*as_tensor"):
        apply(box, w)
    assert apply(Box(torch.tensor([2.0])), w).item() == 6 and sys.gettrace() is tracer


def test_the_way_out_gives_the_gradient(register):
    register(Box, CONVERSIONS["computed"])
    box = Box(parameter())
    Product.apply(tc.as_tensor(box), torch.tensor([3.0])).backward()
    assert box.value.grad.item() == 3


def test_an_object_whose_tensors_are_inputs_too_is_accepted(register):
    register(Box, CONVERSIONS["computed"])
    for value in (parameter(), parameter() * 1):
        assert torch.autograd.grad(Product.apply(Box(value), value), value)[0].item() == 2


def test_a_tangent_is_not_lost_either(register):
    register(Box, CONVERSIONS["computed"])
    with forward_ad.dual_level(), pytest.raises(TypeError, match="would be lost"):
        Product.apply(Box(forward_ad.make_dual(torch.ones(1), torch.ones(1))), torch.ones(1))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_gives_the_gradient(register, reentrant):
    register(Box, CONVERSIONS["computed"])
    box = Box(parameter())
    checkpoint(torch.mul, box, parameter(3.0), use_reentrant=reentrant).backward()
    assert box.value.grad.item() == 3


def test_an_error_of_forward_is_not_hidden_and_a_debugger_keeps_its_hook(register):
    def debugger(frame, event, argument):
        return None

    register(Box, CONVERSIONS["own"])
    previous = sys.gettrace()
    sys.settrace(debugger)
    try:
        with pytest.raises(RuntimeError, match="must match"):
            Product.apply(Box(torch.ones(2, requires_grad=True)), torch.ones(3))
        assert sys.gettrace() is debugger
    finally:
        sys.settrace(previous)


def test_at_a_debugger_s_prompt_the_error_is_a_warning_and_the_debugger_stays(register):
    register(Box, CONVERSIONS["own"])
    seen = []

    def debugger(frame, event, argument):
        Product.apply(Box(parameter()), parameter())
        seen.append((sys.gettrace(), sys._getframe().f_trace))

    def program():
        pass

    before = sys.gettrace()
    with pytest.warns(RuntimeWarning, match="its gradient would be lost"):
        sys.settrace(debugger)
        program()
        sys.settrace(before)
    assert seen == [(debugger, None)]


def refuse(function):
    raise RuntimeError("an audit hook forbids tracing")


@pytest.mark.parametrize("settrace", [refuse, lambda function: None], ids=["refused", "ignored"])
def test_so_it_is_where_tracing_cannot_be_turned_on(register, monkeypatch, settrace):
    register(Box, CONVERSIONS["own"])
    monkeypatch.setattr(sys, "settrace", settrace)
    with pytest.warns(RuntimeWarning, match="its gradient would be lost"):
        assert Product.apply(Box(parameter()), parameter()).tolist() == [4]
    assert sys._getframe().f_trace is None
