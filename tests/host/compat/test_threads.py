"""Exports, drops, resizes, sharing and first writes, against each other from several threads."""

import pytest
from support.processes import run_python

DROPPING_THREAD = """
    import random, sys, threading
    sys.setswitchinterval(1e-6)
    box, done, rng = [], False, random.Random(0)
    def drop():
        while not done:
            box.clear()
    thread = threading.Thread(target=drop)
    thread.start()
    routes = [tc.to_numpy, tc.export, lambda t: tc.export(t).__dlpack__()]
    try:
        for _ in range(ROUNDS):
            t = torch.ones(size := rng.randrange(1, 20_000))
            box.append(rng.choice(routes)(t))
            FATE
            assert t[:size].min() == 1
    finally:
        done = True
    print("clean")
"""


@pytest.mark.parametrize(
    ("fate", "rounds"),
    [
        ("t.resize_(2 * size)", 15_000),
        ("t.untyped_storage().resize_(8 * size)", 5_000),
        ("t.share_memory_()", 2_000),
    ],
)
def test_an_export_may_die_while_another_thread_moves_the_storage(fate, rounds):
    code = DROPPING_THREAD.replace("FATE", fate).replace("ROUNDS", str(rounds))
    assert run_python(code, MALLOC_PERTURB_="165", OMP_NUM_THREADS="1") == "clean"


def test_first_writes_clone_once_whatever_is_attached_to_the_storage():
    code = """
        import random, sys, threading
        from concurrent.futures import ThreadPoolExecutor
        from support.arrays import read_only
        sys.setswitchinterval(1e-6)
        source = read_only(np.zeros((8, 3000)))
        start, rng = threading.Barrier(8), random.Random(0)
        writes = [lambda row: row.add_(1), lambda row: tc.to_numpy(row).fill(1)]
        writes += [lambda row: np.from_dlpack(tc.export(row)).fill(1)]
        def write(row, how):
            start.wait()
            how(row)
        lost = 0
        with ThreadPoolExecutor(8) as pool:
            for _ in range(2500):
                t = tc.as_tensor(source)
                list(pool.map(write, t, rng.choices(writes, k=8)))
                lost += bool(t.min() < 1)
        print(lost, source.any())
    """
    assert run_python(code, OMP_NUM_THREADS="1") == "0 False"
