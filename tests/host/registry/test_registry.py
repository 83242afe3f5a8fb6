import abc
import collections.abc
import gc
import numbers
import threading
import types
import typing
import weakref

import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.registering import Box, unbox, unbox_for_writing

import tensorconv_ext as tc

GRID = torch.arange(6.0).reshape(2, 3)


def constant(number):
    return lambda value: torch.tensor(number)


def test_every_function_takes_a_registered_object(register):
    box = Box(GRID)
    assert not tc.is_tensor_like(box)
    register(Box, unbox)
    assert tc.is_tensor_like(box) and tc.shape_of(box) == (2, 3)
    assert tc.as_tensor(box, strict=True) is tc.asarray(box) is tc.stack(box) is GRID
    assert_same(tc.tensor(box, dtype=torch.int8), GRID.to(torch.int8))
    assert_same(tc.tensor([[box], [GRID.numpy()]]), GRID.expand(2, 1, 2, 3))
    assert_same(tc.collate([box, box]), torch.stack([GRID, GRID]))
    assert_same(tc.legacy.Tensor(box), GRID)
    assert tc.index_tensor(box).dtype == torch.int64 and tc.image_to_tensor(box).shape == (1, 2, 3)
    for out in (
        tc.to_numpy,
        tc.to_jax,
        lambda x: np.asarray(tc.export(x)),
        lambda x: tc.to_tvm(x).numpy(),
    ):
        assert out(box).tolist() == GRID.tolist()
    assert tc.explain(box) == tc.Plan(
        "alias", "registered", "it gives a tensor over its own memory"
    )


def test_priority_then_order_and_not_implemented_passes(register):
    register(Box, constant(1))
    register(Box, constant(2))
    register(Box, lambda value: NotImplemented, priority=0)
    assert tc.as_tensor(Box(0)).item() == 1
    early = register(Box, constant(3), 50)
    assert tc.as_tensor(Box(0)).item() == 3
    early.remove(), early.remove()
    assert tc.as_tensor(Box(0)).item() == 1


def test_registered_functions_come_before_protocols_and_give_way_to_them(register):
    both = type("Both", (Box,), {"__array__": lambda self: np.array(7)})
    register(both, lambda box: NotImplemented if box.value is None else box.value)
    assert tc.as_tensor(both(GRID)) is GRID and tc.as_tensor(both(None)).item() == 7


def test_subclasses_tuples_and_abstract_classes_match(register):
    base = abc.ABCMeta("Base", (), {})
    early, late, other = (type(name, (), {}) for name in ("Early", "Late", "Other"))
    base.register(early)
    register((base, other), constant(1.0))
    for cls in (type("Child", (base,), {}), early, other):
        assert tc.as_tensor(cls()).item() == torch.abs(cls()).item() == 1
    for _ in range(3):
        assert not tc.is_tensor_like(late())
    base.register(late)
    assert tc.as_tensor(late()).item() == 1


def test_a_function_gets_the_keywords_that_it_declares(register):
    seen = []

    def some(value, *, device=None, dtype=None):
        seen.append((dtype, device))
        return NotImplemented

    register(Box, some)
    register(Box, lambda value, **options: seen.append(options) or GRID)
    result = tc.as_tensor(Box(0), torch.float64, "meta", stride=(1, 2))
    meta = torch.device("meta")
    assert (result.dtype, result.device, result.stride()) == (torch.float64, meta, (1, 2))
    everything = {"dtype": torch.float64, "device": meta, "stride": (1, 2), "requires_grad": None}
    assert seen == [(torch.float64, meta), everything]
    assert tc.asarray(Box(0), requires_grad=True).requires_grad and not GRID.requires_grad
    assert seen[-1]["requires_grad"] is True


def test_nothing_is_cached_gradients_flow_and_a_list_converts_each_item_once(register):
    calls, leaf = [], torch.ones(2, requires_grad=True)
    register(Box, lambda box: calls.append(1) or box.value * len(calls))
    box = Box(leaf)
    assert [tc.as_tensor(box)[0].item() for _ in range(2)] == [1, 2]
    tc.as_tensor([[1, 2], box, np.ones(2)]).sum().backward()
    assert len(calls) == 3 and leaf.grad.tolist() == [3, 3]
    assert tc.explain(box).action == "copy"
    with pytest.raises(ValueError, match="copy=False"):
        tc.as_tensor(box, copy=False)


@pytest.mark.parametrize(
    "data", [GRID, GRID.numpy(), GRID.tolist()], ids=["tensor", "ndarray", "list"]
)
def test_stride_is_met_for_any_data(data):
    for stride in ((3, 1), (1, 2), (8, 2)):
        result = tc.as_tensor(data, stride=stride)
        assert result.stride() == stride and torch.equal(result, GRID)
    assert tc.explain(data, stride=(1, 2)).action == "copy"
    for stride, message in (((1,), "axes"), ((1, 1), "overlap"), ((-3, 1), "non-negative")):
        with pytest.raises(ValueError, match=message):
            tc.as_tensor(data, stride=stride)
    if not isinstance(data, list):
        assert tc.as_tensor(data[:1], stride=(9, 1), copy=False).data_ptr() == GRID.data_ptr()


