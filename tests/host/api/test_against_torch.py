"""What torch converts rightly, we convert to the same result. docs/differences.md has the rest.

Where torch refuses or is wrong, the reference is what the producer was made from.
"""

import array
import collections
import contextlib
import ctypes
import decimal
import enum
import fractions
import io
import itertools

import astropy.units
import av
import dask.array
import h5py
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pint
import polars as pl
import pyarrow as pa
import pytest
import torch
import warp
import xarray
import zarr
from support import interop
from support.arrays import NUMPY_DTYPES, assert_same, assert_values, misaligned, read_only, sample
from support.producers import offering

import tensorconv_ext as tc

pytestmark = pytest.mark.filterwarnings("ignore")
ROW, GRID = sample("float32", (3,)), sample("float32", (2, 3))


class Indexed:
    """The old sequence protocol."""

    def __len__(self):
        return 3

    def __getitem__(self, index):
        return [1, 2, 3][index]


class FailingArray(Indexed):
    def __array__(self, *args, **kwargs):
        raise TypeError("use the items")


class Number:
    def __float__(self):
        return 1.5


def dataset():
    return h5py.File(io.BytesIO(), "w").create_dataset("d", data=GRID)


def interop_cells():
    """The name of each, its library's array, and the values that this was made from."""
    dtypes = ("bool", "uint8", "int32", "float32")
    for producer, dtype, layout in itertools.product(interop.PRODUCERS, dtypes, interop.LAYOUTS):
        with contextlib.suppress(interop.NotOfferedError):
            made = interop.PRODUCERS[producer](interop.LAYOUTS[layout](sample(dtype, (4, 16))))[0]
            yield f"{producer} {dtype} {layout}", made, sample(dtype, (4, 16))


CELLS = list(interop_cells())
PRODUCERS = {
    **{name: lambda made=made: made for name, made, _ in CELLS},
    **{f"{name} scalar": lambda name=name: sample(name, ())[()] for name in NUMPY_DTYPES},
    **{f"{name} scalars": lambda name=name: list(sample(name, (3,))) for name in NUMPY_DTYPES},
    **{
        name: lambda name=name: offering(name, GRID)
        for name in ("__array_interface__", "__array_struct__", "__array__", "__dlpack__")
    },
    "misaligned": lambda: misaligned(GRID),
    "read-only": lambda: read_only(GRID),
    "matrix": lambda: np.matrix(GRID),
    "unmasked": lambda: np.ma.array(GRID),
    "rows": lambda: [ROW, ROW],
    "rows and lists": lambda: [ROW, [1, 2, 3.5]],
    "0-d arrays": lambda: [np.array(1), np.array(2.5)],
    "0-d tensors": lambda: [torch.tensor(1), torch.tensor(2.5), 3],
    "lone elements": lambda: [torch.ones(1), 2.0],
    "lone element last": lambda: [[2, torch.ones(1, 1)]],
    "parameter": lambda: torch.nn.Parameter(torch.ones(2), requires_grad=False),
    "conjugate": lambda: torch.tensor([1j]).conj(),
    "size": lambda: torch.Size([2, 3]),
    "range": lambda: range(9, 0, -2),
    "deque": lambda: collections.deque([1, 2.5]),
    "user list": lambda: collections.UserList(range(40)),
    "indexed": Indexed,
    "failing __array__": FailingArray,
    "enum": lambda: [enum.IntEnum("Level", "LOW").LOW],
    "decimal": lambda: [decimal.Decimal("1.5"), fractions.Fraction(1, 4), Number()],
    "bytearray": lambda: bytearray(b"\1\2"),
    "array": lambda: array.array("d", [1.5, 2]),
    "ctypes": lambda: (ctypes.c_int16 * 2 * 2)((1, 2), (3, 4)),
    "ctypes long double": lambda: (ctypes.c_longdouble * 2)(1.5, 2),
    "storage": lambda: torch.arange(3.0).storage(),
    "series": lambda: pd.Series(ROW),
    "object series": lambda: pd.Series([1, 2.5], dtype=object),
    "series of rows": lambda: pd.Series([ROW, ROW]),
    "series of lists": lambda: pd.Series([[1, 2], [3, 4]]),
    "nullable series": lambda: pd.Series([1, 2], dtype="Int32"),
    "categorical": lambda: pd.Categorical([1, 2, 1]),
    "index": lambda: pd.RangeIndex(3),
    "polars series": lambda: pl.Series([1.5, 2]),
    "polars lists": lambda: pl.Series([[1, 2], [3, 4]]),
    "polars decimals": lambda: pl.Series([decimal.Decimal("1.5")]),
    "polars int128": lambda: pl.Series([1, 2], dtype=pl.Int128),
    "polars objects": lambda: pl.Series([1, 2], dtype=pl.Object),
    "arrow": lambda: pa.array([1, 2]),
    "arrow scalars": lambda: list(pa.array([1, 2])),
    "arrow chunks": lambda: pa.chunked_array([[1], [2]]),
    "jax scalars": lambda: list(jnp.arange(3.0)),
    "xarray": lambda: xarray.DataArray(ROW),
    "h5py": dataset,
    "zarr": lambda: zarr.array(GRID),
    "dask": lambda: dask.array.from_array(GRID, 1),
    "warp": lambda: warp.array(GRID, device="cpu"),
    "pyav": lambda: av.VideoFrame.from_ndarray(np.ones((2, 30), np.uint8), "gray").planes[0],
    "astropy": lambda: GRID * astropy.units.m,
    "pint": lambda: pint.Quantity(ROW, ""),
}
# For the calls that torch refuses. A producer that is missing here then fails its test.
WITHOUT_TORCH = {
    **{name: values for name, _, values in CELLS},
    **dict.fromkeys(("__array_interface__", "__array_struct__", "__array__"), GRID),
    "uint64 scalar": sample("uint64", ()),
    "uint64 scalars": sample("uint64", (3,)),
    "0-d arrays": np.array([1, 2.5], "f8"),
    "decimal": np.array([1.5, 0.25, 1.5], "f4"),
    "bytearray": np.array([1, 2], "u1"),
    "array": np.array([1.5, 2], "f8"),
    "ctypes": np.array([[1, 2], [3, 4]], "i2"),
    "ctypes long double": np.array([1.5, 2], "f4"),
    "storage": np.arange(3, dtype="f4"),
    "polars decimals": (TypeError, "holds decimals.*pass a dtype"),
    "arrow scalars": np.array([1, 2], "i8"),
    "arrow chunks": np.array([1, 2], "i8"),
    "jax scalars": np.arange(3, dtype="f4"),
    "xarray": ROW,
    "zarr": GRID,
    "dask": GRID,
    "pyav": np.ones((2, 30), "u1"),
}


