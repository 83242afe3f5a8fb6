import functools

import numpy as np
import pytest
import scipy.sparse
import sparse
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.arrays import assert_same, shares

import tensorconv_ext as tc

COO = [
    ([[0, 1, 1], [2, 0, 2]], [3.0, 4, 5]),
    ([[0, 1, 1], [2, 0, 0]], [3, 4, 5], (4, 4)),
    (np.array([[1]], np.int32), [[1.0, 2]]),
    ([[1]], 1.0, (3,)),
    ([[]], []),
    (torch.empty(0, 1), [1.0], ()),
    ((2, 3),),
]
CSR = [
    ([0, 2, 3], [0, 2, 1], [1.0, 2, 3]),
    ([0, 0, 1], [1], [7], (2, 5)),
    (np.array([0, 1], np.int32), np.array([2], np.int32), np.ones((1, 2)), (1, 3, 2)),
    ([[0, 1, 2], [0, 0, 2]], [[1, 0], [0, 1]], [[1, 2], [3, 4]]),
]
OPTIONS = [{}, {"dtype": torch.float64, "requires_grad": True}]


@pytest.mark.parametrize("arguments", COO)
@pytest.mark.parametrize("options", OPTIONS)
def test_coo_matches_torch(arguments, options):
    ours, theirs = (module.sparse_coo_tensor(*arguments, **options) for module in (tc, torch))
    assert_same(ours, theirs)
    assert ours.is_coalesced() == theirs.is_coalesced() and ours.is_leaf


@pytest.mark.parametrize("arguments", CSR)
@pytest.mark.parametrize("options", OPTIONS)
def test_csr_matches_torch(arguments, options):
    assert_same(*(module.sparse_csr_tensor(*arguments, **options) for module in (tc, torch)))


def test_values_are_shared_and_keep_their_gradients_and_indices_follow_them():
    values = np.ones(1)
    assert shares(tc.sparse_coo_tensor([[0]], values)._values(), values)
    assert shares(tc.sparse_csr_tensor([0, 1], [0], values).values(), values)
    leaf = torch.ones(1, requires_grad=True)
    (tc.sparse_coo_tensor([[1]], leaf).to_dense() * 3).sum().backward()
    assert leaf.grad.tolist() == [3]
    assert tc.sparse_coo_tensor([[1]], leaf.to("meta"), (2,))._indices().is_meta
    assert tc.sparse_coo_tensor(size=(2, 3), dtype=torch.int8).dtype == torch.int8
    assert tc.sparse_csr_tensor([0, 0], [], [], (1, 3)).to_dense().tolist() == [[0, 0, 0]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[0, 1], [0, 2]], [1, 2], (2, 2)), r"indices\[1, 1\] is 2, outside the size"),
        (([[-1]], [1], (2,)), "negative"),
        (([0], [1], (2,)), "must be"),
        (([[0]], [1, 2], (2,)), "must be"),
        (([[0]], [1], (2, 2)), "size is"),
        (([[0]], [1], (-2,)), "negative length"),
    ],
)
def test_broken_coo_invariants_are_named(arguments, message):
    for function in (tc.sparse_coo_tensor, tc.validate_sparse_coo_args):
        with pytest.raises(ValueError, match=message):
            function(*arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 1], [0], [1], (1, 2)), "the first must be 0"),
        (([0, 2], [0], [1], (1, 2)), "the last must be"),
        (([0, 5, 2], [0, 1], [1, 2], (2, 2)), "less than the one before"),
        (([0, 1], [2], [1], (1, 2)), r"col_indices\[0\] is 2, outside"),
        (([0, 1], [-1], [1], (1, 2)), "negative"),
        (([0, 2], [1, 0], [1, 2], (1, 2)), "sorted and distinct"),
        (([0, 2], [1, 1], [1, 2], (1, 2)), "sorted and distinct"),
        (([0, 1], [0], [1, 2], (1, 2)), "must be"),
        (([], [], [], (0, 2)), "must be"),
        (([0, 1], [0], [1], (2, 2)), r"imply \(1, columns\)"),
    ],
)
def test_broken_csr_invariants_are_named(arguments, message):
    for function in (tc.sparse_csr_tensor, tc.validate_sparse_csr_args):
        with pytest.raises(ValueError, match=message):
            function(*arguments)


