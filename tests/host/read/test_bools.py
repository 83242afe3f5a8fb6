"""torch's kernels take only 0 and 1 for a bool, where other libraries take any byte."""

import numpy as np
import pytest
import torch
from PIL import Image
from support.arrays import shares

import tensorconv_ext as tc

VIEWS = {
    "integers": lambda stored: tc.as_tensor(stored.view(bool)),
    "strided": lambda stored: tc.as_tensor(stored.view(bool).reshape(2, -1).T).T,
    "bytes": lambda stored: tc.from_numpy(np.frombuffer(stored.tobytes(), bool)),
    "frombuffer": lambda stored: tc.frombuffer(stored.tobytes(), dtype=torch.bool),
    "asarray": lambda stored: tc.asarray(bytearray(stored), dtype=torch.bool),
    "memoryview": lambda stored: tc.as_tensor(memoryview(stored).cast("?")),
    "pillow": lambda stored: tc.as_tensor(np.asarray(Image.fromarray(stored[None] > 0))),
}


@pytest.mark.parametrize("view", VIEWS)
def test_any_byte_but_zero_becomes_one(view):
    stored = np.array([0, 1, 2, 255] * 50, np.uint8)
    assert VIEWS[view](stored).view(torch.uint8).flatten().tolist() == [0, 1, 1, 1] * 50


def test_zeros_and_ones_are_shared():
    stored = np.array([[0, 7, 1], [1, 7, 0]], np.uint8)[:, ::2]
    assert shares(tc.as_tensor(stored.view(bool), copy=False), stored)
