import ctypes
import gc
import mmap
import weakref

import cffi
import numpy as np
import pytest
import torch

import tensorconv_ext as tc

ffi = cffi.FFI()
ffi.cdef("struct point { float x, y; }; enum side { LEFT = -1, RIGHT };")

ADDRESSES = {
    "int": lambda a: a.ctypes.data,
    "NumPy integer": lambda a: np.uint64(a.ctypes.data),
    "c_size_t": lambda a: ctypes.c_size_t(a.ctypes.data),
    "c_void_p": lambda a: ctypes.c_void_p(a.ctypes.data),
    "POINTER": lambda a: a.ctypes.data_as(ctypes.POINTER(ctypes.c_float)),
    "byref": lambda a: ctypes.byref(ctypes.c_float.from_buffer(a)),
    "ctypes array": np.ctypeslib.as_ctypes,
    "cffi pointer": lambda a: ffi.cast("float*", a.ctypes.data),
    "cffi array": lambda a: ffi.from_buffer("float[]", a),
}


@pytest.mark.parametrize("kind", ADDRESSES)
def test_memory_is_shared_with_an_owner_and_copied_without(kind):
    array = np.arange(6, dtype=np.float32)
    shared = tc.from_pointer(ADDRESSES[kind](array), (2, 3), torch.float32, owner=array)
    copied = tc.from_pointer(ADDRESSES[kind](array), (2, 3), torch.float32)
    array[0] = 9
    assert shared.tolist() == [[9, 1, 2], [3, 4, 5]] and copied.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_the_owner_lives_as_long_as_the_memory_is_used():
    array = np.ones(4)
    alive, view = weakref.ref(array), tc.from_pointer(array.ctypes.data, 4, float, owner=array)[1:]
    del array
    assert alive() is not None
    del view
    assert alive() is None


LAYOUTS = {
    "pitched": (lambda a: a[:, :3], True),
    "transposed": (lambda a: a.T, True),
    "repeated": (lambda a: np.broadcast_to(a[0], (3, 4)), True),
    "scalar": (lambda a: a[1, 1, ...], True),
    "reversed": (lambda a: a[::-1, ::-1], False),
    "odd pitch": (lambda a: np.ndarray((2, 2), "i2", a, 0, (5, 2)), False),
    "misaligned": (lambda a: np.ndarray(3, "i2", a, 1), False),
    "swapped": (lambda a: a.view(">i2"), False),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_its_values(layout):
    cut, shared = LAYOUTS[layout]
    a = cut(np.arange(12, dtype=np.int16).reshape(3, 4))
    t = tc.from_pointer(a.ctypes.data, a.shape, a.dtype, strides=a.strides, owner=a)
    assert t.tolist() == a.tolist() and (t.data_ptr() == a.ctypes.data) == shared


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float8_e4m3fn, torch.complex64], ids=str)
def test_dtypes_that_numpy_lacks_or_splits(dtype):
    original = torch.tensor([[1.5, 2, 0], [3, 4, 0]]).to(dtype)
    strides = (3 * dtype.itemsize, dtype.itemsize)
    for owner in (None, original):
        t = tc.from_pointer(original.data_ptr(), (2, 2), dtype, strides=strides, owner=owner)
        assert t.dtype == dtype and t.tolist() == [[1.5, 2], [3, 4]]


def test_read_only_memory_is_never_written():
    text = bytes(bytearray(b"abc"))
    for address, options in [
        (np.frombuffer(text, "u1").ctypes.data, {"readonly": True}),
        (ctypes.c_char_p(text), {}),
        (ffi.from_buffer(text), {}),
    ]:
        t = tc.from_pointer(address, 3, torch.uint8, owner=text, **options)
        assert t.add_(1).tolist() == list(b"bcd") and text == b"abc"


def test_the_default_device_is_ignored_and_a_given_one_is_not():
    array = np.ones(2)
    with torch.device("meta"):
        assert tc.from_pointer(array.ctypes.data, 2, "f8").tolist() == [1, 1]
    assert tc.from_pointer(array.ctypes.data, 2, "f8", device="meta").is_meta


def test_an_empty_array_may_have_a_null_pointer():
    assert tc.from_pointer(ffi.NULL, (0, 3), torch.int8).shape == (0, 3)


