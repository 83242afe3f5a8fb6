"""Trees, padding and images on their way to a device and back."""

import io

import numpy as np
import pyarrow as pa
import pytest
import torch
from support import gpu
from support.arrays import assert_same, sample
from support.gpu import NEW, count, take_journal
from support.images import noise

import tensorconv_ext as tc


def host_leaves():
    return {
        "odd bytes": np.arange(3, dtype=np.uint8),
        "reversed": sample("float64")[::-1],
        "swapped": sample(">i4"),
        "bools": sample("bool"),
        "complex": sample("complex128"),
        "number": 0.1,
        "list": [[1, 2], [3, 4]],
        "arrow": pa.chunked_array([[1.5], [2.5]]),
        "empty": np.ones((0, 2)),
        "tensor": torch.arange(6.0)[::2],
        "channels last": torch.tensor(sample("int16", (2, 3, 4, 5))).permute(0, 3, 1, 2),
    }


@pytest.mark.parametrize("float_dtype", [None, torch.float16])
@pytest.mark.parametrize("device", [0, pytest.param(1, marks=pytest.mark.simulator)])
def test_a_tree_goes_up_and_comes_back_with_its_values(float_dtype, device):
    expected = tc.tree.as_tensor(host_leaves(), float_dtype=float_dtype)
    there = tc.tree.as_tensor(host_leaves(), float_dtype=float_dtype, device=device)
    arrays, tensors = tc.tree.to_numpy(there, force=True), tc.tree.as_tensor(there, device="cpu")
    for name, leaf in there.items():
        assert leaf.device == torch.device("cuda", device)
        assert leaf.untyped_storage().nbytes() == leaf.nbytes
        assert tensors[name].untyped_storage().nbytes() == leaf.nbytes
        assert_same(tensors[name], expected[name])
        assert_same(torch.from_numpy(arrays[name]), expected[name])
        assert not tensors[name].is_pinned() and not torch.from_numpy(arrays[name]).is_pinned()
    assert there["channels last"].is_contiguous(memory_format=torch.channels_last)


@pytest.mark.simulator
@pytest.mark.parametrize("names", [list(host_leaves()), ["channels last"], ["number"]], ids=len)
def test_it_takes_one_transfer_and_no_wait_there_and_one_wait_back(names, side):
    leaves = {name: host_leaves()[name] for name in names}
    tc.tree.to_numpy(tc.tree.as_tensor(leaves, device="cuda"), force=True)  # fills torch's pools
    take_journal()
    there = tc.tree.as_tensor(leaves, device="cuda")
    journal = take_journal()
    assert (count(journal, "upload"), count(journal, "host_wait")) == (1, 0)
    assert {entry.stream for entry in journal if entry.what == "upload"} == {side.cuda_stream}
    assert all(leaf.untyped_storage().nbytes() == leaf.nbytes for leaf in there.values())
    back = tc.tree.to_numpy(there, force=True)
    assert count(take_journal(), "host_wait") == 1
    assert all(back[name].tolist() == tc.as_tensor(leaves[name]).tolist() for name in names)
    tc.tree.as_tensor(there, device="cpu")
    assert count(take_journal(), "host_wait") == 1


def test_the_sources_may_be_overwritten_while_the_transfer_is_queued(side):
    sources = [np.zeros(8), torch.zeros(8).pin_memory(), torch.zeros(8, requires_grad=True)]
    tc.tree.as_tensor(sources, device="cuda")
    gpu.settle()
    gpu.stall(side)
    results = []
    for number in range(3):
        with torch.no_grad():
            for source in sources:
                source[:] = number
        results.append(tc.tree.as_tensor(sources, device="cuda"))
    assert [[leaf.tolist() for leaf in tree] for tree in results] == [
        [[number] * 8] * 3 for number in range(3)
    ]


