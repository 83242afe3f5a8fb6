"""torch's CUDA operators give the values of its CPU operators."""

import copy

import pytest
import torch
import torch.nn.functional as F  # noqa: N812
from torch import nn
from torch.testing import assert_close
from torchvision import ops


def sample(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)), dtype=dtype)


def positions(x, *values):
    return torch.tensor(values, device=x.device)


def definite(x):
    return x @ x.mT + torch.eye(len(x), device=x.device)


DIFFERENTIABLE = {
    "arithmetic": lambda x: (x * 2 + x.T / 3 - 1).tanh(),
    "reductions": lambda x: x.sum(0) + x.amax(1) + x.std(0) + x.norm(),
    "softmax": lambda x: x.softmax(0) + x.log_softmax(1),
    "log_sigmoid": F.logsigmoid,
    "cat": lambda x: torch.cat([x, x.T, x[:1]]),
    "index": lambda x: x[positions(x, 3, 0, 3)],
    "mask": lambda x: x[x > 0],
    "index_put": lambda x: x.index_put((positions(x, 1, 1),), x[:2], accumulate=True),
    "sort": lambda x: x.sort(0).values.cumsum(1),
    "mm": lambda x: x @ x.T,
    "linear": lambda x: F.linear(x, x * 2, x[0]),
    "bmm": lambda x: x.view(4, 3, 3) @ x.view(4, 3, 3),
    "mv_and_dot": lambda x: (x @ x[0]) @ x[1],
    "complex": lambda x: (torch.complex(x, x.T).conj() @ torch.complex(x, -x)).imag,
    "solve": lambda x: torch.linalg.solve(definite(x), x),
    "cholesky": lambda x: torch.linalg.cholesky(definite(x)),
    "singular_values": torch.linalg.svdvals,
    "fft": lambda x: torch.fft.irfft(torch.fft.rfft(x) * 2),
    "attention": lambda x: F.scaled_dot_product_attention(*[x[None, None]] * 3, is_causal=True),
    "embedding_bag": lambda x: F.embedding_bag(positions(x, 1, 2, 4, 2), x, positions(x, 0, 0, 3)),
    "cross_entropy": lambda x: F.cross_entropy(x, positions(x, 0, 1, 2, 5, 4, 3)),
}


def value_and_gradient(function, x):
    x = x.clone().requires_grad_()
    value = function(x)
    return value, *torch.autograd.grad(value.square().sum(), x)


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_forward_and_backward_match_the_cpu(name):
    x = sample(6, 6)
    got = value_and_gradient(DIFFERENTIABLE[name], x.cuda())
    assert all(tensor.is_cuda for tensor in got)
    expected = value_and_gradient(DIFFERENTIABLE[name], x)
    assert_close(got, expected, check_device=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.new_zeros(5),
        lambda x: torch.arange(7, device=x.device),
        lambda x: torch.tril_indices(3, 4, device=x.device),
        lambda x: x.to(torch.int8) * 3,
        lambda x: x.half() * 0.5,
        lambda x: torch.complex(x, x).conj().T.clone(),
        lambda x: torch.complex(x, x).conj().imag.double(),
        lambda x: torch.mode(x, out=(x.new_empty(0), x.new_empty(0, dtype=torch.int64))).values,
        lambda x: x.ldexp(x.int()),
        lambda x: torch.histc(x, 4, out=x.new_empty(0)),
        lambda x: x.nonzero(),
        lambda x: x.round().unique(return_counts=True),
        lambda x: x.clone().index_put_((x > 0,), x[x > 0] * 2),
        lambda x: x[torch.tensor([2, 0])],
        lambda x: x.flatten().topk(3),
        lambda x: torch.add(x, 1, out=x.new_empty(0)),
        lambda x: torch.nonzero(x > 0, out=x.new_empty(0, dtype=torch.int64)),
        lambda x: torch.linalg.qr(x, out=(x.new_empty(0), x.new_empty(0))),
        lambda x: torch.mm(x, x, out=x.new_empty(6, 12)[:, ::2]),
        lambda x: torch._foreach_add([x, x[0]], 2),
        lambda x: torch.equal(x, x + 0),
        lambda x: x.sum().item(),
    ],
)
def test_other_results_match_the_cpu(function):
    x = sample(6, 6)
    assert_close(function(x.cuda()), function(x), check_device=False)


def test_an_output_with_gaps_is_filled_though_the_cpu_s_kernel_would_ignore_them():
    x, out = sample(6, 6), torch.zeros(6, 6, 2, device="cuda")
    torch.ops.aten.gelu.out(x.cuda(), out=out[..., 0])
    assert_close(out.cpu(), torch.stack([F.gelu(x), x * 0], 2))


