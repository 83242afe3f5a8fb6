"""What columns() does to the values of one column: nulls, times, decimals and other objects."""

from __future__ import annotations

import numbers
import reprlib
from collections.abc import Hashable, Mapping
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
import numpy.typing as npt
import torch

from .. import _C
from . import objects, times

Array = npt.NDArray[Any]
_INT64 = np.iinfo(np.int64)
# What a fill value has to fit. For the other floating dtypes that is float32.
_NUMPY_DTYPES = {
    getattr(torch, name): name for name in ("float16", "float64", "complex64", "complex128")
}


def _fits_uint64(data: Any) -> bool:
    try:
        _C.as_tensor(data, torch.uint64, "cpu")
    except (TypeError, ValueError, OverflowError):
        return False
    return True


def _has_only_whole_decimals(data: Any) -> bool:
    return isinstance(data, np.ndarray) and all(
        isinstance(item, Decimal) and item == item.to_integral_value() for item in data.flat
    )


class ColumnReader:
    """The options of one call. It reads NumPy's columns, and the compiled module Arrow's."""

    def __init__(self, table: object, null: Any, time_unit: str | None, device: Any) -> None:
        if time_unit is not None and time_unit not in list(times.UNITS):
            raise ValueError(
                f"time_unit is {time_unit!r}, but it must be one of {', '.join(times.UNITS)}"
            )
        self.table, self.null, self.device = table, null, device
        self.by_column = null is not None and isinstance(null, Mapping)
        self.unit = times.UNITS[time_unit] if time_unit else 0

    def what(self, name: Hashable) -> str:
        return f"column {name!r} of this {type(self.table).__name__}"

    def no_numbers(self, name: Hashable, found: str) -> TypeError:
        return TypeError(
            f"{self.what(name)} {found}; encode it as numbers, or leave it out of names="
        )

    def null_for(self, name: Hashable) -> Any:
        """None if the caller has given no value for the column's nulls."""
        return self.null.get(name) if self.by_column else self.null

    def fill(self, name: Hashable, dtype: np.dtype[Any], count: int) -> Array:
        """What the column's `count` nulls become, as an array of no axes."""
        given = self.null_for(name)
        found = f"{self.what(name)} has {count} null(s)"
        if given is None:
            raise ValueError(
                f"{found}, which a tensor cannot express; pass null=value, or "
                f"null={{{name!r}: value}}"
            )
        value = given.item() if getattr(given, "ndim", None) == 0 else given
        misfit = f"{found}, but its dtype {dtype} cannot hold {given!r}; pass null= another value"
        if not isinstance(value, numbers.Number):
            raise TypeError(misfit)
        number: Any = value
        if dtype.kind != "c" and number.imag != 0:
            raise TypeError(misfit)
        if dtype.kind in "biu":
            if number.real != number.real or abs(number) == np.inf or number != int(number.real):
                raise ValueError(f"{misfit}, or cast the column to floats")
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            if not low <= int(number.real) <= high:
                raise OverflowError(misfit)
            return np.array(int(number.real), dtype)
        try:
            with np.errstate(over="raise"):
                return np.array(
                    complex(number) if dtype.kind == "c" else float(number.real)
                ).astype(dtype)
        except (FloatingPointError, OverflowError):
            raise OverflowError(misfit) from None

    def convert(
        self, name: Hashable, values: Any, nulls: Array | None = None, nan_is_null: bool = False
    ) -> torch.Tensor:
        """`values` is any array with a NumPy dtype. `nulls` marks its rows or its elements.

        With `nan_is_null`, NaN is filled too, if the caller has given a value for the column.
        """
        fills_nan = nan_is_null and self.null_for(name) is not None
        kind = values.dtype.kind
        if kind in "SUT" or values.dtype.names is not None:
            raise self.no_numbers(name, "holds records" if kind == "V" else "holds text")
        if kind in "mMO" and not isinstance(values, np.ndarray):
            values = np.asarray(values)
        if isinstance(values, np.ma.MaskedArray):
            values, nulls = values.data, np.ma.getmaskarray(values)
        if kind == "O":
            values, nulls = self._from_objects(name, values, nulls, fills_nan)
            if isinstance(values, torch.Tensor):
                return self._finish_tensor(name, values, nulls, fills_nan)
        if values.dtype.kind in "mM":
            values, nulls = self._count_times(name, values, nulls)
        if nulls is not None:
            values = self._filled(name, values, nulls)
        if fills_nan and values.dtype.kind in "fc":
            if not hasattr(values, "__cuda_array_interface__"):
                values = np.asarray(values)
            values = self._filled(name, values, np.isnan(values))
        return self._as_tensor(name, values, self.device)

    def _finish_tensor(
        self, name: Hashable, values: torch.Tensor, nulls: Array | None, fills_nan: bool
    ) -> torch.Tensor:
        """Fills and moves a column with torch's operations, which keep its gradients."""

        def filled(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            if not (count := int(mask.count_nonzero())):
                return values
            dtype = np.dtype(_NUMPY_DTYPES.get(values.dtype, np.float32))
            mask = mask.reshape(mask.shape + (1,) * (values.ndim - mask.ndim))
            return values.masked_fill(mask, self.fill(name, dtype, count).item())

        if nulls is not None:
            values = filled(values, torch.from_numpy(np.array(nulls)))
        if fills_nan:
            values = filled(values, values.isnan())
        device = torch.get_default_device() if self.device is None else self.device
        return self._as_tensor(name, values, device)

    def _filled(self, name: Hashable, values: Any, nulls: Array) -> Any:
        if count := int(np.count_nonzero(nulls)):
            fill, values = self.fill(name, values.dtype, count), values.copy()
            values[nulls] = fill
        return values

    def _as_tensor(self, name: Hashable, data: Any, device: Any) -> torch.Tensor:
        try:
            return _C.as_tensor(data, None, device)
        except (TypeError, ValueError, OverflowError) as error:
            ragged = "; pad() takes such a column" if str(error).startswith("ragged") else ""
            wider = (
                "uint64" if isinstance(error, OverflowError) and _fits_uint64(data) else "floats"
            )
            why = str(error).replace("pass a wider dtype", f"cast the column to {wider}")
            if _has_only_whole_decimals(data):
                why = why.replace(
                    "keep the integers apart from the floats", "cast the column to int64 or uint64"
                )
            why = why.replace("pass dtype=torch.float64", "cast the column to floats")
            raise type(error)(f"{self.what(name)}: {why}{ragged}") from None

    def _from_objects(
        self, name: Hashable, column: Array, nulls: Array | None, with_nan: bool
    ) -> tuple[Array | torch.Tensor, Array | None]:
        items = column.ravel().tolist()
        kinds = set(map(type, items))
        if (absent := objects.find_nulls(items, kinds, with_nan)) is not None:
            absent = absent.reshape(column.shape)
            nulls = absent if nulls is None else nulls | absent
        if nulls is None or not nulls.any():
            whole = self._from_items(name, items, kinds)
            return whole.reshape((*column.shape, *whole.shape[1:])), None
        items = column[~nulls].tolist()
        try:
            present = self._from_items(name, items, set(map(type, items)))
        except (TypeError, ValueError, OverflowError) as error:
            why = str(error).replace("column to uint64", "column to UInt64")  # which has nulls
            raise type(error)(objects.renumber(why, np.flatnonzero(~nulls))) from None
        shape = (*column.shape, *present.shape[1:])
        if isinstance(present, torch.Tensor):
            return present.new_zeros(shape).index_put_(
                (torch.from_numpy(np.array(~nulls)),), present
            ), nulls
        values = np.zeros(shape, present.dtype)
        values[~nulls] = present
        return values, nulls

    def _from_items(
        self, name: Hashable, items: list[Any], kinds: set[type]
    ) -> Array | torch.Tensor:
        """Floats stay a tensor, since they may have gradients."""
        if any(issubclass(kind, str | bytes) for kind in kinds):
            raise self.no_numbers(name, "holds text")
        if not items:
            return np.empty(0)
        if any(issubclass(kind, times.MOMENTS + times.SPANS) for kind in kinds):
            return self._from_times(name, items, kinds)
        tensor = self._as_tensor(name, np.fromiter(items, object, len(items)), "cpu")
        is_inexact = tensor.is_floating_point() or tensor.is_complex()
        return tensor if is_inexact else _C.to_numpy(tensor, force=True)

    def _from_times(self, name: Hashable, items: list[Any], kinds: set[type]) -> Array:
        """In one array NumPy would give all the finest resolution, and overflow in silence."""
        if (alike := times.as_array(items, kinds)) is not None:
            return alike
        family = times.MOMENTS if any(issubclass(k, times.MOMENTS) for k in kinds) else times.SPANS
        for row, item in enumerate(items):
            if not isinstance(item, family):
                raise TypeError(
                    f"{self.what(name)} holds times, but data[{row}] is {reprlib.repr(item)}; "
                    "replace that with None, or leave the column out of names="
                )
        self._require_unit(name, "objects")
        try:
            return np.array([times.nanoseconds(item) // self.unit for item in items], np.int64)
        except OverflowError:
            raise self._too_many_units(name) from None
        except TypeError as error:
            raise self.no_numbers(name, str(error)) from None

    def _require_unit(self, name: Hashable, found: object) -> None:
        if not self.unit:
            raise TypeError(
                f"{self.what(name)} holds dates or times ({found}); pass time_unit=, such as 's', "
                "or leave it out of names="
            )

    def _too_many_units(self, name: Hashable) -> OverflowError:
        return OverflowError(
            f"{self.what(name)} holds a time that int64 cannot count in this unit; pass a coarser "
            "time_unit"
        )

    def _count_times(
        self, name: Hashable, values: Array, nulls: Array | None
    ) -> tuple[Array, Array]:
        """NumPy's own cast between units would overflow in silence."""
        self._require_unit(name, values.dtype)
        try:
            values, length = times.in_fixed_steps(values)
        except TypeError as error:
            raise self.no_numbers(name, str(error)) from None
        counts = values.view(np.dtype(np.int64).newbyteorder(values.dtype.byteorder))
        absent = np.isnat(values)
        nulls = absent if nulls is None else nulls | absent
        ratio = Fraction(length, self.unit)
        if ratio == 1 or counts.size == 0:
            return counts, nulls
        if ratio.numerator > 1 or ratio.denominator > _INT64.max:
            reach = (int(end(counts, initial=0, where=~nulls)) for end in (np.min, np.max))
            if ratio.denominator > _INT64.max or not all(
                _INT64.min <= end * ratio.numerator <= _INT64.max for end in reach
            ):
                raise self._too_many_units(name)
            counts = np.multiply(counts, ratio.numerator)
        if ratio.denominator > 1:
            counts = np.floor_divide(counts, ratio.denominator)
        return np.asarray(counts), nulls