def test_the_checks_pass_valid_arguments_and_can_be_skipped():
    assert tc.validate_sparse_coo_args(*COO[1]) is tc.validate_sparse_csr_args(*CSR[1]) is None
    assert tc.sparse_coo_tensor([[5]], [1], (2,), check_invariants=False)._indices().item() == 5
    assert tc.sparse_csr_tensor([0, 1], [5], [1], (1, 2), check_invariants=False).shape == (1, 2)
    assert tc.sparse_coo_tensor(*COO[0], is_coalesced=True).is_coalesced()
    with pytest.raises(ValueError, match="is_coalesced"):
        tc.sparse_coo_tensor(*COO[1], is_coalesced=True)


DENSE = np.array([[0, 1.5, 0, 0], [2, 0, 0, 3]])
LAYOUTS = {
    "coo": "coo",
    "csr": "csr",
    "csc": "csc",
    "bsr": "bsr",
    "lil": "csr",
    "dok": "csr",
    "dia": "csr",
}


@pytest.mark.parametrize("format", LAYOUTS)
@pytest.mark.parametrize("flavour", ["array", "matrix"])
def test_every_scipy_format_converts_and_shares_its_values_on_request(format, flavour):
    matrix = getattr(scipy.sparse, f"{format}_{flavour}")(DENSE)
    result = tc.as_tensor(matrix, strict=True)
    assert result.layout == getattr(torch, f"sparse_{LAYOUTS[format]}")
    assert result.to_dense().tolist() == DENSE.tolist()
    assert tc.as_tensor(matrix, torch.int8).to_dense().tolist() == DENSE.astype(int).tolist()
    assert tc.explain(matrix).action == "copy"
    kept = LAYOUTS[format] == format
    assert tc.explain(matrix, copy=False).action == ("alias" if kept else "refuse")
    if kept:
        values = torch.Tensor._values if format == "coo" else torch.Tensor.values
        assert shares(values(tc.as_tensor(matrix, copy=False)), matrix.data)


CONVERSIONS = {
    "as_tensor": tc.as_tensor,
    "asarray": tc.asarray,
    "a cast": lambda matrix: tc.as_tensor(matrix, torch.float32),
    "tree": lambda matrix: tc.tree.as_tensor([matrix])[0],
}


@pytest.mark.parametrize("format", ["coo", "csr", "csc", "bsr"])
@pytest.mark.parametrize("conversion", CONVERSIONS)
@pytest.mark.parametrize("step", [1, -1], ids=["values that torch can share", "reversed values"])
def test_scipy_and_torch_change_their_structure_without_the_other(format, conversion, step):
    matrix = scipy.sparse.coo_array(([1.0, 0, 3, 4], ([0, 0, 1, 1], [0, 1, 0, 1]))).asformat(format)
    matrix.data = matrix.data[::step].copy()[::step]
    first, second = (CONVERSIONS[conversion](matrix) for _ in range(2))
    first.neg_().zero_()
    assert matrix.toarray().tolist() == [[1, 0], [3, 4]]
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    matrix *= 2
    assert second.to_dense().tolist() == [[1, 0], [3, 4]]


@pytest.mark.parametrize("format", ["coo", "gcxs", "dok"])
@pytest.mark.parametrize("dense", [DENSE, DENSE[1], DENSE.reshape(2, 2, 2) > 0, DENSE * 0], ids=str)
def test_a_pydata_array_becomes_a_coo_tensor(format, dense):
    result = tc.as_tensor(sparse.COO(dense).asformat(format), strict=True)
    assert result.is_sparse
    assert_same(result.to_dense(), torch.from_numpy(dense))