BAD = {
    "null pointer": (ValueError, {"address": 0}),
    "is a null": (ValueError, {"address": ctypes.c_void_p()}),
    "address is a null": (ValueError, {"address": ffi.NULL}),
    "must be positive": (ValueError, {"address": -8}),
    "fit in 64 bits": (ValueError, {"address": 1 << 64}),
    "outside the address space": (ValueError, {"address": (1 << 64) - 4}),
    "has no memory": (ValueError, {"address": 8}),
    "address is a float": (TypeError, {"address": 8.0}),
    "address is a bool": (TypeError, {"address": True}),
    "address is a ndarray": (TypeError, {"address": np.ones(4)}),
    "must be a pointer or an array": (TypeError, {"address": ffi.cast("long", 8)}),
    "fit the 8 bytes": (ValueError, {"address": (ctypes.c_float * 2)()}),
    "fit the 12 bytes": (ValueError, {"address": ffi.new("float[3]")}),
    "negative length": (ValueError, {"shape": (-1,)}),
    "shape overflows": (ValueError, {"shape": (1 << 40, 1 << 40)}),
    "overflows 64 bits": (ValueError, {"shape": (1 << 70,)}),
    "this process has no memory": (ValueError, {"shape": (1 << 50,)}),
    "the most is 128": (ValueError, {"shape": (1,) * 129}),
    "sequence of integers": (TypeError, {"shape": (2.0,)}),
    "strides overflow": (ValueError, {"strides": (1 << 62,)}),
    "one for each axis": (ValueError, {"strides": ()}),
    "torch lacks": (TypeError, {"dtype": "U1"}),
    "dtype is None": (TypeError, {"dtype": None}),
    "cannot read torch.qint8": (TypeError, {"dtype": torch.qint8}),
    "host memory": (ValueError, {"stream": 1}),
    "must be a stream": (TypeError, {"stream": "default"}),
    "True or False": (TypeError, {"readonly": "yes"}),
}


@pytest.mark.parametrize("why", BAD)
@pytest.mark.parametrize("owned", [False, True])
def test_bad_input_is_named(why, owned):
    array, (error, changes) = np.ones(4, np.float32), BAD[why]
    given = {"address": array.ctypes.data, "shape": (4,), "dtype": torch.float32} | changes
    with pytest.raises(error, match=why):
        tc.from_pointer(**given, owner=array if owned else None)


POINTERS = {
    "c_void_p": lambda: ctypes.c_void_p(8),
    "a subclass": lambda: type("Handle", (ctypes.c_void_p,), {})(8),
    "c_char_p": lambda: ctypes.c_char_p(b"a"),
    "POINTER": lambda: ctypes.pointer(ctypes.c_float()),
    "cffi": lambda: ffi.new("float*"),
    "cffi void": lambda: ffi.NULL,
}


@pytest.mark.parametrize("kind", POINTERS)
def test_a_pointer_is_refused_with_advice_that_works(kind):
    pointer = POINTERS[kind]()
    for convert in (tc.as_tensor, tc.tensor, lambda p: tc.asarray(p, dtype=torch.uint8)):
        for data in (pointer, [pointer]):
            with pytest.raises(TypeError, match="from_pointer"):
                convert(data)
    assert tc.explain(pointer).action == "refuse"
    assert tc.from_pointer(pointer, 0, torch.uint8).shape == (0,)


C_TYPES = {
    "float": torch.float32,
    "double": torch.float64,
    "int": torch.int32,
    "unsigned short": torch.uint16,
    "int8_t": torch.int8,
    "size_t": torch.uint64,
    "_Bool": torch.bool,
    "float _Complex": torch.complex64,
    "enum side": torch.int32,
}


@pytest.mark.parametrize("name", C_TYPES)
def test_a_sized_cffi_array_is_shared(name):
    array = ffi.new(f"{name}[][2]", [[0, 1], [1, 0], [1, 1]])
    t = tc.as_tensor(array)
    assert t.dtype == C_TYPES[name] and t.data_ptr() == int(ffi.cast("size_t", array))
    del array
    ffi.new(f"{name}[3][2]")
    assert t.tolist() == [[0, 1], [1, 0], [1, 1]]


def test_a_cffi_array_that_owns_nothing_is_copied():
    array = ffi.new("int[2][2]", [[1, 2], [3, 4]])
    for part in (array[1], ffi.cast("int*", array)[2:4]):
        assert tc.as_tensor(part).tolist() == [3, 4] and tc.explain(part).action == "copy"


def test_cffi_over_read_only_memory_is_not_written():
    memory = mmap.mmap(-1, 4, prot=mmap.PROT_READ)
    for array in (ffi.from_buffer(memory), ffi.gc(ffi.from_buffer(memory), id)):
        assert tc.as_tensor(array).add_(1).tolist() == [1] * 4
    tc.as_tensor(ffi.from_buffer(writable := bytearray(1))).add_(1)
    assert writable == b"\1"


def test_a_cffi_destructor_waits_for_the_tensor():
    freed = []
    t = tc.as_tensor(ffi.gc(ffi.new("int[1]"), freed.append))
    gc.collect()
    assert not freed
    del t
    assert freed


@pytest.mark.parametrize("name", ["struct point", "void*", "long double"])
def test_a_cffi_array_of_other_things_is_refused(name):
    with pytest.raises(TypeError, match=r"no number|torch lacks"):
        tc.as_tensor(ffi.new(f"{name}[2]"))


def test_a_buffer_stays_held_after_its_cffi_array_is_released():
    memory = bytearray(b"\1\2")
    with ffi.from_buffer(memory) as array:
        t = tc.as_tensor(array)
    with pytest.raises(BufferError):
        memory.clear()
    assert t.tolist() == [1, 2]
