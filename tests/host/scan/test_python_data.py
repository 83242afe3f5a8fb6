import collections
import decimal
import enum
import fractions

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import ML_DTYPES, NUMPY_DTYPES, assert_same
from support.processes import run_python
from support.producers import HostBuffer

import tensorconv_ext as tc

SMALL = st.integers(0, 100)
NUMBERS = [
    st.booleans(),
    SMALL,
    st.floats(0, 100),
    st.builds(complex, SMALL, SMALL),
    *(SMALL.map(kind) for kind in (np.uint8, np.int8, np.int32, np.float16, np.float64)),
]


@st.composite
def nestings(draw, leaves, shape=None, arrays=False):
    if shape is None:
        shape = draw(st.lists(st.integers(1, 4), max_size=4))
    if not shape:
        return draw(leaves)
    items = [draw(nestings(leaves, shape[1:], arrays)) for _ in range(shape[0])]
    containers = [list, list, tuple, collections.deque]
    if arrays and len(shape) == 1:
        containers += [
            np.array,
            lambda v: torch.tensor(np.array(v)),
            lambda v: np.array(v[::-1])[::-1],
        ]
    return draw(st.sampled_from(containers))(items)


MIXED = st.lists(st.sampled_from(NUMBERS), min_size=1, max_size=3).map(st.one_of).flatmap(nestings)


@settings(max_examples=600)
@given(MIXED, st.sampled_from([torch.float32, torch.float64]))
def test_inferred_dtype_and_values_are_torchs(data, default):
    torch.set_default_dtype(default)
    try:
        assert_same(tc.tensor(data), torch.tensor(data))
    finally:
        torch.set_default_dtype(torch.float32)


@settings(max_examples=600)
@given(nestings(st.one_of(NUMBERS[:3])), st.sampled_from(NUMPY_DTYPES + ML_DTYPES), st.booleans())
def test_any_target_dtype_gives_torchs_bits(data, name, requires_grad):
    dtype = getattr(torch, name)
    options = {"requires_grad": requires_grad and dtype.is_floating_point}
    ours = tc.tensor(data, dtype=dtype, **options)
    theirs = torch.tensor(data, dtype=torch.float64).to(dtype)
    assert ours.shape == theirs.shape and ours.requires_grad == options["requires_grad"]
    assert torch.equal(
        ours.detach().reshape(-1).view(torch.uint8), theirs.reshape(-1).view(torch.uint8)
    )


@settings(max_examples=400)
@given(nestings(st.one_of(NUMBERS[:3]), arrays=True))
def test_any_mix_of_lists_arrays_and_tensors_gives_numpys_values(data):
    assert tc.tensor(data, dtype=torch.float64).tolist() == np.array(data, np.float64).tolist()


@pytest.mark.parametrize(
    "data", [[], [[]], [[], []], (), range(0), range(5), range(9, -9, -4)], ids=str
)
def test_empty_data_and_ranges_are_torchs(data):
    assert_same(tc.tensor(data), torch.tensor(data))
    assert_same(tc.tensor([data, data], dtype=torch.float16), torch.tensor([data, data]).half())


def test_long_rows_and_a_late_promotion():
    values = [*range(5000), 0.5]
    assert_same(tc.tensor(values), torch.tensor(values))
    assert_same(tc.tensor([values, range(5001)]), torch.tensor([values, range(5001)]))
    assert tc.tensor([2**70, 0.5]).tolist() == [2.0**70, 0.5]
    assert tc.tensor([0.1, np.float64(0)]).tolist() == [0.1, 0]
    assert tc.tensor(range(2**62, 2**62 + 2)).tolist() == [2**62, 2**62 + 1]
    assert tc.tensor([np.uint64(1), 2, 0.5]).dtype == torch.float32
    assert tc.tensor([np.uint16(1), np.int8(-1)]).dtype == torch.int32
    with pytest.raises(TypeError, match="no dtype holds all of.*pass dtype"):
        tc.tensor([np.uint64(1), -1])


def test_iterators_are_read_once_at_any_depth():
    assert tc.tensor(iter([1, 2])).tolist() == [1, 2]
    rows = ((value for value in (n, n + 0.5)) for n in range(2))
    assert tc.tensor(rows).tolist() == [[0, 0.5], [1, 1.5]]