def through_torch(name, data, dtype):
    """None where torch refuses, or where the docs say that it is wrong."""
    if name == "asarray" and not isinstance(data, np.ndarray | np.generic | torch.Tensor):
        with contextlib.suppress(TypeError, ValueError, BufferError):
            memoryview(data)
            return None  # it reinterprets the bytes
    if hasattr(data, "__dlpack__") and min(getattr(data, "strides", None) or [0]) < 0:
        return None  # it aborts
    try:
        return getattr(torch, name)(data, dtype=dtype)
    except Exception:
        return None


@pytest.mark.parametrize("name", ["as_tensor", "tensor", "asarray"])
@pytest.mark.parametrize("cast", [False, True], ids=["own dtype", "cast"])
@pytest.mark.parametrize("producer", PRODUCERS)
def test_we_give_what_torch_gives_or_else_the_producer_s_values(producer, cast, name):
    wide = "complex128" if "complex" in producer else "float64"
    data, dtype = PRODUCERS[producer](), getattr(torch, wide) if cast else None
    convert = getattr(tc, name)
    if (theirs := through_torch(name, data, dtype)) is not None:
        ours = convert(data, dtype=dtype)
        # torch reads typed containers that it does not know number by number.
        typed = tc.is_tensor_like(data) and not isinstance(data, np.ndarray | torch.Tensor)
        assert_same(ours.to(theirs.dtype) if typed else ours, theirs)
    elif (producer, name, cast) == ("bytearray", "asarray", True):  # bytes take on the dtype
        with pytest.raises(ValueError, match="no whole number of torch.float64"):
            convert(data, dtype=dtype)
    elif isinstance(expected := WITHOUT_TORCH[producer], np.ndarray):
        assert_values(convert(data, dtype=dtype), expected.astype(wide) if cast else expected)
    else:
        with pytest.raises(expected[0], match=expected[1]):
            convert(data, dtype=dtype)
