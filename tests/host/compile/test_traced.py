import array

import numpy as np
import pytest
import torch
from support.arrays import assert_same
from support.programs import ARRAY, X, Y, programs

import tensorconv_ext as tc


@programs
def test_compile_needs_no_graph_break(program):
    compiled = torch.compile(program, fullgraph=True, backend="aot_eager")
    for value in (X, Y.clone().requires_grad_()):
        assert_same(compiled(value), program(value))


def test_compile_takes_arrays_and_lists_as_arguments():
    def program(data):
        return tc.to_numpy(tc.as_tensor(data) + tc.is_tensor_like(data))

    compiled = torch.compile(program, fullgraph=True, backend="eager")
    for data in (ARRAY, ARRAY * 2, [1, 2], [1, 3], [0.5, 1], [0.25, 1], [X, Y]):
        np.testing.assert_array_equal(compiled(data), program(data), strict=True)


def test_compile_leaves_other_input_and_errors_to_the_real_function():
    compiled = torch.compile(lambda data, dtype: tc.as_tensor(data, dtype) + 1, backend="eager")
    assert compiled(array.array("i", [1, 2]), None).tolist() == [2, 3]
    assert compiled(ARRAY[::-1], None).tolist() == [3, 2]
    with pytest.raises(OverflowError):
        compiled([-1], torch.uint8)
    with pytest.raises(ValueError, match="ragged"):
        compiled([[], [1, 2]], None)
