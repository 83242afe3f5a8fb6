import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from support.processes import ROOT

import tensorconv_ext as tc

VIEWS = {
    "row": lambda t: t[1],
    "column": lambda t: t[:, 1],
    "transposed": lambda t: t.T,
    "negative bit": torch._neg_view,
    "column of one row": lambda t: t[:1, 1],
    "empty": lambda t: t[:0, 1],
}


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("fails", [False, True])
def test_the_export_is_contiguous_and_its_writes_arrive(view, fails):
    grid, expected = torch.arange(6.0).view(2, 3), torch.arange(6.0).view(2, 3)
    VIEWS[view](expected).add_(10)
    try:
        with tc.lend(VIEWS[view](grid), wait=True) as lent:
            assert memoryview(lent).c_contiguous
            np.asarray(lent)[...] += 10
            if fails:
                raise KeyError
    except KeyError:
        assert fails
    assert torch.equal(grid, expected) and grid._version > 0


def test_a_contiguous_tensor_is_shared():
    t = torch.ones(3)
    with tc.lend(t) as lent:
        assert np.asarray(lent).ctypes.data == t.data_ptr()


@pytest.mark.parametrize("block", [tc.lend, tc.borrow])
@pytest.mark.parametrize("saved", ["before", "inside"])
def test_backward_raises_after_a_write_that_torch_did_not_make(block, saved):
    x, factor = torch.ones(3, requires_grad=True), torch.ones(3)
    early = (x * factor).sum()
    with block(factor.detach()) as given:
        late = (x * factor).sum()
        np.asarray(given)[:] = 5
        if saved == "before":
            with pytest.raises(RuntimeError, match="modified by an inplace operation"):
                early.backward()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        (early if saved == "before" else late).backward()


@pytest.mark.parametrize("block", [tc.lend, tc.borrow])
def test_a_registered_object_has_its_tensors_version_raised(block, register):
    class Box:
        tensor = torch.zeros(2)

    register(Box, lambda box, as_ref: box.tensor)
    with block(Box()) as given:
        np.asarray(given)[:] = 1
    assert Box.tensor.tolist() == [1, 1] and Box.tensor._version > 0


def test_a_borrowed_array_can_still_be_an_input_of_a_graph():
    x = torch.ones(2, dtype=torch.float64, requires_grad=True)
    with tc.borrow(np.full(2, 3.0)) as t:
        loss = (x * t).sum()
    loss.backward()
    assert x.grad.tolist() == [3, 3]


def test_a_parameter_is_lent_without_grad_mode():
    weights = torch.nn.Parameter(torch.zeros(2, 2))
    with torch.no_grad(), tc.lend(weights.T) as lent:
        np.asarray(lent)[0] = 1
    assert weights.tolist() == [[1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("make", "error", "why"),
    [
        (lambda: np.ones(2), TypeError, "takes a tensor"),
        (lambda: torch.ones(2, requires_grad=True), ValueError, "requires grad"),
        (lambda: torch.ones(1).expand(2), ValueError, "overlaps itself"),
        (lambda: torch.eye(2).to_sparse(), BufferError, "not dense"),
        (lambda: torch.ones(2, device="meta"), BufferError, "meta"),
    ],
)
def test_what_cannot_be_lent_raises_on_entry(make, error, why):
    with pytest.raises(error, match=why):
        tc.lend(make()).__enter__()


def test_two_mpi_ranks_exchange_rows_and_columns():
    mpiexec = Path(sys.executable).with_name("mpiexec")
    finished = subprocess.run(
        [mpiexec, "-n", "2", sys.executable, ROOT / "examples" / "halo_exchange.py"],
        env=os.environ | {"PYTHONPATH": f"{ROOT}:{os.environ.get('PYTHONPATH', '')}"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert finished.returncode == 0, finished.stderr
    for split in ("rows", "columns"):
        assert f"2 ranks, split by {split}: the same as on one" in finished.stdout


@pytest.mark.parametrize("dtype", [torch.float32, torch.uint16, torch.complex64])
@pytest.mark.parametrize("other", ["row", "transposed"])
@pytest.mark.parametrize("writer", [0, 1])
@pytest.mark.parametrize("inner", [0, 1])
def test_of_two_lent_views_the_unchanged_one_undoes_nothing(dtype, other, writer, inner):
    grid, expected = np.zeros((2, 3), str(dtype)[6:]), np.zeros((2, 3))
    views = [VIEWS[name] for name in ("column", other)]
    lent = [tc.lend(view(tc.as_tensor(grid))) for view in views]  # with versions of their own
    with lent[1 - inner] as outer_export, lent[inner] as inner_export:
        np.asarray(inner_export if writer == inner else outer_export)[...] = 7
    views[writer](expected)[...] = 7
    assert grid.tolist() == expected.tolist()


def test_torchs_write_inside_the_block_is_not_undone():
    grid = torch.zeros(2, 2)
    with tc.lend(grid[:, 0]) as column:
        np.asarray(column)[0] = 1
        grid[1] = 2
    assert grid.tolist() == [[1, 0], [2, 2]]


@pytest.mark.parametrize("block", [tc.lend, tc.borrow])
@pytest.mark.parametrize("number", [7, -1])
def test_a_number_that_is_no_stream_is_refused_on_the_host_too(block, number):
    with pytest.raises(ValueError, match="is no CUDA stream"), block(torch.ones(1), stream=number):
        pass
