"""Every public function that has a peer, on small input, and the sparse ones on large input too."""

from __future__ import annotations

import array
import types
from typing import Any

import jax
import numpy as np
import PIL.Image
import scipy.sparse
import torch
import tvm_ffi
from harness import Case

from . import Rows

CONSTRUCTED = ["1.5", "7", "np.float32(2)", "a", "t", "x", "[]", "packed", "j"]
CONSTRUCTORS = [
    "{}.as_tensor({})",
    "{}.as_tensor({}, dtype=torch.float64)",
    "{}.as_tensor({}, device='cpu')",
    "{}.asarray({}, copy=True)",
    "{}.tensor({})",
    "{}.tensor({}, dtype=torch.float32, requires_grad=True)",
]
OTHERS = {
    "tc.as_tensor(a)": ["torch.from_numpy(a)"],
    "tc.as_tensor(frozen)": ["torch.from_numpy(frozen)"],
    "tc.as_tensor(packed)": ["torch.frombuffer(packed, dtype=torch.float32)"],
    "tc.as_tensor(j)": ["torch.from_dlpack(j)"],
    "tc.as_tensor(image)": ["torch.from_numpy(np.array(image))"],
    "tc.as_tensor(described)": ["torch.from_numpy(np.asarray(described))"],
    "tc.as_tensor(wrapped)": ["torch.from_numpy(np.asarray(wrapped))"],
    "tc.as_tensor(masked)": ["torch.as_tensor(masked)"],
    "tc.as_tensor(storage, torch.float32)": ["torch.empty(0).set_(storage)"],
    "tc.tensor(t)": ["t.detach().clone()"],
    "tc.new_tensor(t, x)": ["t.new_tensor(x)"],
    "tc.index_tensor([0, 2])": ["torch.tensor([0, 2])"],
    "tc.index_tensor(narrow)": ["torch.from_numpy(narrow).long()"],
    "tc.from_numpy(a)": ["torch.from_numpy(a)"],
    "tc.frombuffer(b, dtype=torch.uint8)": ["torch.frombuffer(b, dtype=torch.uint8)"],
    "tc.from_dlpack(a)": ["torch.from_dlpack(a)"],
    "tc.from_dlpack(t)": ["torch.from_dlpack(t)"],
    "tc.from_dlpack(a.__dlpack__())": ["torch.from_dlpack(a.__dlpack__())"],
    "tc.from_array_interface(described)": ["torch.from_numpy(np.asarray(described))"],
    "tc.from_tvm(v)": ["torch.from_dlpack(v)"],
    "tc.image_to_tensor(image)": [
        "torch.from_numpy(np.array(image)).permute(2, 0, 1).contiguous().float().div(255)"
    ],
    "tc.collate([(t, 1), (t, 2)])": ["torch.utils.data.default_collate([(t, 1), (t, 2)])"],
    "tc.legacy.Tensor(x)": ["torch.Tensor(x)"],
    "tc.legacy.Tensor(0, 3)": ["torch.Tensor(0, 3)"],
    "tc.legacy.new(t, x)": ["t.new(x)"],
    "tc.shape_of(a)": ["torch.Size(a.shape)"],
    "tc.shape_of(x)": ["torch.Size(np.shape(x))"],
    "tc.to_numpy(t)": ["t.numpy()"],
    "tc.to_numpy(leaf, force=True)": ["leaf.numpy(force=True)", "leaf.detach().numpy()"],
    "np.from_dlpack(tc.export(t))": ["np.from_dlpack(t)"],
    "np.asarray(tc.export(t))": ["np.asarray(t)"],
    "tc.to_jax(t)": ["jax.dlpack.from_dlpack(t)", "jax.device_put(t.numpy())"],
    "tc.to_tvm(t)": ["tvm_ffi.from_dlpack(t)"],
}


class Wrapper:
    def __init__(self, values: Any) -> None:
        self.values = values

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.values


def small() -> Rows:
    a, t = np.ones((3, 4), np.float32), torch.ones(3, 4)
    names = {
        "a": a,
        "b": bytearray(48),
        "described": types.SimpleNamespace(__array_interface__=a.__array_interface__),
        "frozen": np.frombuffer(bytes(48), np.float32),
        "image": PIL.Image.new("RGB", (8, 8)),
        "j": jax.numpy.ones((3, 4), device=jax.devices("cpu")[0]),
        "jax": jax,
        "leaf": torch.ones(3, 4, requires_grad=True),
        "masked": np.ma.array(a),
        "narrow": np.arange(4, dtype=np.int32),
        "packed": array.array("f", [1, 2, 3]),
        "storage": t.untyped_storage(),
        "t": t,
        "tvm_ffi": tvm_ffi,
        "v": tvm_ffi.from_dlpack(t),
        "wrapped": Wrapper(a),
        "x": [1.0, 2.0, 3.0],
    }
    for call in CONSTRUCTORS:
        for data in CONSTRUCTED:
            ours = call.format("tc", data)
            yield Case(f"`{ours}`", ours, [call.format("torch", data)], 1), names
    for ours, peers in OTHERS.items():
        yield Case(f"`{ours}`", ours, peers, 1), names


def sparse() -> Rows:
    """Both sides check the indices."""
    check = "check_invariants=True"
    for side in (8, 2000):
        csr = scipy.sparse.random(side, side, 0.2 if side < 10 else 0.02, "csr", random_state=0)
        coo = csr.tocoo()
        names = {"csr": csr, "csc": csr.tocsc(), "coo": coo, "size": csr.shape}
        parts = np.stack([coo.row, coo.col]).astype(np.int64), csr.indptr, csr.indices, csr.data
        for kind, convert in {"ndarrays": np.asarray, "tensors": torch.from_numpy}.items():
            given = names | dict(
                zip(("ij", "crow", "col", "data"), map(convert, parts), strict=True)
            )
            for call in (
                "sparse_coo_tensor(ij, data, size",
                "sparse_csr_tensor(crow, col, data, size",
            ):
                work = f"`{call.partition('(')[0]}`, {csr.nnz} entries in {kind}"
                yield Case(work, f"tc.{call})", [f"torch.{call}, {check})"], 1), given
        for name in ("csr", "csc"):
            pieces = ", ".join(
                f"torch.from_numpy({name}.{p})" for p in ("indptr", "indices", "data")
            )
            peer = f"torch.sparse_{name}_tensor({pieces}, {name}.shape, {check})"
            yield (
                Case(f"SciPy {name}, {csr.nnz} entries", f"tc.as_tensor({name})", [peer], 1),
                names,
            )
        peer = (
            f"torch.sparse_coo_tensor(np.vstack((coo.row, coo.col)), coo.data, coo.shape, {check})"
        )
        yield Case(f"SciPy coo, {csr.nnz} entries", "tc.as_tensor(coo)", [peer], 1), names
