"""The TensorLike mixin."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch

from .. import _C
from . import writes
from .torch_function import reference

_ARITHMETIC = "add sub mul truediv floordiv mod pow and or xor lshift rshift".split()
_READING = [
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    *"matmul rmatmul neg pos abs invert eq ne lt le gt ge getitem iter reversed contains".split(),
    *"bool int float complex".split(),
]


class TensorLike:
    """Gives a class with a registered conversion the operators and the attributes of a tensor.

    Each use converts the object anew. Those that write need a conversion that declares `as_ref`.
    It is a mixin without state, and takes no arguments.

    Raises:
        TypeError: On a use without a registered conversion, or on a write without `as_ref`.

    Example:
        >>> class Rows(tc.TensorLike):
        ...     pass
        >>> handle = tc.register_tensor_conversion_function(Rows, lambda r: torch.tensor([1, 3]))
        >>> Rows() * 2, Rows().sum()
        (tensor([2, 6]), tensor(4))
        >>> handle.remove()
    """

    __slots__ = ()
    __array_priority__ = 1000  # NumPy's operators defer to ours

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _C.index_as_a_whole(cls)

    @property
    def shape(self) -> torch.Size:
        return _C.shape_of(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def dim(self) -> int:
        return len(self.shape)

    def size(self, dim: int | None = None) -> Any:
        return self.shape if dim is None else self.shape[dim]

    def numel(self) -> int:
        return self.shape.numel()

    def __len__(self) -> int:
        if not (shape := self.shape):
            raise TypeError("len() of an object without axes")
        return shape[0]

    def __getattr__(self, name: str) -> Any:
        # A protocol's attribute would lead back here from the conversion.
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(reference(self) if writes.by_method(name) else _value(self), name)

    if TYPE_CHECKING:

        def _operator(self, *others: Any) -> torch.Tensor: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = _operator
        __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __neg__ = __getitem__ = _operator


def _value(self: object) -> torch.Tensor:
    return _C.as_tensor(self, strict=True)


def _reading(name: str) -> Callable[..., Any]:
    def operator(self: object, *others: Any) -> Any:
        value = _value(self)
        return getattr(value, name)(*[value if other is self else other for other in others])

    return operator


def _writing(name: str) -> Callable[..., Any]:
    def operator(self: object, *others: Any) -> Any:
        result = getattr(reference(self), name)(*others)
        return self if isinstance(result, torch.Tensor) else result

    return operator


for _name in _READING:
    setattr(TensorLike, f"__{_name}__", _reading(f"__{_name}__"))
for _name in ["setitem", *(f"i{name}" for name in _ARITHMETIC)]:
    setattr(TensorLike, f"__{_name}__", _writing(f"__{_name}__"))
