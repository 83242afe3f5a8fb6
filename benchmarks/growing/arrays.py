"""Arrays, Python data, sparse matrices and exports, on the host."""

# ruff: noqa: F401

from __future__ import annotations

import tempfile
import types
from typing import Any

import numpy as np
import scipy.sparse
import torch

import tensorconv_ext as tc

from . import Row


def frozen(array: Any) -> Any:
    array.flags.writeable = False
    return array


def mapped(rows: int, columns: int) -> Any:
    with tempfile.TemporaryFile() as file:
        file.truncate(4 * rows * columns)
        return np.memmap(file, np.float32, "r", shape=(rows, columns))


def exported_again(t: torch.Tensor, rounds: int) -> torch.Tensor:
    for _ in range(rounds):
        t = tc.as_tensor(tc.export(t))
    return t


ARRAY = "a = np.ones((n, 64), np.float32); t = torch.from_numpy(a)"
LISTS = "x = np.ones((n, 64)).tolist(); t = torch.ones(1)"
ARRAYS = "x = list(np.ones((n, 64), np.float32))"
SPARSE = """m = scipy.sparse.diags([1.0, 2, 3], [0, 1, 2], (n, n)).tocsr(); coo = m.tocoo()
ij = np.stack([coo.row, coo.col]); parts = m.indptr, m.indices, m.data, m.shape"""
SHARING = {
    "as_tensor": "tc.as_tensor(a)",
    "as_tensor, read-only": "tc.as_tensor(frozen(a[:]))",
    "asarray": "tc.asarray(a)",
    "from_numpy": "tc.from_numpy(a)",
    "frombuffer": "tc.frombuffer(a, dtype=torch.float32)",
    "from_dlpack": "tc.from_dlpack(a)",
    "from_array_interface": "tc.from_array_interface(a.__array_interface__, owner=a)",
    "from_pointer": "tc.from_pointer(a.ctypes.data, a.shape, a.dtype, owner=a)",
    "explain": "tc.explain(a, torch.float64)",
    "is_tensor_like": "tc.is_tensor_like(a)",
    "shape_of": "tc.shape_of(a)",
    "to_numpy": "tc.to_numpy(t)",
    "export": "np.from_dlpack(tc.export(t))",
    "borrow": "with tc.borrow(a): pass",
    "lend": "with tc.lend(t): pass",
}
COPYING = {
    "as_tensor, reversed": "tc.as_tensor(a[::-1])",
    "as_tensor, cast": "tc.as_tensor(a, torch.float64)",
    "as_tensor, first write": "tc.as_tensor(frozen(a[:])).add_(1)",
    "tensor": "tc.tensor(a)",
    "index_tensor": "tc.index_tensor(a)",
    "from_pointer, no owner": "tc.from_pointer(a.ctypes.data, a.shape, a.dtype)",
    "to_jax": "tc.to_jax(t[:, ::2]).block_until_ready()",
    "to_tvm and from_tvm": "tc.from_tvm(tc.to_tvm(t[:, ::2]))",
    "lend, strided": "with tc.lend(t[:, ::2]) as e: np.asarray(e)[:] += 1",
    "check_producer": "tc.testing.check_producer(a.copy)",
}
OF_LISTS = {
    "as_tensor": "tc.as_tensor(x)",
    "new_tensor": "tc.new_tensor(t, x)",
    "shape_of": "tc.shape_of(x)",
    "legacy.Tensor": "tc.legacy.Tensor(x)",
    "legacy.new": "tc.legacy.new(t, x)",
}
OF_SPARSE = {
    "as_tensor, SciPy CSR": "tc.as_tensor(m)",
    "as_tensor, SciPy COO": "tc.as_tensor(coo)",
    "sparse_coo_tensor": "tc.sparse_coo_tensor(ij, coo.data)",
    "sparse_csr_tensor": "tc.sparse_csr_tensor(*parts)",
    "validate_sparse_coo_args": "tc.validate_sparse_coo_args(ij, coo.data, m.shape)",
    "validate_sparse_csr_args": "tc.validate_sparse_csr_args(*parts)",
}

ROWS = [
    *(Row(f"{name}, shared: rows", 10_000, ARRAY, work, 0) for name, work in SHARING.items()),
    *(Row(f"{name}, copied: rows", 10_000, ARRAY, work) for name, work in COPYING.items()),
    *(Row(f"{name}, lists: rows", 2000, LISTS, work) for name, work in OF_LISTS.items()),
    *(Row(f"{name}: rows", 20_000, SPARSE, work) for name, work in OF_SPARSE.items()),
    Row("as_tensor, lists: columns", 2000, "x = np.ones((64, n)).tolist()", "tc.as_tensor(x)"),
    Row("as_tensor, a generator: rows", 2000, ARRAYS, "tc.as_tensor(a for a in x)"),
    Row("stack, arrays: rows", 2000, ARRAYS, "tc.stack(x)"),
    Row("stack, arrays: columns", 2000, ARRAYS, "tc.stack(x, 1)"),
    Row(
        "stack, with gradients: rows",
        500,
        "x = [torch.ones(8, requires_grad=True) for _ in range(n)]",
        "tc.stack([*x, np.ones(8)]).sum().backward()",
    ),
    Row(
        "as_tensor, one column of a read-only array: columns",
        200,
        "a = frozen(np.ones((10_000, n), np.float32))",
        "tc.as_tensor(a[:, 0]).numpy()",
        0,
    ),
    Row(
        "as_tensor, first writes to a mapped file: chunks",
        200,
        "m = mapped(n, 1 << 18)",
        "kept = [tc.as_tensor(row)[:1].add_(1) for row in m[:, :1024]]",
    ),
    Row("export, of its own import: rounds", 2000, "t = torch.ones(8)", "exported_again(t, n)"),
]
