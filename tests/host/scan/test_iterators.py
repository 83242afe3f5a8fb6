"""Each item counts as it was when it was yielded."""

import collections.abc
import itertools

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from support.arrays import assert_same
from support.processes import run_python
from support.registering import Box, unbox

import tensorconv_ext as tc

ROWS = [[0, 0], [1, 1], [2, 2]]


def refilling(item, fill):
    for value in range(3):
        fill(item, value)
        yield item


def assign(item, value):
    item[0] = item[1] = value


REFILLED = {
    "ndarray": lambda: refilling(np.zeros(2), assign),
    "strided": lambda: refilling(np.zeros(4)[::-2], assign),
    "tensor": lambda: refilling(torch.zeros(2), assign),
    "with gradients": lambda: refilling(torch.zeros(2, requires_grad=True).clone(), assign),
    "list": lambda: refilling([0, 0], assign),
    "bytearray": lambda: refilling(bytearray(2), assign),
    "arrays in a list": lambda: refilling([np.zeros(())] * 2, lambda item, v: item[0].fill(v)),
    "registered": lambda: refilling(
        Box(None), lambda b, v: setattr(b, "value", torch.full([2], v))
    ),
}


@pytest.mark.parametrize("kind", REFILLED)
def test_a_generator_may_refill_one_object(kind, register):
    register(Box, unbox)
    make = REFILLED[kind]
    assert tc.as_tensor(make()).tolist() == tc.stack(make(), 1).T.tolist() == ROWS
    assert tc.tensor([make(), make()]).tolist() == [ROWS] * 2
    assert tc.tensor(make() for _ in range(2)).tolist() == [ROWS] * 2


@pytest.mark.parametrize("shape", [(), (2,)])
@pytest.mark.parametrize("base", [object, collections.abc.Sequence])
def test_so_may_a_sequence(shape, base):
    class Frames(base):
        buffer = np.zeros(shape)

        def __len__(self):
            return 40

        def __getitem__(self, index):
            if isinstance(index, slice):
                return [self[i] for i in range(40)[index]]
            self.buffer[...] = range(40)[index]
            return self.buffer

    assert tc.tensor(Frames()).reshape(40, -1)[:, 0].tolist() == list(range(40))


def test_the_frames_of_a_tiff_and_the_steps_of_nditer(tmp_path):
    first, *rest = (Image.new("L", (2, 1), value) for value in range(3))
    first.save(tmp_path / "a.tiff", save_all=True, append_images=rest)
    with Image.open(tmp_path / "a.tiff") as tiff:
        assert tc.stack(ImageSequence.Iterator(tiff))[:, 0].tolist() == ROWS
    steps = np.nditer(np.arange(9), ["buffered"], op_dtypes="f8", buffersize=2)
    assert tc.tensor(iter(steps.__next__, None)).tolist() == list(range(9))


LEAVES = st.sampled_from(
    [
        *(True, 3, 70000, 2**24 + 1, 2**63, 2**200, 0.1, 0.1j, np.float16(0.1), np.float32(0.1)),
        *(np.float64(0.1), np.uint64(7), np.int8(-3), np.uint8(200), np.complex64(1j)),
        *(np.array(2049), np.array(0.3, "f"), torch.tensor(0.3, dtype=torch.bfloat16)),
    ]
)


def outcome(convert, data):
    try:
        result = convert(data)
    except (TypeError, ValueError, OverflowError) as error:
        return type(error)
    return result.dtype, result.tolist()


@settings(max_examples=1500)
@given(st.lists(LEAVES, max_size=4), st.sampled_from([None, torch.float64, torch.int32]))
@pytest.mark.filterwarnings("ignore:.*imaginary")
def test_an_iterator_gives_what_its_list_gives(items, dtype):
    def convert(data):
        return tc.tensor(data, dtype=dtype)

    assert outcome(convert, iter(items)) == outcome(convert, items)
    assert outcome(convert, ([item] for item in items)) == outcome(convert, [[i] for i in items])


@pytest.mark.parametrize("last", [7, 0.1, np.float64(0.1), 1j])
def test_a_long_iterator_widens_in_place_and_gives_an_ordinary_tensor(last):
    items = [True] * 3000 + [np.int8(-1)] * 3000 + list(range(10**6)) + [last]
    result = tc.tensor(iter(items))
    assert_same(result, tc.tensor(items))
    assert result.untyped_storage().nbytes() == result.nbytes
    assert result.resize_(3 * 10**6)[6005] == 5


def test_a_fault_names_the_item_and_stops_the_iterator_there():
    items = iter([[1], [2], [3, 4], [5]])
    with pytest.raises(ValueError, match=r"data\[2\] has length 2"):
        tc.tensor(items)
    assert list(items) == [[5]]
    with pytest.raises(TypeError, match=r"data\[0\]\[1\]"):
        tc.tensor([iter([1, None])])


def test_an_iterator_that_tells_of_too_many_items_is_refused_at_once():
    with pytest.raises(MemoryError, match="does not fit"):
        tc.tensor(itertools.repeat(0.5, 10**12))


@pytest.mark.resident_memory
def test_an_iterator_takes_the_memory_of_its_result():
    code = """
        import functools
        from support.memory import peak_growth
        print(peak_growth(tc.stack, (np.full(1000, i, "f") for i in range(30_000))))
        print(peak_growth(tc.stack, (torch.ones(500, 500) for _ in range(200))))
        print(peak_growth(tc.tensor, (i for i in range(10**7))))
        as_floats = functools.partial(tc.tensor, dtype=torch.float32)
        print(peak_growth(as_floats, ([i / 3] * 100 for i in range(300_000))))
    """
    assert max(map(float, run_python(code).split())) < 1.15


def reader():
    batch = pa.record_batch({"a": pa.array([1, 2], pa.int8())})
    return pa.RecordBatchReader.from_batches(batch.schema, iter([batch]))


def test_an_arrow_stream_in_a_list_is_read_once_however_the_dtype_widens():
    assert tc.tensor([reader(), [[0.5], [3]]]).tolist() == [[[1], [2]], [[0.5], [3]]]


def test_shape_of_leaves_an_arrow_stream_unread():
    stream = reader()
    for data in (stream, [stream]):
        with pytest.raises(ValueError, match="used up"):
            tc.shape_of(data)
    assert tc.tensor(stream).tolist() == [[1], [2]]