def test_an_output_that_grows_keeps_the_rest_of_its_storage():
    whole = torch.arange(4.0, device="cuda")
    out = torch.neg(torch.ones(4000, device="cuda"), out=whole[4:])
    assert whole.tolist() == [0, 1, 2, 3]
    assert out.sum().item() == -4000


LAYERS = {
    "conv": (lambda: nn.Conv2d(4, 6, 3, padding=1), (2, 4, 5, 5)),
    "depthwise": (lambda: nn.Conv2d(4, 4, 3, groups=4), (2, 4, 5, 5)),
    "transposed": (lambda: nn.ConvTranspose1d(4, 2, 3, stride=2), (2, 4, 5)),
    "batch_norm": (lambda: nn.BatchNorm2d(4), (2, 4, 5, 5)),
    "frozen_batch_norm": (lambda: nn.BatchNorm2d(4).eval(), (2, 4, 5, 5)),
    "layer_norm": (lambda: nn.LayerNorm(8), (3, 8)),
    "rms_norm": (lambda: nn.RMSNorm(8), (2, 3, 8)),
    "lstm": (lambda: nn.LSTM(4, 3, num_layers=2, bidirectional=True), (5, 2, 4)),
    "gru": (lambda: nn.GRU(4, 3), (5, 2, 4)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), (5, 2, 8)),
}


def run_layer(layer, x):
    x = x.clone().requires_grad_()
    output = layer(x)
    output = output[0] if isinstance(output, tuple) else output
    output.backward(sample(*output.shape).to(output))
    return output, x.grad, [p.grad for p in layer.parameters()], list(layer.buffers())


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.float16, 3e-2)])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_matches_the_cpu(name, dtype, tolerance):
    torch.manual_seed(0)
    make, shape = LAYERS[name]
    layer, x = make().to(dtype), sample(*shape).to(dtype)
    got = run_layer(copy.deepcopy(layer).cuda(), x.cuda())
    assert got[0].dtype == dtype
    expected = run_layer(layer.float(), x.float())
    assert_close(
        got, expected, check_device=False, check_dtype=False, rtol=tolerance, atol=tolerance
    )


@pytest.mark.parametrize("name", ["conv", "batch_norm", "frozen_batch_norm"])
def test_an_image_layer_works_with_cudnn_switched_on(name, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "enabled", True)
    make, shape = LAYERS[name]
    layer, x = make(), sample(*shape).contiguous(memory_format=torch.channels_last)
    got = run_layer(copy.deepcopy(layer).cuda(), x.cuda())
    assert got[0].is_contiguous(memory_format=torch.channels_last)
    assert_close(got, run_layer(layer, x), check_device=False, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kernels", [{"foreach": False}, {"foreach": True}, {"fused": True}])
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, torch.optim.AdamW])
def test_training_follows_the_cpu(optimizer, kernels):
    def train(model, x):
        steps = optimizer(model.parameters(), lr=0.01, **kernels)
        for _ in range(3):
            steps.zero_grad()
            model(x).square().mean().backward()
            steps.step()
        return list(model.parameters())

    model, x = nn.Sequential(nn.Linear(6, 4), nn.GELU(), nn.Linear(4, 1)), sample(5, 6)
    got = train(copy.deepcopy(model).cuda(), x.cuda())
    assert_close(got, train(model, x), check_device=False)


def test_autocast_gives_the_types_of_cuda():
    x = sample(6, 6).cuda().requires_grad_()
    with torch.autocast("cuda"):
        product = x @ x
        shares = product.softmax(1)
    shares[0, 0].backward()
    assert (product.dtype, shares.dtype) == (torch.float16, torch.float32)
    expected = value_and_gradient(lambda x: (x @ x).softmax(1)[0, 0].sqrt(), sample(6, 6))[1]
    assert_close(x.grad.cpu(), expected, rtol=0.02, atol=0.002)


@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
def test_an_encoder_that_packs_its_padded_batch_matches_the_cpu():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 1).eval().requires_grad_(False)
    x, padding = sample(2, 4, 8), torch.arange(4) >= torch.tensor([[4], [2]])
    expected = encoder(x, src_key_padding_mask=padding)
    assert_close(encoder.cuda()(x.cuda(), src_key_padding_mask=padding.cuda()).cpu(), expected)


