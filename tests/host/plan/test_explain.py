"""explain() and is_tensor_like() tell what a conversion would do."""

import array

import numpy as np
import pytest
import torch
from support.arrays import address, assert_same
from support.producers import HostBuffer

import tensorconv_ext as tc


def kind(value):
    return type(value).__name__


ARRAY = np.ones(2)
TENSOR_LIKE = [
    torch.ones(1),
    ARRAY,
    np.float32(1),
    b"ab",
    array.array("i"),
    HostBuffer(ARRAY),
    ARRAY.__array_interface__,
]
PYTHON_DATA = [1, 1.5, True, 1j, [1], (1,), range(2)]
UNSUPPORTED = ["text", None, {1}, {"a": 1}, object(), np.ndarray, len]


@pytest.mark.parametrize("data", TENSOR_LIKE + PYTHON_DATA + UNSUPPORTED, ids=kind)
def test_is_tensor_like_tells_what_strict_mode_takes(data):
    expected = any(data is other for other in TENSOR_LIKE)
    assert tc.is_tensor_like(data) == expected
    assert (tc.explain(data, strict=True).action != "refuse") == expected
    if expected:
        assert_same(tc.as_tensor(data, strict=True), tc.as_tensor(data))
    else:
        with pytest.raises(TypeError, match=type(data).__name__):
            tc.as_tensor(data, strict=True)


@pytest.mark.parametrize(
    "data", [*TENSOR_LIKE, *PYTHON_DATA, *UNSUPPORTED, [[1], []], [300]], ids=kind
)
@pytest.mark.parametrize("dtype", [None, torch.uint8])
@pytest.mark.parametrize("copy", [None, False, True])
def test_explain_tells_what_as_tensor_does(data, dtype, copy):
    plan = tc.explain(data, dtype, copy=copy)
    try:
        result = tc.as_tensor(data, dtype, copy=copy)
    except (TypeError, ValueError, OverflowError) as error:
        assert (plan.action, plan.reason) == ("refuse", str(error))
    else:
        # Two results that are alive together are at one address only if both share the source.
        shared = address(result) == address(tc.as_tensor(data, dtype, copy=copy))
        if result.numel() == 0:
            shared = not copy and result.dtype == tc.as_tensor(data).dtype
        assert plan.action == ("alias" if shared else "copy")
        assert copy is None or shared != copy


def test_explain_consumes_no_iterator():
    items = iter([1, 2])
    assert tc.explain(items) == tc.Plan("copy", "iterator", tc.explain([1]).reason)
    assert tc.explain([[0, 0], items]).action == "copy"
    for options in ({"strict": True}, {"copy": False}):
        with pytest.raises((TypeError, ValueError)):
            tc.as_tensor(items, **options)
    assert list(items) == [1, 2]