def test_a_leaf_is_an_ordinary_allocation(side):
    big, small = tc.tree.as_tensor([np.ones(1 << 20, np.float32), np.ones(8)], device="cuda")
    torch.save(small, saved := io.BytesIO())
    assert len(saved.getvalue()) < 5000
    gpu.settle()
    reader, before = torch.cuda.Stream(), gpu.bytes_in_use()
    gpu.stall(reader)
    big.record_stream(reader)
    del big
    assert gpu.bytes_in_use() == before
    gpu.settle()
    assert gpu.bytes_in_use() <= before - (4 << 20)
    assert small.resize_(16)[:8].tolist() == [1] * 8


def test_device_leaves_are_shared_and_ordered(library, side):
    array, stream = gpu.being_written(library)
    tensor = torch.empty(2, device="cuda")
    tree = {"theirs": library.declare(array, stream), "ours": tensor, "host": [1]}
    result = tc.tree.as_tensor(tree, device="cuda")
    assert result["ours"] is tensor and result["theirs"].data_ptr() == gpu.pointer(array)
    assert tc.tree.to_numpy(result, force=True)["theirs"].tolist() == NEW


@pytest.mark.simulator
def test_a_leaf_with_gradients_keeps_them_and_the_host_does_not_wait():
    weight = torch.ones(2, requires_grad=True)
    tc.tree.as_tensor([weight], device="cuda")
    take_journal()
    (moved,) = tc.tree.as_tensor([weight], device="cuda")
    assert count(take_journal(), "host_wait") == 0
    moved.backward(torch.tensor([3.0, 4.0], device="cuda"))
    assert weight.grad.tolist() == [3, 4]


def test_strided_leaves_come_back_and_only_with_force():
    grid = torch.tensor(sample("float32", (4, 6)), device="cuda", requires_grad=True)
    with pytest.raises(BufferError, match=r"batch\['a'\]: .*force=True"):
        tc.tree.to_numpy({"a": grid.detach()})
    views = (grid.T, grid[1:, ::2], grid[0, 0])
    expected = sample("float32", (4, 6))
    back = tc.tree.to_numpy(views, force=True)
    assert all(map(np.array_equal, back, (expected.T, expected[1:, ::2], expected[0, 0])))


def test_pinned_results():
    on_device = torch.empty(2, device="cuda")
    tree = tc.tree.as_tensor([np.ones(2), [1], 1, torch.ones(2), on_device], pin_memory=True)
    assert [leaf.is_pinned() for leaf in tree[:4]] == [True] * 4 and tree[4] is on_device
    assert tc.tree.as_tensor([on_device], device="cpu", pin_memory=True)[0].is_pinned()
    weight = torch.ones(1, requires_grad=True)
    for items in ([[1], [2, 3]], pa.array([[1], [2, 3]]), np.ones((2, 2)), [weight, []]):
        assert [tensor.is_pinned() for tensor in tc.pad(items, pin_memory=True)] == [True, True]


def test_transfers_are_refused_under_graph_capture(side):
    tensor = torch.empty(2, device="cuda")
    gpu.settle()
    with torch.cuda.graph(torch.cuda.CUDAGraph(), stream=side):
        tensor.copy_(torch.empty_like(tensor))
        assert tc.tree.as_tensor([tensor], device="cuda")[0] is tensor
        with pytest.raises(RuntimeError, match=r"batch\[0\]: .*capture"):
            tc.tree.as_tensor([np.ones(2)], device="cuda")
        with pytest.raises(RuntimeError, match=r"batch\[0\]: .*capture"):
            tc.tree.to_numpy([tensor], force=True)


@pytest.mark.simulator
@pytest.mark.parametrize("wrap", [list, pa.array])
def test_host_rows_are_padded_on_the_host_and_sent_without_a_wait(wrap):
    tc.pad([[1]], device="cuda")
    take_journal()
    values, mask = tc.pad(wrap([[1], [2, 3]]), value=9, device="cuda")
    journal = take_journal()
    assert (count(journal, "upload"), count(journal, "host_wait")) == (2, 0)
    assert values.is_cuda and values.tolist() == [[1, 9], [2, 3]]
    assert mask.is_cuda and mask.tolist() == [[True, False], [True, True]]