def test_a_declared_shape_saves_the_conversion_and_is_checked(register):
    calls = []
    register(Box, lambda box: calls.append(1) or GRID)
    register(Box, lambda box: NotImplemented if box.value is None else box.value, shape=True)
    assert tc.shape_of(Box((4, 5))) == (4, 5) and tc.shape_of([Box((4,))] * 2) == (2, 4)
    for items in ([Box((2, 3)), Box(None), Box((3, 2))], iter([Box((2, 3)), np.ones(6)])):
        with pytest.raises(ValueError, match=r"but data\[0\] has shape \(2, 3\)"):
            tc.stack(items)
    assert not calls and tc.shape_of(Box(None)) == (2, 3) and calls
    with pytest.raises(ValueError, match=r"declares the shape \(4, 5\), but converts to \(2, 3\)"):
        tc.as_tensor(Box((4, 5)))
    with pytest.raises(TypeError, match="shape function of Box returned"):
        tc.shape_of(Box((-1,)))


def test_shape_of_other_data():
    for data, shape in ((3, ()), (GRID, (2, 3)), (b"abc", (3,)), (range(10**12), (10**12,))):
        assert tc.shape_of(data) == shape and isinstance(tc.shape_of(data), torch.Size)
    assert tc.shape_of(iter([[2**70, 0.5]])) == (1, 2)
    with pytest.raises(ValueError, match="ragged"):
        tc.shape_of([[1], []])


def test_borrow_needs_as_ref(register):
    box, plain = Box(torch.zeros(1)), register(Box, unbox)
    with pytest.raises(TypeError, match="would be lost.*as_ref"), tc.borrow(box):
        pass
    plain.remove()
    register(Box, unbox_for_writing)
    with tc.borrow(box) as borrowed:
        borrowed += 1
    assert box.value.item() == 1


HIJACKERS = [
    object,
    torch.Tensor,
    torch.nn.Parameter,
    int,
    list,
    numbers.Number,
    collections.abc.Sequence,
]


@pytest.mark.parametrize(
    "base", [*HIJACKERS, (Box, float), (), "Box", Box(1), None], ids=lambda b: type(b).__name__
)
@pytest.mark.parametrize("shape", [False, True])
def test_a_bad_base_type_is_refused(register, base, shape):
    with pytest.raises(TypeError, match="base_type"):
        register(base, unbox, shape=shape)
    assert not hasattr(Box, "__torch_function__")


def test_bad_functions_get_clear_errors(register):
    for function, message in (
        (5, "callable"),
        (lambda: 1, "must take"),
        (lambda a, b: 1, "must take"),
    ):
        with pytest.raises(TypeError, match=message):
            register(Box, function)
    register(Box, lambda box: box.value(box))
    with pytest.raises(TypeError, match="returned ndarray, but it must return a tensor"):
        tc.as_tensor(Box(lambda box: np.ones(1)))
    for again in (tc.as_tensor, lambda box: tc.tensor([box]), torch.sin):
        with pytest.raises(RecursionError, match="nested more than 128 deep at a Box"):
            tc.as_tensor(Box(again))
    with pytest.raises(ZeroDivisionError):
        tc.as_tensor(Box(lambda box: 1 / 0))


def test_a_c_type_works_here_and_says_that_torch_will_not_take_it(register):
    with pytest.warns(UserWarning, match="torch's functions will not accept it"):
        register(slice, lambda s: torch.arange(s.stop))
    assert tc.as_tensor([slice(2)]).tolist() == [[0, 1]]


def test_remove_leaves_no_trace_and_keeps_no_class_alive():
    cls = type("Passing", (), {})
    child, before = type("Child", (cls,), {}), dict(vars(cls))
    handle = tc.register_tensor_conversion_function(cls, lambda value, cls=cls: GRID)
    for _ in range(3):
        torch.sum(child()), tc.as_tensor(cls())
    alive = weakref.ref(child)
    del child
    gc.collect()
    assert alive() is None
    handle.remove()
    assert dict(vars(cls)) == before and not tc.is_tensor_like(cls())
    alive = weakref.ref(cls)
    del cls, before
    gc.collect()
    assert alive() is None


def test_eight_threads_convert_and_register_at_once(register):
    register(Box, unbox)
    failures = []

    def work(number):
        try:
            for _ in range(100):
                cls = type("Own", (), {})
                handle = tc.register_tensor_conversion_function(cls, constant(number))
                assert tc.as_tensor([cls(), Box(GRID[0, 1])]).tolist() == [number, 1]
                assert torch.neg(cls()).item() == -number
                handle.remove()
                assert not tc.is_tensor_like(cls())
        except BaseException as error:
            failures.append(error)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert not failures


def test_a_protocol_class_matches_by_structure_and_two_registrations_share_a_handler(register):
    protocol = typing.runtime_checkable(
        types.new_class("Dense", (typing.Protocol,), {}, lambda ns: ns.update(densify_it=lambda: 0))
    )
    cls = type("Structural", (), {"densify_it": lambda self: 0})
    first, second = register(protocol, constant(1.0)), register(cls, constant(2.0))
    assert torch.abs(cls()).item() == 1
    first.remove()
    assert torch.abs(cls()).item() == 2
    second.remove()
    assert not hasattr(cls, "__torch_function__")