def test_the_modes_of_the_thread_that_waits_do_not_change_the_values():
    x = sample(6, 6)
    product = x.cuda() @ x.cuda()
    with torch.autocast("cpu"), torch.inference_mode():
        torch.cuda.synchronize()
    assert_close(product.cpu(), x @ x)


@pytest.mark.parametrize("source", ["cpu", "cuda:0", "cuda:1"])
@pytest.mark.parametrize("target", ["cpu", "cuda:0", "cuda:1"])
def test_a_copy_converts_strides_and_types(source, target):
    x = sample(4, 6, dtype=torch.complex64)
    out = torch.zeros(6, 8, dtype=torch.complex128, device=target)
    out[:, ::2] = x.to(source).T
    assert_close(out[:, ::2].cpu(), x.T.to(torch.complex128))
    assert not out[:, 1::2].any()


SPARSE = {
    "to_dense": lambda s, x: s.to_dense(),
    "product": lambda s, x: s @ x,
    "vector_product": lambda s, x: s @ x[0],
    "sparse_product": lambda s, x: (s @ s).to_dense(),
    "sum": lambda s, x: (s + s).to_dense(),
    "dense_sum": lambda s, x: x + s,
    "in_place": lambda s, x: s.clone().mul_(s).to_dense(),
    "conversions": lambda s, x: s.to_sparse_csc().to_sparse_coo().coalesce().values(),
}


@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
@pytest.mark.parametrize("name", SPARSE)
def test_sparse_results_match_the_cpu(name, layout):
    def run(x):
        with torch.sparse.check_sparse_tensor_invariants():
            return SPARSE[name](x.relu().to_sparse(layout=layout), x)

    assert_close(run(sample(6, 6).cuda()).cpu(), run(sample(6, 6)))


def test_the_invariants_of_a_sparse_tensor_are_checked_against_its_values():
    def make(*columns):
        indices = torch.tensor([[0, 0], columns], device="cuda")
        values = torch.ones(2, device="cuda")
        return torch.sparse_coo_tensor(
            indices, values, (1, 3), is_coalesced=True, check_invariants=True
        )

    assert make(0, 2).to_dense().tolist() == [[1, 0, 1]]
    with pytest.raises(RuntimeError, match="coalesced"):
        make(2, 0)


def test_torchvision_s_operators_match_the_cpu():
    boxes = torch.tensor([[0.0, 0, 4, 4], [0, 0, 4, 5], [3, 3, 5, 5]])
    image = sample(1, 2, 6, 6)

    def run(boxes, image):
        return ops.nms(boxes, boxes[:, 3], 0.5), ops.roi_align(image, [boxes], 2)

    assert_close(run(boxes.cuda(), image.cuda()), run(boxes, image), check_device=False)


@pytest.mark.parametrize("shape", [(3, 3, 4, 5), (2, 4, 4)])
def test_a_solver_fills_outputs_whose_axes_are_permuted(shape):
    expected = torch.linalg.lu(sample(*shape))
    outs = [torch.zeros(x.shape[::-1], device="cuda") for x in expected]
    outs = [out.permute(*reversed(range(out.dim()))) for out in outs]
    torch.linalg.lu(sample(*shape).cuda(), out=outs)
    assert_close(outs, list(expected), check_device=False)


def test_types_that_only_cudas_kernels_take():
    flags = torch.tensor([[True, False], [False, True]], device="cuda")
    assert flags.abs().tolist() == flags.tolist() and flags.trace().item() == 2
    numbers = torch.tensor([[1j, float("nan")], [2, 3]], device="cuda")
    assert numbers.nansum(1).tolist() == [1j, 5] and numbers.nansum().item() == 5 + 1j
    counts = torch.arange(10, device="cuda").histc(5)
    assert counts.dtype == torch.int64 and counts.tolist() == [2] * 5


def test_a_scaled_product_of_float8():
    x, scale = sample(16, 16).to(torch.float8_e4m3fn), torch.full((), 2.0, device="cuda")
    product = torch._scaled_mm(x.cuda(), x.cuda().T, scale, scale, out_dtype=torch.float32)
    assert_close(product.cpu(), 4 * x.float() @ x.float().T)


def divide_whole(x, y):
    return x.div(y, rounding_mode="trunc")


@pytest.mark.parametrize(
    "divide", [torch.floor_divide, torch.remainder, torch.Tensor.fmod_, torch.div, divide_whole]
)
def test_an_integer_division_by_zero_spoils_only_its_own_element(divide):
    x, divisors = torch.tensor([7, 8, -9]), torch.tensor([2, 0, 4])
    assert_close(divide(x.cuda(), divisors.cuda()).cpu()[::2], divide(x[::2], divisors[::2]))
