from collections.abc import Sequence
from typing import Any, TypeAlias, final

import numpy.typing as npt
import torch

from ._plan import Plan

_DType: TypeAlias = torch.dtype | type[bool | int | float | complex]
_Device: TypeAlias = torch.device | str | int

why_no_cuda: str | None
copy_on_write: bool

@final
class Export:
    @property
    def __array_interface__(self) -> dict[str, Any]: ...
    @property
    def __cuda_array_interface__(self) -> dict[str, Any]: ...
    def __array__(self, dtype: Any = None, copy: bool | None = None) -> npt.NDArray[Any]: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any: ...

def as_tensor(
    data: object,
    dtype: _DType | None = None,
    device: _Device | None = None,
    *,
    copy: bool | None = None,
    strict: bool = False,
    sync: bool = True,
    protect_readonly: bool = True,
    stride: Sequence[int] | None = None,
) -> torch.Tensor: ...
def explain(
    data: object,
    dtype: _DType | None = None,
    device: _Device | None = None,
    *,
    copy: bool | None = None,
    strict: bool = False,
    sync: bool = True,
    protect_readonly: bool = True,
    stride: Sequence[int] | None = None,
) -> Plan: ...
def asarray(
    obj: object,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> torch.Tensor: ...
def tensor(
    data: object,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    names: Sequence[str | None] | None = None,
) -> torch.Tensor: ...
def new_tensor(
    like: torch.Tensor,
    data: object,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> torch.Tensor: ...
def index_tensor(data: object, device: _Device | None = None) -> torch.Tensor: ...
def stack(
    items: object,
    dim: int = 0,
    *,
    dtype: _DType | None = None,
    device: _Device | None = None,
    pin_memory: bool = False,
) -> torch.Tensor: ...
def is_tensor_like(x: object) -> bool: ...
def shape_of(x: object) -> torch.Size: ...
def from_numpy(a: npt.NDArray[Any]) -> torch.Tensor: ...
def frombuffer(
    buffer: object, *, dtype: _DType, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> torch.Tensor: ...
def from_dlpack(
    x: object, *, device: _Device | None = None, copy: bool | None = None
) -> torch.Tensor: ...
def from_array_interface(x: object, *, owner: object = None) -> torch.Tensor: ...
def from_cuda_array_interface(
    x: object, *, owner: object = None, sync: bool = True
) -> torch.Tensor: ...
def to_numpy(t: object, *, force: bool = False) -> npt.NDArray[Any]: ...
def export(t: object) -> Export: ...
def to_tvm(x: object, *, device: object = None, copy: bool | None = None) -> Any: ...
def from_tvm(x: object) -> Any: ...
def host_image_planes(
    image: object, dtype: _DType | None = None, device: _Device | None = None
) -> tuple[torch.Tensor, bool]: ...
def stack_batch(
    items: object, dtype: _DType | None = None, shared: bool = False
) -> torch.Tensor: ...
def forget_types(in_use: bool, abstract: bool) -> None: ...
def share_writable(x: object) -> tuple[torch.Tensor, int, object]: ...
def order(t: torch.Tensor, first: int, then: int) -> None: ...
def record_stream(t: torch.Tensor, stream: int, keeper: object = None) -> None: ...
def export_to_stream(t: torch.Tensor, stream: int, keeper: object = None) -> Export: ...
def set_vector_loops(enabled: bool) -> bool: ...
