"""The TensorLike mixin."""

# No annotation here is a string, since typing.get_type_hints() would look its names up in the
# class's `__module__`, which is the package.
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch

from .. import _C
from . import attributes, tables, writes
from .references import keep_views_writable, lasting, own_or_converted, reference

_READING = [
    *(side + name for side in ("", "r") for name in writes.ARITHMETIC),
    *"matmul rmatmul neg pos abs invert eq ne lt le gt ge reversed contains".split(),
    *"bool int float complex".split(),
]
# These reach a tensor's memory or gradient without returning a view, so they need the own tensor.
_OF_OWN_TENSOR = frozenset(
    """numpy data_ptr storage untyped_storage storage_offset stride is_contiguous grad is_leaf
    requires_grad retains_grad record_stream""".split()
)
# These change a tensor object and not its memory, so the conversion has to give a lasting one.
_OF_THE_OBJECT = frozenset(
    """as_strided_ detach_ rename_ requires_grad_ resize_ resize_as_ retain_grad set_ squeeze_
    swapaxes_ swapdims_ t_ transpose_ unsqueeze_ register_hook
    register_post_accumulate_grad_hook""".split()
)


class TensorLike:
    """Gives a class with a registered conversion the operators and the attributes of a tensor.

    Each use converts the object anew. Those that write need a conversion that declares `as_ref`,
    and so does an assignment to `grad`, `requires_grad` or `data`, unless the class has a field of
    that name. It is a mixin without state, and takes no arguments.

    Raises:
        TypeError: On a use without a registered conversion, or on a write without `as_ref`.
        AttributeError: On an assignment to what a tensor cannot set either, such as `dtype`.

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
    _fields_of_its_own: ClassVar[frozenset[str]] = frozenset()  # named as a tensor's properties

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
        # As methods, the protocols would hide a later base class's, and exist without a conversion.
        if name in _PROTOCOLS and tables.is_registered(self):
            return functools.partial(_PROTOCOLS[name], self)
        # A conversion asks for the other protocols' attributes, so converting here would recurse.
        if name.startswith("_") or not hasattr(torch.Tensor, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        if name in _OF_THE_OBJECT:
            convert = reference if writes.by_method(name) else own_or_converted
            return getattr(lasting(self, convert, f"{name}()"), name)
        if writes.by_method(name):
            return getattr(reference(self), name)
        if name in _OF_OWN_TENSOR:
            return getattr(own_or_converted(self), name)
        value = _value(self)
        if name in attributes.PROPERTIES or not callable(getattr(torch.Tensor, name)):
            return keep_views_writable(name, lambda ts: getattr(ts[0], name), [self], [value])

        def method(*args: Any, **kwargs: Any) -> Any:
            return keep_views_writable(
                name, lambda ts: getattr(ts[0], name)(*args, **kwargs), [self], [value]
            )

        return method

    def __setattr__(self, name: str, new: Any) -> None:
        cls = type(self)
        if name in attributes.PROPERTIES and name not in cls._fields_of_its_own:
            declared = hasattr(cls, name) or name in getattr(self, "__dict__", ())
            if not (
                declared
                or attributes.is_being_defined(self, name)
                or attributes.lacks_a_field(self)
            ):
                return attributes.set_on_tensor(self, name, new)
            if not declared:
                cls._fields_of_its_own |= {name}
        super().__setattr__(name, new)

    def __delattr__(self, name: str) -> None:
        cls = type(self)
        is_own = name in cls._fields_of_its_own or name in getattr(self, "__dict__", ())
        if name == "grad" and not is_own and not hasattr(cls, name):
            return attributes.set_on_tensor(self, name, None)
        super().__delattr__(name)

    def __getitem__(self, index: Any) -> torch.Tensor:
        def select(tensors: list[torch.Tensor]) -> torch.Tensor:
            return tensors[0][tensors[0] if index is self else index]

        selected: torch.Tensor = keep_views_writable("__getitem__", select, [self], [_value(self)])
        return selected

    def __iter__(self) -> Iterator[torch.Tensor]:
        rows: Iterator[torch.Tensor] = iter(own_or_converted(self))
        return rows

    if TYPE_CHECKING:

        def _operator(self, *others: Any) -> torch.Tensor: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __pow__ = _operator
        __truediv__ = __rtruediv__ = __matmul__ = __rmatmul__ = __neg__ = _operator


def _value(self: object) -> torch.Tensor:
    return _C.as_tensor(self, strict=True)


def _array(self: object, dtype: Any = None, copy: bool | None = None) -> Any:
    array = own_or_converted(self).numpy()
    return np.asarray(array, dtype) if copy is None else np.array(array, dtype, copy=copy)


def _dlpack(self: object, **options: Any) -> Any:
    """A tensor's own __dlpack__ drops the negative bit, and torch.tensor() asks for this one."""
    return _C.export(own_or_converted(self)).__dlpack__(**options)


_PROTOCOLS: dict[str, Callable[..., Any]] = {
    "__array__": _array,
    "__dlpack__": _dlpack,
    "__dlpack_device__": lambda self: _value(self).__dlpack_device__(),
}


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
for _name in writes.IN_PLACE_OPERATORS:
    setattr(TensorLike, _name, _writing(_name))
