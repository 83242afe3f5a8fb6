import cupy
import cupyx.scipy.sparse
import numpy as np
import pytest
import scipy.sparse
import torch
from support import gpu

import tensorconv_ext as tc

DENSE = np.array([[0, 1, 0, 2], [0, 0, 0, 0], [3, 0, 4, 0]], np.float32)
LAYOUTS = {"coo": torch.sparse_coo, "csr": torch.sparse_csr, "csc": torch.sparse_csc}
PARTS = {"coo": ("data", "row", "col")} | dict.fromkeys(
    ("csr", "csc"), ("data", "indices", "indptr")
)


def upload(matrix, kind="matrix", device=0):
    """Without the checks and conversions of CuPy's constructors, some of which need cuSPARSE."""
    with cupy.cuda.Device(device):
        parts = (gpu.CuPy().array(getattr(matrix, name), device) for name in PARTS[matrix.format])
        cls = getattr(cupyx.scipy.sparse, f"{matrix.format}_{kind}")
        return cls._from_parts(*parts, matrix.shape)


def values_of(t):
    return t._values() if t.layout == torch.sparse_coo else t.values()


def dense(t):
    if t.layout == torch.sparse_coo:
        return torch.sparse_coo_tensor(t._indices().cpu(), t._values().cpu(), t.shape).to_dense()
    by_rows = t.layout == torch.sparse_csr
    indices = (
        (t.crow_indices(), t.col_indices()) if by_rows else (t.ccol_indices(), t.row_indices())
    )
    parts = [part.cpu() for part in (*indices, t.values())]
    return torch.sparse_compressed_tensor(
        *parts, t.shape, layout=t.layout, check_invariants=True
    ).to_dense()


@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", LAYOUTS)
@pytest.mark.parametrize("values", [DENSE, DENSE * 0], ids=["some", "none"])
def test_the_format_stays_and_the_values_are_shared_on_request(form, kind, values):
    matrix = upload(scipy.sparse.coo_matrix(values).asformat(form), kind)
    t = tc.as_tensor(matrix, copy=False)
    assert t.is_cuda and t.layout == LAYOUTS[form] and dense(t).tolist() == values.tolist()
    assert values_of(t).data_ptr() == matrix.data.data.ptr
    plan = tc.explain(matrix, copy=False)
    assert (plan.action, plan.protocol) == ("alias", "cupyx.scipy.sparse")
    assert tc.shape_of(matrix) == (3, 4)


@pytest.mark.parametrize("form", LAYOUTS)
def test_a_change_of_the_matrix_in_place_leaves_the_tensor_alone(form):
    matrix = upload(scipy.sparse.coo_matrix(DENSE).asformat(form))
    t = tc.as_tensor(matrix)
    assert tc.explain(matrix).action == "copy"
    for name in PARTS[form]:
        getattr(matrix, name).fill(0)
    assert dense(t).tolist() == DENSE.tolist()


@pytest.mark.simulator
@pytest.mark.parametrize("form", LAYOUTS)
def test_the_device_stays(form):
    t = tc.as_tensor(upload(scipy.sparse.coo_matrix(DENSE).asformat(form), device=1))
    assert t.device.index == 1 and dense(t).tolist() == DENSE.tolist()


@pytest.mark.parametrize("form", LAYOUTS)
def test_torch_waits_for_the_values(form, ordered, side):
    matrix = upload(scipy.sparse.coo_matrix(np.ones((2, 4), np.float32)).asformat(form))
    tc.as_tensor(matrix)
    matrix.data, stream = gpu.being_written(gpu.CuPy())
    with stream:
        assert values_of(tc.as_tensor(matrix)).cpu().tolist() == (gpu.NEW if ordered else gpu.OLD)


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_unsorted_and_repeated_entries_are_tidied_in_a_copy(form):
    parts = np.array([1, 2, 3, 4], np.float32), [1, 0, 1, 0], [0, 3, 4]
    original = getattr(scipy.sparse, f"{form}_matrix")(parts, shape=(2, 2))
    matrix = upload(original)
    assert dense(tc.as_tensor(matrix)).tolist() == original.toarray().tolist()
    assert tc.explain(matrix).action == "copy" and matrix.indices.get().tolist() == [1, 0, 1, 0]


@pytest.mark.parametrize("form", LAYOUTS)
def test_an_index_out_of_bounds_is_refused(form):
    matrix = upload(scipy.sparse.coo_matrix(DENSE).asformat(form))
    setattr(matrix, PARTS[form][1], gpu.CuPy().array(np.array([0, 1, 2, 9], np.int32)))
    with pytest.raises(ValueError, match="is 9, outside"):
        tc.as_tensor(matrix)


def test_under_capture_it_raises_and_the_capture_stays_valid():
    matrix, t = upload(scipy.sparse.csr_matrix(DENSE)), gpu.Torch().array(gpu.OLD)
    with gpu.captured(), pytest.raises(RuntimeError, match="graph capture"):
        t[:4].copy_(t[4:])
        tc.as_tensor(matrix)


def test_a_wrapped_function_may_return_one():
    matrix = upload(scipy.sparse.csr_matrix(DENSE))
    assert dense(tc.cupy.wrap(lambda: matrix, writes=())()).tolist() == DENSE.tolist()


@pytest.mark.parametrize(
    "form", [*LAYOUTS, "unsorted", pytest.param("dia", marks=pytest.mark.real_gpu)]
)
def test_a_large_matrix_is_checked_on_the_device(form):
    original = scipy.sparse.diags([1.0, 2.0, 3.0], [-5, 0, 1], (9000, 9000))
    if form == "dia":  # CuPy converts it with cuSPARSE
        matrix = cupyx.scipy.sparse.dia_matrix(original)
    else:
        matrix = upload(original.asformat(form.replace("unsorted", "csr")))
    if form == "unsorted":
        matrix.indices[:2], matrix.data[:2] = cupy.array([1, 0]), cupy.array([3.0, 2.0])
    vector = np.arange(9000.0)[:, None]
    product = tc.as_tensor(matrix).to_sparse_coo() @ tc.as_tensor(vector, device="cuda")
    assert product.tolist() == (original @ vector).tolist()


@pytest.mark.parametrize("form", LAYOUTS)
def test_a_wrapped_function_waits_for_a_matrix_that_it_is_given(form, ordered, side):
    matrix = upload(scipy.sparse.coo_array([gpu.OLD], dtype="f4").asformat(form))
    source = gpu.CuPy().array(gpu.NEW)
    with gpu.CuPy().stream() as theirs:
        gpu.stall(theirs)
        gpu.CuPy().write(matrix.data, source, theirs)
        seen = tc.cupy.wrap(lambda m: m.data.get().tolist(), writes=())(matrix)
    assert seen == (gpu.NEW if ordered else gpu.OLD)


def test_repeated_entries_are_summed_before_a_cast():
    matrix = upload(scipy.sparse.coo_array(([0.6, 0.6], ([0, 0], [0, 0]))))
    assert tc.as_tensor(matrix, torch.int64).to_dense().tolist() == [[1]]