def test_a_pydata_array_is_not_made_dense_and_is_shared_only_on_request():
    array = sparse.COO([[5], [7]], [1.5], shape=(1 << 30, 1 << 30))
    result = tc.as_tensor(array)
    assert result.shape == tc.shape_of(array) == array.shape
    assert result._indices().tolist() == [[5], [7]] and not shares(result._values(), array.data)
    assert shares(tc.as_tensor(array, copy=False)._values(), array.data)


@pytest.mark.parametrize("fill", [1.0, np.nan])
def test_a_pydata_array_that_is_not_filled_with_zeros_is_refused(fill):
    with pytest.raises(ValueError, match=r"fill_value.*todense"):
        tc.as_tensor(sparse.COO([[0]], [2.0], shape=(3,), fill_value=fill))


def test_unsorted_and_repeated_scipy_indices_are_tidied_in_a_copy():
    matrix = scipy.sparse.csr_array(([1.0, 2, 4], [2, 0, 2], [0, 3]), (1, 3))
    matrix.has_canonical_format = True
    result = tc.as_tensor(matrix)
    assert (result.col_indices().tolist(), result.values().tolist()) == ([0, 2], [2, 5])
    assert (matrix.indices.tolist(), matrix.data.tolist()) == ([2, 0, 2], [1, 2, 4])
    with pytest.raises(ValueError, match="copy=False"):
        tc.as_tensor(matrix, copy=False)


def test_odd_scipy_input():
    assert tc.as_tensor(scipy.sparse.csr_array(DENSE[1])).to_dense().tolist() == DENSE[1].tolist()
    assert tc.as_tensor(scipy.sparse.csr_array((0, 3))).shape == (0, 3)
    broken = scipy.sparse.csr_array(DENSE)
    broken.indices[0] = 9
    with pytest.raises(ValueError, match="outside the 4 columns"):
        tc.as_tensor(broken)
    assert tc.explain(broken).action == "refuse"


def _outcome(make):
    try:
        return make().to_dense().tolist()
    except (ValueError, RuntimeError):
        return "refused"


@settings(max_examples=500)
@given(
    st.lists(st.integers(0, 4), max_size=3),
    st.lists(st.integers(-1, 3), max_size=4),
    st.booleans(),
    st.booleans(),
)
def test_indices_are_refused_exactly_where_torchs_checks_refuse_them(
    middle, col, narrow, coalesced
):
    dtype = torch.int32 if narrow else torch.int64
    crow, values = [0, *middle, len(col)], torch.arange(1.0, len(col) + 1)
    csr = (
        torch.tensor(crow, dtype=dtype),
        torch.tensor(col, dtype=dtype),
        values,
        (len(crow) - 1, 3),
    )
    if crow == sorted(crow):  # else torch's own check reads out of bounds
        expected = _outcome(lambda: torch.sparse_csr_tensor(*csr, check_invariants=True))
    else:
        expected = "refused"
    assert _outcome(lambda: tc.sparse_csr_tensor(*csr)) == expected
    indices = torch.tensor([(middle + [2] * 4)[: len(col)], col], dtype=torch.int64)
    for size in ({}, {"size": (4, 3)}):
        options = size | {"check_invariants": True, "is_coalesced": coalesced}
        ours, theirs = (
            _outcome(functools.partial(module.sparse_coo_tensor, indices, values, **options))
            for module in (tc, torch)
        )
        assert ours == theirs


def test_gradients_reach_the_values():
    values = torch.ones(2, requires_grad=True)
    tc.sparse_coo_tensor([[0, 1], [1, 0]], values, (2, 2)).to_dense().sum().backward()
    tc.sparse_csr_tensor([0, 1, 2], [1, 0], values, (2, 2)).to_dense().sum().backward()
    assert values.grad.tolist() == [2, 2]


@pytest.mark.parametrize(("values", "dtype"), [([0.6, 0.6], torch.int64), ([1.0, -1], torch.bool)])
def test_repeated_entries_are_summed_before_a_cast(values, dtype):
    matrix = scipy.sparse.coo_array((values, ([0, 0], [0, 0])))
    expected = torch.from_numpy(matrix.toarray()).to(dtype)
    assert torch.equal(tc.as_tensor(matrix, dtype).to_dense(), expected)
