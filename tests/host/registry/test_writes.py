"""A write to a registered object lands or raises, for every operator that torch has."""

import contextlib

import pytest
import torch
from support.registering import Box, unbox, unbox_for_writing
from torch.nn import functional
from torch.overrides import TorchFunctionMode, handle_torch_function, has_torch_function_unary

import tensorconv_ext as tc
from tensorconv_ext._registry.torch_function import HANDLER

SAMPLES = {"bool": True, "int": 1, "float": 0.5, "number": 1, "str": "", "List[int]": [1]}


def is_written(argument):
    return argument.alias_info is not None and argument.alias_info.is_write


def holds_tensors(argument):
    return str(argument.type).replace("Optional[Tensor]", "Tensor") in ("Tensor", "List[Tensor]")


MUTATING = [
    schema
    for schema in torch._C._jit_get_all_schemas()
    if schema.name.startswith("aten::")
    and any(is_written(argument) and holds_tensors(argument) for argument in schema.arguments)
]


class ArrivedError(Exception):
    pass


class StopAtTheOperator(TorchFunctionMode):
    """Passes a call with objects to their handler, and ends the one that comes back with tensors.

    So torch's own parser sees the arguments, but no kernel needs values that make sense to it.
    """

    def __torch_function__(self, func, types, args=(), kwargs=None):
        leaves = torch.utils._pytree.tree_leaves((args, kwargs))
        if not any(isinstance(leaf, Box) for leaf in leaves):
            raise ArrivedError(leaves)
        with self:
            return HANDLER.__func__(Box, func, types, args, kwargs)


def routes(schema):
    """Each way to call the operator, and whether it is one of torch.ops."""
    name = schema.name.removeprefix("aten::")
    packet = getattr(torch.ops.aten, name)
    yield getattr(packet, schema.overload_name or "default"), True
    yield packet, True
    modules = [torch._C._VariableFunctions, torch._C.TensorBase]
    modules += [getattr(torch._C, f"_{part}") for part in ("nn", "linalg", "special", "fft")]
    yield from ((getattr(module, name), False) for module in modules if hasattr(module, name))


def call_with_objects(func, schema, in_ops):
    """Whether each written argument arrived as the object's own tensor. None if torch refuses."""
    args, kwargs, outs, own = [], {}, [], []
    for argument in schema.arguments:
        if holds_tensors(argument):
            value = torch.ones(1)
            if is_written(argument):
                own.append(value)
                value = Box(value)
            value = [value] if "List" in str(argument.type) else value
        elif argument.has_default_value():
            value = argument.default_value
        else:
            value = SAMPLES.get(str(argument.type))
        if argument.is_out and not in_ops:
            outs.append(value)
        elif not argument.kwarg_only:
            args.append(value)
        elif in_ops or not argument.has_default_value():
            kwargs[argument.name] = value
    if outs:
        kwargs["out"] = outs[0] if len(outs) == 1 else tuple(outs)
    try:
        with StopAtTheOperator():
            func(*args, **kwargs)
    except ArrivedError as arrived:
        return all(any(leaf is tensor for leaf in arrived.args[0]) for tensor in own)
    except (TypeError, RuntimeError) as error:
        return "refused" if "would be lost" in str(error) else None


@pytest.mark.filterwarnings("ignore:.* is deprecated")
@pytest.mark.parametrize(
    ("function", "expected"),
    [(unbox_for_writing, True), (unbox, "refused")],
    ids=["as_ref", "none"],
)
def test_every_mutating_operator_by_every_route(register, function, expected):
    register(Box, function)
    results = {
        (str(schema), repr(func), in_ops): call_with_objects(func, schema, in_ops)
        for schema in MUTATING
        for func, in_ops in routes(schema)
    }
    assert [key for key, result in results.items() if result not in (expected, None)] == []
    reached = [in_ops for (*_, in_ops), result in results.items() if result]
    assert sum(reached) == 2 * len(MUTATING) > 2000 and reached.count(False) > 600


@torch.library.custom_op("tensorconv_tests::bump", mutates_args=["target"])
def bump(step: torch.Tensor, target: torch.Tensor) -> None:
    target += step


