"""What a GPU refuses is refused, and what cannot be computed says so."""

import pytest
import torch
import torch.nn.functional as F  # noqa: N812

from tensorconv_ext import simulator


@pytest.mark.parametrize("function", [torch.add, torch.mm, torch.linalg.solve, torch.cdist])
@pytest.mark.parametrize("other", ["cpu", "cuda:1"])
def test_tensors_on_two_devices_raise(function, other):
    with pytest.raises(RuntimeError, match="device"):
        function(torch.eye(2, device="cuda"), torch.eye(2, device=other))


def test_a_type_that_only_the_cpu_has_raises():
    integers = torch.ones(2, 2, dtype=torch.int64, device="cuda")
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        integers @ integers


def test_wrong_shapes_raise_at_the_call():
    x = torch.ones(1, 2, 3, device="cuda")
    with pytest.raises(RuntimeError, match="channels"):
        F.conv1d(x, x.mT)
    with pytest.raises(RuntimeError, match="square"):
        torch.linalg.inv(x)


def test_a_singular_matrix_raises():
    with pytest.raises(torch.linalg.LinAlgError):
        torch.linalg.inv(torch.zeros(2, 2, device="cuda"))


def test_an_operator_without_a_cpu_kernel_raises_with_its_name():
    with pytest.raises(NotImplementedError, match="aten::batch_norm_stats is not simulated"):
        torch.batch_norm_stats(torch.ones(2, 2, device="cuda"), 1e-5)


def test_a_bad_index_is_a_fault_once_the_stream_reaches_it():
    x, rows = torch.ones(3, device="cuda"), torch.tensor([3], device="cuda")
    with simulator.record() as record:
        x[rows]
        torch.cuda.synchronize()
    (fault,) = record.faults
    assert "aten::index" in fault
    assert "out of bounds" in fault


def test_a_case_that_the_cpus_kernel_lacks_names_the_simulator():
    with pytest.raises(NotImplementedError, match="the simulator computes aten::linalg_lu_factor"):
        torch.linalg.lu_factor(torch.eye(3, device="cuda"), pivot=False)


def test_what_needs_nccl_raises(capfd):
    model = torch.nn.DataParallel(torch.nn.Linear(3, 3).cuda())
    with pytest.raises(RuntimeError, match="NCCL"):
        model(torch.ones(4, 3, device="cuda"))
    assert "NCCL is not simulated" in capfd.readouterr().err