@pytest.mark.parametrize("place", ["left", "right"])
def test_device_rows_are_padded_on_their_device_after_their_producer(library, side, place):
    array, stream = gpu.being_written(library)
    rows = [library.declare(array, stream), tc.as_tensor([4, 5, 6], device="cuda")[::2], [7], []]
    values, mask = tc.pad(rows, value=-1, side=place, multiple_of=5)
    expected = tc.pad([NEW, [4, 6], [7], []], value=-1, side=place, multiple_of=5)
    assert values.is_cuda and mask.is_cuda
    assert_same(values.cpu(), expected[0])
    assert_same(mask.cpu(), expected[1])
    assert tc.pad(rows, device="cpu")[0][:, 0].tolist() == [2, 4, 7, 0]


@pytest.mark.simulator
def test_rows_on_two_devices_need_a_device():
    rows = [torch.tensor([1.0] * (index + 1), device=index) for index in range(2)]
    with pytest.raises(ValueError, match=r"items\[1\]: .*cuda:0 and cuda:1"):
        tc.pad(rows)
    assert tc.pad(rows, device=1)[0].tolist() == [[1, 0], [1, 1]]


def many_rows():
    return [torch.tensor([1.0] * n, device="cuda", requires_grad=n > 8) for n in range(1, 21)]


@pytest.mark.simulator
def test_many_tensors_take_a_few_launches_and_no_wait():
    rows = many_rows()
    tc.pad(rows)
    take_journal()
    values, _ = tc.pad(rows)
    journal = take_journal()
    assert values.is_cuda and values.requires_grad and count(journal, "host_wait") == 0
    assert count(journal, "kernel") + count(journal, "copy_on_device") < 5


def test_many_tensors_match_pad_sequence():
    rows = many_rows()
    values, mask = tc.pad(rows, value=-1)
    assert_same(values, torch.nn.utils.rnn.pad_sequence(rows, True, -1))
    (values * mask).sum().backward()
    assert rows[-1].grad.tolist() == [1] * 20


def test_an_object_that_moves_and_pins_itself_is_asked_to():
    class Graph:
        def __init__(self, x):
            self.x = x

        def to(self, device):
            return Graph(self.x.to(device))

        def pin_memory(self):
            return Graph(self.x.pin_memory())

    given = {"graph": Graph(torch.ones(2))}
    assert tc.tree.as_tensor(given, device=0, pin_memory=True)["graph"].x.is_cuda
    assert tc.tree.as_tensor(given, pin_memory=True)["graph"].x.is_pinned()


def test_rows_that_are_lists_of_device_arrays_are_padded_there():
    leaf = torch.ones(2, device="cuda", requires_grad=True)
    for row in (leaf.detach(), leaf):
        batch = tc.collate([{"x": []}, {"x": [row, [0.1, 2]]}, {"x": np.ones((1, 2))}], pad=0)["x"]
        assert batch.is_cuda and batch.requires_grad == row.requires_grad
        assert batch[..., 0].tolist() == [[0, 0], [1, 0.1], [1, 0]]


def test_images_go_to_the_device_and_come_back():
    images = [noise("L"), noise("L").rotate(180)]
    assert_same(tc.image_to_tensor(images, device="cuda").cpu(), tc.image_to_tensor(images))
    back = tc.to_image(tc.image_to_tensor(images, dtype=torch.uint8, device="cuda"))
    assert [image.tobytes() for image in back] == [image.tobytes() for image in images]


def test_a_few_device_samples_are_collated_on_their_device():
    samples = [torch.tensor([n, 2 * n], device="cuda") for n in (1, 2)]
    batch = tc.collate(samples)
    assert batch.is_cuda and batch.tolist() == [[1, 2], [2, 4]]


@pytest.mark.simulator
def test_many_device_samples_are_collated_in_one_launch():
    samples = [torch.tensor([1.0, 2.0], device="cuda") for _ in range(20)]
    take_journal()
    batch = tc.collate(samples)
    journal = take_journal()
    assert batch.is_cuda and batch.shape == (20, 2) and count(journal, "host_wait") == 0
    assert count(journal, "kernel") + count(journal, "copy_on_device") == 1
