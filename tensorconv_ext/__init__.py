"""Turn anything array-like into a torch.Tensor and back, sharing memory wherever that is safe."""

from ._build import loader as _loader

_loader.load()

from . import _compiler_hook, legacy
from ._C import (
    as_tensor,
    asarray,
    explain,
    export,
    from_array_interface,
    from_cuda_array_interface,
    from_dlpack,
    from_numpy,
    frombuffer,
    index_tensor,
    is_tensor_like,
    new_tensor,
    stack,
    tensor,
    to_numpy,
)
from ._cuda_arrays import to_cupy, to_numba
from ._plan import Plan
from ._sparse import (
    sparse_coo_tensor,
    sparse_csr_tensor,
    validate_sparse_coo_args,
    validate_sparse_csr_args,
)
from ._streams import borrow, record_stream

__version__ = "0.1.0"

__all__ = [
    "Plan",
    "as_tensor",
    "asarray",
    "borrow",
    "explain",
    "export",
    "from_array_interface",
    "from_cuda_array_interface",
    "from_dlpack",
    "from_numpy",
    "frombuffer",
    "index_tensor",
    "is_tensor_like",
    "legacy",
    "new_tensor",
    "record_stream",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "stack",
    "tensor",
    "to_cupy",
    "to_numba",
    "to_numpy",
    "validate_sparse_coo_args",
    "validate_sparse_csr_args",
]

_compiler_hook.install()
