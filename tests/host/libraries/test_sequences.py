import collections.abc

import datasets
import numpy as np
import pytest
import torch
from support.arrays import assert_same

import tensorconv_ext as tc


class Column(collections.abc.Sequence):
    def __init__(self, values, sliced=lambda part: part):
        self.values, self.sliced, self.calls = values, sliced, 0

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        self.calls += 1
        return self.sliced(self.values[index]) if isinstance(index, slice) else self.values[index]


@pytest.mark.parametrize("container", [list, np.array, torch.tensor])
@pytest.mark.parametrize("rows", [range(600_000), [[n, 0.5] for n in range(99)]], ids=["1d", "2d"])
def test_a_sequence_is_read_by_slices(container, rows):
    column = Column(container(rows))
    assert_same(tc.stack(column, -1), tc.stack(column.values, -1))
    assert column.calls < 20


@pytest.mark.parametrize(
    "sliced", [lambda p: 1 / 0, lambda p: p[::-1], lambda p: (p, p), lambda p: [*map(float, p)]]
)
def test_slices_that_mean_something_else_are_not_used(sliced):
    assert_same(tc.tensor(Column(list(range(99)), sliced)), torch.arange(99))


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
def test_the_columns_of_a_hugging_face_dataset(format):
    data = datasets.Dataset.from_dict({"n": range(99), "row": [[n, 0.5] for n in range(99)]})
    for name in data.column_names:
        column = data.with_format(format)[name]
        dtype = torch.float64 if (format, name) == (None, "row") else None
        assert_same(tc.tensor(column), tc.tensor(column[:], dtype=dtype))
