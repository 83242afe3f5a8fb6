"""Turn anything array-like into a torch.Tensor and back, sharing memory wherever that is safe."""

from ._build import loader as _loader

_loader.load()

from . import _compiler_hook, legacy, tvm
from ._C import (
    as_tensor,
    asarray,
    explain,
    export,
    from_array_interface,
    from_cuda_array_interface,
    from_dlpack,
    from_numpy,
    from_tvm,
    frombuffer,
    index_tensor,
    is_tensor_like,
    new_tensor,
    shape_of,
    stack,
    tensor,
    to_numpy,
    to_tvm,
)
from ._collate import collate
from ._cuda_arrays import to_cupy, to_numba
from ._factories import conversions
from ._images import image_to_tensor
from ._jax import to_jax
from ._plan import Plan
from ._registry import (
    Registration,
    register_tensor_conversion_function,
    register_tensor_shape_conversion_function,
)
from ._sparse import (
    sparse_coo_tensor,
    sparse_csr_tensor,
    validate_sparse_coo_args,
    validate_sparse_csr_args,
)
from ._streams import borrow, record_stream
from ._tensor_like import TensorLike

__version__ = "0.1.0"

__all__ = [
    "Plan",
    "Registration",
    "TensorLike",
    "as_tensor",
    "asarray",
    "borrow",
    "collate",
    "conversions",
    "explain",
    "export",
    "from_array_interface",
    "from_cuda_array_interface",
    "from_dlpack",
    "from_numpy",
    "from_tvm",
    "frombuffer",
    "image_to_tensor",
    "index_tensor",
    "is_tensor_like",
    "legacy",
    "new_tensor",
    "record_stream",
    "register_tensor_conversion_function",
    "register_tensor_shape_conversion_function",
    "shape_of",
    "sparse_coo_tensor",
    "sparse_csr_tensor",
    "stack",
    "tensor",
    "to_cupy",
    "to_jax",
    "to_numba",
    "to_numpy",
    "to_tvm",
    "tvm",
    "validate_sparse_coo_args",
    "validate_sparse_csr_args",
]

_compiler_hook.install()
