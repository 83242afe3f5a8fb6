"""explain() and as_tensor() apply the same rules, and word a refusal alike."""

import itertools

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import tensorconv_ext as tc

WIDE, IDS = [1, 300], [1, 2**60 + 1]
SOURCES = {
    "array": lambda: np.array(WIDE),
    "read-only": lambda: np.frombuffer(bytes(16), np.int64),
    "misaligned": lambda: np.frombuffer(bytearray(17), np.int64, offset=1),
    "reversed": lambda: np.array(WIDE)[::-1],
    "tensor": lambda: torch.tensor(WIDE),
    "tensor with gradients": lambda: torch.ones(2, requires_grad=True),
    "column": lambda: pa.array(WIDE),
    "chunks": lambda: pa.chunked_array([[1], [300]]),
    "frame": lambda: pd.DataFrame({"id": IDS, "x": [0.5, 1]}),
    "objects": lambda: np.array([2**60 + 1, 0.5], object),
    "list of columns": lambda: [pd.Series(WIDE), pa.array(WIDE)],
    "ids beside floats": lambda: [pa.array(IDS), np.ones(2)],
    "floats before ids": lambda: [np.ones(2), pa.array(IDS)],
}
OPTIONS = {
    "dtype": [None, torch.int64, torch.int8],
    "copy": [None, False, True],
    "protect_readonly": [True, False],
    "strict": [False, True],
    "stride": [None, (2,)],
}


@pytest.mark.parametrize("source", SOURCES)
def test_explain_refuses_what_the_conversion_refuses(source):
    for values in itertools.product(*OPTIONS.values()):
        options, data = dict(zip(OPTIONS, values, strict=True)), SOURCES[source]()
        plan = tc.explain(data, **options)
        try:
            result = tc.as_tensor(data, **options)
        except (TypeError, ValueError, OverflowError) as error:
            assert (plan.action, plan.reason) == ("refuse", str(error)), options
            continue
        assert plan.action != "refuse", options
        if isinstance(data, torch.Tensor):
            assert (plan.action == "alias") == (result.data_ptr() == data.data_ptr()), options
        elif isinstance(data, np.ndarray) and data.flags.writeable:
            assert (plan.action == "alias") == (result.data_ptr() == data.ctypes.data), options
