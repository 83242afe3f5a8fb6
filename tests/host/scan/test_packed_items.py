"""Tensors of float4_e2m1fn_x2 are stacked as torch.stack does it."""

import pytest
import torch

import tensorconv_ext as tc

FLOAT4 = torch.float4_e2m1fn_x2
BYTES = torch.arange(12, dtype=torch.uint8).view(2, 2, 3)
ITEMS = list(BYTES.view(FLOAT4))


@pytest.mark.parametrize(
    ("join", "expected"),
    [
        (tc.stack, BYTES),
        (lambda items: tc.stack(items, dim=1), BYTES.transpose(0, 1)),
        (tc.as_tensor, BYTES),
        (lambda items: tc.as_tensor([items, items]), torch.stack([BYTES, BYTES])),
        (tc.collate, BYTES),
        (lambda items: tc.collate([{"x": x} for x in items], pad=0)["x"], BYTES),
    ],
)
def test_they_are_stacked(join, expected):
    result = join(ITEMS)
    assert result.dtype == FLOAT4 and torch.equal(result.view(torch.uint8), expected)


@pytest.mark.parametrize(
    "join",
    [
        tc.pad,
        lambda items: tc.stack(item for item in items),
        lambda items: tc.collate([items[0], items[1][:1]], pad=0),
        lambda items: tc.stack([x.view(torch.bits8) for x in items]),
    ],
)
def test_a_refusal_names_no_cast(join):
    with pytest.raises(TypeError, match="cannot be read one by one; view") as caught:
        join(ITEMS)
    assert "cast" not in str(caught.value)


@pytest.mark.parametrize("other", [[1, 2, 3], [0.5] * 3, range(3), torch.ones(3)])
@pytest.mark.parametrize("step", [1, -1])
def test_they_mix_with_nothing(other, step):
    with pytest.raises(TypeError, match="float4_e2m1fn_x2"):
        tc.as_tensor([ITEMS[0][0], other][::step])
