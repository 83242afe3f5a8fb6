"""A copy is written back without undoing anyone else's write, by lend() and by wrapped calls."""

import concurrent.futures
import contextlib
import itertools
import weakref

import numpy as np
import pytest
import torch
from support.costs import lines_run
from support.interrupts import interrupted_everywhere

import tensorconv_ext as tc


def by_lend(view, consume):
    with tc.lend(view) as exported:
        consume(np.asarray(exported))


def by_tvm(view, consume, **options):
    tc.tvm.wrap(lambda given: consume(tc.from_tvm(given).numpy()), **options)(view)


ROUTES = {
    "lend": by_lend,
    "njit": lambda view, consume: tc.numba.wrap(consume, writes=0)(view),
    "tvm": lambda view, consume: by_tvm(view, consume, writes=0),
    "tvm without writes": by_tvm,
}


@pytest.fixture(params=ROUTES)
def route(request):
    return ROUTES[request.param]


def lend_a_row(grid):
    with tc.lend(grid[1]) as row:
        np.asarray(row)[:] = 2


def write_on_a_thread(grid):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        pool.submit(grid.numpy()[1].fill, 2).result()


WRITERS = {
    "torch": lambda grid: grid[1].fill_(2),
    "data": lambda grid: grid.data[1].fill_(2),
    "ndarray": lambda grid: grid.numpy()[1].fill(2),
    "another tensor": lambda grid: torch.from_dlpack(grid)[1].fill_(2),
    "another lend": lend_a_row,
    "a thread": write_on_a_thread,
}


@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_both_writes_are_kept(route, writer, mode):
    def consume(column):
        column[0] = 1
        WRITERS[writer](grid)

    with mode():
        grid = torch.zeros(3, 2)
        route(grid[:, 0], consume)
    assert grid.tolist() == [[1, 0], [2, 2], [0, 0]]


def test_threads_that_share_a_tensor_lose_none_of_their_writes(route):
    def count(position):
        def add_one(column):
            column[position] += 1

        for _ in range(40):
            route(grid[:, 0], add_one)

    grid = torch.zeros(1 << 17, 2)  # so large that copies run without the GIL
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert grid[:5, 0].tolist() == [40, 40, 40, 40, 0]


@pytest.mark.parametrize("dtype", [torch.bool, torch.int16, torch.float32, torch.complex128])
@pytest.mark.parametrize("shape", [(5000,), (37, 300), (300, 37), (3, 1, 70, 19), (600, 700)])
@pytest.mark.parametrize("share", [0.01, 0.3, 0.99])
@pytest.mark.parametrize("gaps", [np.s_[..., 1::2], np.s_[..., 1:]], ids=["steps", "rows"])
def test_exactly_the_changed_elements_arrive_in_any_layout(dtype, shape, share, gaps):
    random = np.random.default_rng(0)
    for order in itertools.permutations(range(len(shape))):
        memory = torch.zeros(shape, dtype=dtype)
        view = memory[gaps].permute(order)
        theirs, ours = (random.random(view.shape) < limit for limit in (share, 0.3))
        with tc.lend(view) as exported:
            np.asarray(exported)[theirs] = 1
            view.numpy()[ours] = 1
        assert np.array_equal(view.numpy(), theirs | ours)
        assert memory.count_nonzero() == view.count_nonzero()


@pytest.mark.parametrize("lazy", [torch.conj, torch._neg_view, lambda t: torch._neg_view(t.conj())])
def test_each_part_of_a_complex_number_is_kept_under_lazy_bits(lazy):
    view = lazy(torch.zeros(2, dtype=torch.complex64))
    with tc.lend(view) as exported:
        np.asarray(exported).imag[0] = 3
        view += 1
    assert view.tolist() == [1 + 3j, 1]


def test_changes_are_found_by_bits_and_not_by_value():
    grid = torch.tensor([[torch.nan, 0], [0, 0]])
    with tc.lend(grid[:, 0]) as exported:
        np.asarray(exported)[1] = -0.0
        grid[0] = 2
    assert grid[0, 0] == 2 and grid[1, 0].signbit()


def test_a_write_arrives_although_the_consumer_then_fails(route):
    def fail(column):
        column[0] = 1
        raise KeyError

    grid = torch.zeros(2, 2)
    with pytest.raises(KeyError):
        route(grid[:, 0], fail)
    assert grid.tolist() == [[1, 0], [0, 0]] and grid._version > 0


def test_a_write_goes_to_its_element_after_the_tensor_is_reshaped_in_place(route):
    def consume(copy):
        copy[0, 1] = 1
        view.t_()

    grid = torch.zeros(2, 2)
    route(view := grid.T, consume)
    assert grid.tolist() == [[0, 0], [1, 0]]


def test_a_storage_that_has_shrunk_is_not_written_to():
    grid = torch.zeros(1000, 2)
    with pytest.raises(RuntimeError, match="shrunk to 8 bytes"), tc.lend(grid[:, 0]) as exported:
        np.asarray(exported)[:] = 1
        grid.untyped_storage().resize_(8)


