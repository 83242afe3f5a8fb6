import gc
import weakref

import numpy as np
import pytest
import torch
from tensordict import TensorDict, lazy_stack, tensorclass
from torch.utils.data import DataLoader, default_collate

import tensorconv_ext as tc


@tensorclass
class Step:
    x: torch.Tensor
    name: str


def step(n, length=3, batch_size=()):
    fields = {"x": torch.full((length, 2), float(n)), "inner": {"n": torch.full((length,), n)}}
    return TensorDict(fields | {"name": f"step {n}"}, batch_size, device="cpu")


def test_a_tree_keeps_its_batch_size_names_text_and_device():
    given = step(1, batch_size=[3]).refine_names("time").lock_()
    result = tc.tree.as_tensor({"td": given}, float_dtype=torch.float64, device="meta")["td"]
    assert (type(result), result.batch_size, result.names) == (TensorDict, (3,), ["time"])
    assert (result["x"].dtype, result["inner", "n"].dtype) == (torch.float64, torch.int64)
    assert (result.device.type, result["name"]) == ("meta", "step 1")
    assert given["x"].dtype == torch.float32 and tc.tree.as_tensor(given)["x"] is given["x"]


@pytest.mark.parametrize(
    "given",
    [step(1), lazy_stack([step(1), step(2)]), Step(torch.ones(2), "a", batch_size=[])],
    ids=["dense", "lazy", "tensorclass"],
)
def test_it_keeps_its_type_and_comes_back_as_a_dict(given):
    there = tc.tree.as_tensor(given, float_dtype=torch.float64)
    back = tc.tree.to_numpy(there)
    assert type(there) is type(given) and type(back) is dict
    assert type(back["x"]) is np.ndarray and back["x"].dtype == np.float64
    assert back["x"].tolist() == given.get("x").tolist()
    assert back["name"] == (given.name if isinstance(given, Step) else given["name"])


def test_an_error_names_its_key():
    with pytest.raises(BufferError, match=r"batch\['inner'\]\['w'\]: "):
        tc.tree.to_numpy(TensorDict({"inner": {"w": torch.ones(1, requires_grad=True)}}))


@pytest.mark.parametrize(
    "make",
    [
        step,
        lambda n: step(n, batch_size=[3]),
        lambda n: step(n, length=n + 1),
        lambda n: Step(torch.full((2,), n), str(n), batch_size=[]),
    ],
    ids=["no batch", "batch", "ragged", "tensorclass"],
)
def test_collate_matches_default_collate(make):
    batch = [(make(n), n) for n in range(2)]
    ours, theirs = tc.collate(batch)[0], default_collate(batch)[0]
    assert (type(ours), ours.batch_size) == (type(theirs), theirs.batch_size)
    assert all((ours[n] == theirs[n]).all() for n in range(2))


def test_a_tensordict_can_be_the_dataset():
    data = TensorDict({"x": torch.arange(4)}, [4])
    loader = DataLoader(data, 2, collate_fn=tc.collate)
    assert [batch["x"].tolist() for batch in loader] == [[0, 1], [2, 3]]


@pytest.mark.parametrize("over_time", [False, True])
def test_collate_pads_its_entries(over_time):
    samples = [step(n, n, [n] if over_time else []) for n in (1, 2)]
    result = tc.collate(samples, pad={"x": -1, "inner": -2})
    assert (type(result), result.batch_size) == (TensorDict, (2, 2) if over_time else (2,))
    assert result["x"][..., 0].tolist() == [[1, -1], [2, 2]]
    assert result["inner", "n"].tolist() == [[1, -2], [2, 2]]
    assert [sample["name"] for sample in result] == ["step 1", "step 2"]
    records = tc.collate([Step(torch.ones(n), str(n), batch_size=[]) for n in (1, 2)], pad=0)
    assert (type(records), records.x.tolist(), records[1].name) == (Step, [[1, 0], [1, 1]], "2")


def test_tensordict_is_not_made_to_keep_other_classes_alive():
    cls = type("Passing", (), {"__array__": lambda self, dtype=None, copy=None: np.ones(1)})
    tc.as_tensor(cls())
    alive = weakref.ref(cls)
    del cls
    gc.collect()
    assert alive() is None