def test_other_sequences_and_numbers():
    class Squares:
        def __len__(self):
            return 3000

        def __getitem__(self, index):
            return range(3000)[index] ** 2

    point = collections.namedtuple("Point", "x y")(1, 2)
    assert tc.tensor(Squares()).tolist() == [n * n for n in range(3000)]
    assert tc.tensor([point, [enum.IntEnum("Level", "LOW").LOW, True]]).tolist() == [[1, 2], [1, 1]]
    assert tc.tensor([fractions.Fraction(1, 2), decimal.Decimal("1.5")]).tolist() == [0.5, 1.5]
    assert tc.tensor([decimal.Decimal(2**53 + 1)], dtype=torch.int64).item() == 2**53 + 1
    assert tc.tensor([np.longdouble(1.5)], dtype=torch.float32).item() == 1.5


def test_any_array_like_can_be_an_item():
    row = np.array([1, 2], np.uint8)
    items = [row.__dlpack__(), b"\1\2", HostBuffer(row), row.__array_interface__, row, [1, 2.0]]
    assert_same(tc.tensor(items), torch.tensor([[1.0, 2]] * 6))


def test_tensors_in_a_list_are_stacked_and_keep_their_axes():
    assert tc.tensor([torch.ones(2), torch.ones(2)]).shape == (2, 2)
    assert tc.tensor([torch.ones(1), torch.ones(1)]).shape == (2, 1)
    assert tc.tensor([torch.tensor(1), torch.tensor(2), 3]).tolist() == [1, 2, 3]
    assert tc.tensor([torch.tensor([1j]), torch.tensor([1j]).conj()]).tolist() == [[1j], [-1j]]
    assert tc.as_tensor([torch.ones(2, device="meta"), [1, 2]]).is_meta


def test_as_tensor_keeps_the_gradients_of_items_and_tensor_does_not():
    leaf = torch.ones(2, requires_grad=True)
    data = [[0, 5], leaf * 2, [leaf[0], 7], np.array([8, 9], np.float32)]
    result = tc.as_tensor(data)
    assert result.tolist() == [[0, 5], [2, 2], [1, 7], [8, 9]]
    result.sum().backward()
    assert leaf.grad.tolist() == [3, 2]
    assert tc.as_tensor([leaf.detach(), leaf.detach(), leaf]).requires_grad
    assert_same(tc.tensor(data), result.detach())


def test_forward_mode_gradients_of_items_are_kept():
    forward = torch.autograd.forward_ad
    with forward.dual_level():
        dual = forward.make_dual(torch.ones(1), torch.tensor([5.0]))
        assert forward.unpack_dual(tc.as_tensor([torch.ones(1), dual])).tangent.tolist() == [
            [0],
            [5],
        ]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([[], [1, 2]], r"data\[1\] has length 2, but data\[0\] has length 0"),
        ([[[1, 2]], [[1]]], r"data\[1\]\[0\] has length 1, but data\[0\]\[0\] has length 2"),
        ([np.ones((0, 3)), []], r"data\[1\] has shape \(0,\), but .* \(0, 3\)"),
        ([1, [2]], r"data\[1\] has length 1, but data\[0\] is a number"),
        ([[1], 2], r"data\[1\] is a number, but data\[0\] has length 1"),
        ([np.ones(2), np.ones(2), np.ones(3)], r"data\[2\] has shape \(3,\), but .* \(2,\)"),
        ([torch.ones(2), torch.ones(1, 2)], r"data\[1\] has shape \(1, 2\)"),
        ([1, np.ones(1)], r"data\[1\] has shape \(1,\), but data\[0\] is a number"),
    ],
)
def test_ragged_data_names_both_positions(data, message):
    with pytest.raises(ValueError, match="ragged input: " + message):
        tc.tensor(data)


@pytest.mark.parametrize(
    "item", ["1", None, {1: 2}, {1}, object(), np.str_("a")], ids=lambda v: type(v).__name__
)
def test_an_item_that_is_no_number_names_its_position_and_type(item):
    for data, position in (([[1, 2], [3, item]], r"data\[1\]\[1\]"), ([item], r"data\[0\]")):
        with pytest.raises(TypeError, match=f"{position}.*{type(item).__name__}"):
            tc.tensor(data)


@pytest.mark.parametrize("name", [name for name in NUMPY_DTYPES if "int" in name])
def test_an_integer_fits_exactly_up_to_the_limits(name):
    limits, dtype = np.iinfo(name), getattr(torch, name)
    assert tc.tensor([0, limits.min, limits.max], dtype=dtype).tolist() == [
        0,
        limits.min,
        limits.max,
    ]
    for outside in (limits.min - 1, limits.max + 1, float(limits.max + 1), float("inf")):
        for data in (outside, [0, 0.0, outside]):
            with pytest.raises(OverflowError, match=name):
                tc.tensor(data, dtype=dtype)


