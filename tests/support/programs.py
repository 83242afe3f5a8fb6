"""Small programs that convert something, for torch's compilers and modes to run."""

import numpy as np
import pytest
import torch

import tensorconv_ext as tc

ARRAY = np.array([1.0, 2.0], np.float32)
PROGRAMS = {
    "tensor": lambda x: tc.as_tensor(x) * 2,
    "cast": lambda x: tc.as_tensor(x, torch.float64) * 2,
    "copy": lambda x: tc.asarray(x, copy=True) * x,
    "ndarray": lambda x: tc.as_tensor(ARRAY) * x,
    "from_numpy": lambda x: tc.from_numpy(ARRAY) * x,
    "ndarray copy": lambda x: tc.tensor(ARRAY, dtype=torch.int8) * x,
    "list": lambda x: tc.tensor([[1, 2.5]]) * x,
    "scalar": lambda x: tc.as_tensor(3) * x,
    "list of tensors": lambda x: tc.as_tensor([x, x * x]),
    "mixed": lambda x: tc.as_tensor([x, [x[1], 5], ARRAY]),
    "stack": lambda x: tc.stack([x, x * 3, ARRAY], 1),
    "legacy": lambda x: tc.legacy.Tensor([1, 2]) * x,
    "new_tensor": lambda x: tc.new_tensor(x, [1, 2]) * x,
    "index_tensor": lambda x: x[tc.index_tensor([1, 0])],
}
programs = pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
X, Y = torch.tensor([3.0, 4]), torch.tensor([5.0, 7])