@bump.register_fake
def _(step, target):
    return None


ONES, ROWS = torch.ones(2), torch.tensor([[2.0, 5], [4, 9]])
aten = torch.ops.aten
WRITES = {
    "custom op": lambda x: bump(ONES, x),
    "its packet": lambda x: torch.ops.tensorconv_tests.bump(ONES, x),
    "by name": lambda x: torch.ops.tensorconv_tests.bump(ONES, target=x),
    "named out": lambda x: aten.max(ROWS, 0, max=x, max_values=torch.empty(2, dtype=torch.int64)),
    "batch_norm": lambda x: functional.batch_norm(ROWS, x, ONES.clone(), training=True),
    "instance_norm": lambda x: functional.instance_norm(ROWS[None], x, ONES.clone()),
    "torch.batch_norm": lambda x: torch.batch_norm(
        ROWS, None, None, x, ONES.clone(), True, 0.1, 1e-5, False
    ),
    "native": lambda x: aten.native_batch_norm.default(
        ROWS, None, None, ONES.clone(), x, True, 0.1, 1e-5
    ),
    "update_stats": lambda x: torch.batch_norm_update_stats(ROWS, x, ONES.clone(), 0.1),
}


@pytest.mark.parametrize("name", WRITES)
@pytest.mark.parametrize("compiled", [False, True])
def test_the_values_land_or_the_call_raises(register, name, compiled):
    torch.compiler.reset()
    write = torch.compile(WRITES[name], backend="eager") if compiled else WRITES[name]
    box, expected = Box(torch.zeros(2)), torch.zeros(2)
    plain = register(Box, lambda box: box.value.clone())
    with pytest.raises(TypeError, match="would be lost"):
        write(box)
    plain.remove()
    register(Box, unbox_for_writing)
    write(box), WRITES[name](expected)
    assert torch.equal(box.value, expected) and expected.any()


def test_what_an_operator_only_reads_needs_no_as_ref(register):
    register(Box, unbox)
    box, target = Box(ONES), torch.zeros(2)
    bump(box, target)
    assert target.tolist() == torch.sort(box).values.tolist() == aten.sort(box)[0].tolist()
    aten.native_batch_norm(ROWS, None, None, box, box, False, 0.1, 1e-5)


@pytest.mark.parametrize("function", [unbox, unbox_for_writing])
@pytest.mark.parametrize("mode", ["plain", "inference", "compiled"])
def test_a_write_that_nothing_declares_lands_or_raises_afterwards(register, function, mode):
    def clear(x):
        if has_torch_function_unary(x):
            return handle_torch_function(clear, (x,), x)
        x.zero_()

    register(Box, function)
    torch.compiler.reset()
    call = torch.compile(lambda x: clear(x), backend="eager") if mode == "compiled" else clear
    refusal = pytest.raises(TypeError, match="was lost.*borrow")
    with torch.inference_mode(mode == "inference"):
        box, lands = Box(torch.ones(1)), function is unbox
        with contextlib.nullcontext() if lands else refusal:
            call(box)
    assert box.value.item() == (0 if lands else 1)


def test_a_method_of_the_mixin_that_writes_without_an_underscore(register):
    value = type("Value", (Box, tc.TensorLike), {})(torch.ones(1, requires_grad=True) * 2)
    register(type(value), unbox_for_writing)
    value.retain_grad()
    assert value.value.retains_grad


@pytest.mark.parametrize("write", [lambda x: x.data.zero_(), lambda x: x.numpy().fill(0)])
def test_a_write_that_no_version_counts_raises_too(register, write):
    def library_function(x, action):
        if has_torch_function_unary(x):
            return handle_torch_function(library_function, (x,), x, action)
        return action(x)

    register(Box, unbox_for_writing)
    box = Box(torch.tensor([1.0, torch.nan]))
    assert library_function(box, len) == 2
    assert torch.vmap(lambda row: library_function(Box(row), torch.sum))(torch.eye(2)).all()
    with pytest.raises(TypeError, match="was lost"):
        library_function(box, write)