@pytest.mark.parametrize(
    ("data", "dtype", "error"),
    [
        ([2**63], None, OverflowError),
        ([10**400], torch.float64, OverflowError),
        ([1, 70000], torch.float16, OverflowError),
        (range(250, 260), torch.uint8, OverflowError),
        ([np.int64(-1)], torch.uint8, OverflowError),
        ([1.0, float("nan")], torch.int64, ValueError),
        ([1j], torch.float32, TypeError),
    ],
)
def test_a_number_that_does_not_fit_names_its_position(data, dtype, error):
    with pytest.raises(error, match=r"data\[\d\] is .* cannot hold"):
        tc.tensor(data, dtype=dtype)


def test_nesting_ends_at_128_levels():
    data = 1
    for _ in range(128):
        data = [data]
    assert tc.tensor(data).shape == (1,) * 128
    loop = []
    loop.append(loop)
    for deeper in ([data], loop):
        with pytest.raises(ValueError, match="more than 128 levels"):
            tc.tensor(deeper)


@pytest.mark.parametrize("change", [list.clear, list.pop, lambda items: items.extend(range(999))])
@pytest.mark.parametrize("victim", ["row", "outer"])
def test_a_list_that_changes_meanwhile_is_an_error(change, victim):
    class Saboteur:
        def __float__(self):
            change(data[0] if victim == "row" else data)
            return 0.0

    data = [[1.0, Saboteur(), 3.0], [4.0, 5.0, 6.0]]
    with pytest.raises(ValueError, match="changed while"):
        tc.tensor(data)


@pytest.mark.parametrize("length", [1, 5])
def test_a_sequence_whose_length_lies_is_an_error(length):
    with pytest.raises(ValueError, match="len"):
        tc.tensor(type("Liar", (list,), {"__len__": lambda self: length})([1, 2, 3]))


def test_a_shrunken_storage_is_not_read():
    hollow = torch.ones(1000)
    hollow.untyped_storage().resize_(4)
    with pytest.raises(ValueError, match="past the 4 bytes"):
        tc.tensor([torch.ones(1000), hollow])


def test_more_elements_than_memory_holds_fail_before_the_scan():
    class Untouchable:
        def __index__(self):
            raise AssertionError("it was scanned")

    row = [0, Untouchable(), *[0] * 10**6]
    for data in ([row] * 10**6, range(10**12), [[[[row] * 10**5] * 10**5] * 10**5]):
        with pytest.raises(MemoryError, match="does not fit"):
            tc.tensor(data)
        assert tc.explain(data).action == "refuse"


def test_many_empty_rows_are_not_walked_one_by_one():
    assert tc.tensor([[[[]] * 10**4] * 10**4] * 10**4).shape == (10**4, 10**4, 10**4, 0)


@pytest.mark.resident_memory
def test_extra_memory_is_the_result_and_little_more():
    code = """
        import collections
        from support.memory import peak_growth
        floats = [0.5] * 10**7
        cases = [floats, [1, *floats], collections.deque(floats), [floats[:1000]] * 10**4]
        cases += [[np.ones(128, "f")] * 80_000, [torch.ones(128)] * 80_000, range(10**7)]
        tc.tensor([[0.5], np.ones(1), torch.ones(1)])
        for data in cases:
            print(peak_growth(tc.tensor, data))
    """
    assert max(map(float, run_python(code).split())) < 1.1


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
@pytest.mark.parametrize("grad", [False, True])
def test_beside_numbers_a_tensor_of_one_element_is_a_number(grad):
    one = torch.ones(1, requires_grad=grad)
    for data in ([one, 2.0], [2, one], [[one, one], [3, one[None]]], [one, one[0]]):
        assert tc.as_tensor(data).tolist() == torch.tensor(data).tolist()
        assert tc.as_tensor(data).requires_grad == grad
        assert tc.shape_of(data) == torch.tensor(data).shape
    with pytest.raises(ValueError, match=r"ragged input: data\[1\] has length 2"):
        tc.tensor([one, [1, 2]])
    with pytest.raises(ValueError, match="ragged"):
        tc.stack([one, 2.0])


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize("dim", [0, 1])
def test_rows_that_no_memory_holds_fail_at_once_on_every_branch(grad, dim):
    row, one = torch.ones(10**3, requires_grad=grad), torch.ones((), requires_grad=grad)
    for data in ([[row] * 10**4] * 10**5, [[one] * 10**6] * 10**6, [one.expand(10**12)] * 2):
        with pytest.raises(MemoryError, match="does not fit"):
            tc.stack(data, dim)
    with pytest.raises(MemoryError, match="does not fit"):
        tc.as_tensor(one.expand(10**12), torch.float64)


def test_the_advice_for_a_nan_is_not_a_wider_integer():
    with pytest.raises(ValueError, match="replace it"):
        tc.tensor([float("nan")], dtype=torch.int64)