def test_a_copied_input_of_tvm_does_not_undo_the_write_to_its_output():
    grid = torch.zeros(2, 2)
    tc.tvm.wrap(lambda _, out: tc.from_tvm(out).fill_(1))(grid.T, grid)
    assert grid.all()


def test_tvm_refuses_a_write_to_a_broadcast_and_keeps_the_other_outputs():
    grid, single = torch.zeros(2, 2), torch.zeros(1)
    with pytest.raises(ValueError, match="overlaps itself"):
        tc.tvm.wrap(lambda *outs: [tc.from_tvm(out).fill_(1) for out in outs])(
            single.expand(2), grid.T
        )
    assert grid.all() and not single.any()


def test_overlap_among_many_outputs_is_found_exactly():
    random, cells = np.random.default_rng(0), torch.arange(144).view(12, 12)
    wrapped, refusals = tc.numba.wrap(lambda outputs: None, writes=0), 0

    def cut():
        start, step = int(random.integers(12)), int(random.integers(1, 7))
        return slice(start, start + int(random.integers(1, 9)), step)

    for _ in range(1500):
        shapes = [cells, cells.T, cells.view(9, 16), cells.view(-1)[5:-7].view(11, 12)]
        views = [shapes[random.integers(4)][cut(), cut()] for _ in range(random.integers(2, 7))]
        views = list({(v.data_ptr(), v.shape, v.stride()): v for v in views}.values())
        if any(
            not (a.is_contiguous() and b.is_contiguous()) and np.isin(a, b).any()
            for a, b in itertools.combinations(views, 2)
        ):
            refusals += 1
            with pytest.raises(ValueError, match="in writes and overlap"):
                wrapped(views)
        else:
            wrapped(views)
    assert 200 < refusals < 1300


MANY = {
    "separate": lambda n: [torch.zeros(2, 2).T for _ in range(n)],
    "columns": lambda n: list(torch.zeros(3, n).T),
    "interleaved": lambda n: [t[i::n] for t in [torch.zeros(3 * n)] for i in range(n)],
    "tiles": lambda n: [t for band in torch.zeros(20, n).chunk(10) for t in band.split(10, 1)],
    "lattices": lambda n: [
        t[i % 2 :: 2, i // 2 :: n] for t in [torch.zeros(4, 2 * n)] for i in range(n)
    ],
    "unequal steps": lambda n: [t[:: 2 + i % 2, i] for t in [torch.zeros(7, n)] for i in range(n)],
}


@pytest.mark.parametrize("kind", MANY)
def test_many_strided_outputs_cost_the_same_each(kind):
    def cost(count):
        views = MANY[kind](count)
        wrapped = tc.numba.wrap(lambda *outs: [a.fill(1) for a in outs], writes=range(count))
        lines = lines_run(lambda: wrapped(*views))
        assert all(view.all() for view in views)
        return lines

    assert cost(400) < 11 * cost(40)


def test_many_open_blocks_cost_the_same_each():
    def lend_all(count):
        grid = torch.zeros(3, count)
        with contextlib.ExitStack() as stack:
            for column in grid.T:
                np.asarray(stack.enter_context(tc.lend(column)))[:] = 1
        assert grid.all()

    assert lines_run(lambda: lend_all(400)) < 11 * lines_run(lambda: lend_all(40))


def by_borrow(view, consume):
    with tc.borrow(view) as tensor:
        consume(tensor.numpy())


@pytest.mark.parametrize("name", [*ROUTES, "borrow"])
def test_after_ctrl_c_at_any_point_the_writes_have_arrived_and_nothing_is_held(name):
    def consume(column):
        column[:] = 1
        written.append(grid._version)

    route = ROUTES.get(name, by_borrow)
    route(torch.zeros(2, 2).T, id)  # imports what it needs
    for interrupted in interrupted_everywhere():
        grid, written = torch.zeros(2, 2), []
        view = grid[:, 0]
        error = interrupted(route, view, consume)
        assert grid.tolist() == [[len(written), 0]] * 2
        assert not written or grid._version > (written[0] if name in ("lend", "borrow") else 0)
        alive = weakref.ref(view)
        del view, error
        assert alive() is None


def test_a_block_is_entered_once():
    with (block := tc.lend(torch.zeros(2))), pytest.raises(RuntimeError, match="entered before"):
        block.__enter__()


@pytest.mark.parametrize("block", [tc.lend, tc.borrow])
def test_a_block_works_in_a_compiled_function(block):
    def program(grid):
        with block(grid[:, 0]) as given:
            tc.as_tensor(given)[0] = 1
        return grid * 2

    torch.compiler.reset()
    assert torch.compile(program, backend="eager")(torch.zeros(2, 2)).tolist() == [[2, 0], [0, 0]]
