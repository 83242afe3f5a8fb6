"""Arrow exports with any field set by the test, and random columns in every encoding."""

import ctypes as c

import pyarrow as pa

from support.producers import Deleter, Managed, capsule


class Schema(c.Structure):
    _fields_ = [
        *((name, c.c_char_p) for name in ("format", "name", "metadata")),
        *((name, c.c_int64) for name in ("flags", "n_children")),
        *((name, c.c_void_p) for name in ("children", "dictionary")),
        ("release", Deleter),
        ("private_data", c.c_void_p),
    ]


class Array(c.Structure):
    _fields_ = [
        *((name, c.c_int64) for name in "length null_count offset n_buffers n_children".split()),
        ("buffers", c.POINTER(c.c_void_p)),
        *((name, c.c_void_p) for name in ("children", "dictionary")),
        ("release", Deleter),
        ("private_data", c.c_void_p),
    ]


class ArrowProducer:
    def __init__(self, values, format=b"l", validity=None, **changes):
        self.values, self.released = values, []
        fields = {"length": len(values), "n_buffers": 2}
        fields["buffers"] = (c.c_void_p * 2)(validity, values.ctypes.data)
        released = self.released.append
        self.schema = Schema(format, release=Deleter(lambda _: released("schema")))
        self.array = Array(**fields | changes, release=Deleter(lambda _: released("array")))
        Managed.alive.append(self)

    def __arrow_c_array__(self, requested_schema=None):
        return (
            capsule(c.addressof(self.schema), b"arrow_schema"),
            capsule(c.addressof(self.array), b"arrow_array"),
        )


_pointer = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(("PyCapsule_GetPointer", c.pythonapi))


class Altered:
    """pyarrow's export of an array, with another format or (number, ndarray) buffer."""

    def __init__(self, array, child=None, format=None, buffer=None):
        self.array, self.child, self.format, self.buffer = array, child, format, buffer

    def __arrow_c_array__(self, requested_schema=None):
        capsules = self.array.__arrow_c_array__()
        schema = Schema.from_address(_pointer(capsules[0], b"arrow_schema"))
        array = Array.from_address(_pointer(capsules[1], b"arrow_array"))
        if self.child is not None:
            schema = c.cast(schema.children, c.POINTER(c.POINTER(Schema)))[self.child][0]
            array = c.cast(array.children, c.POINTER(c.POINTER(Array)))[self.child][0]
        if self.format:
            schema.format = self.format
        if self.buffer:
            array.buffers[self.buffer[0]] = self.buffer[1].ctypes.data
        return capsules


def random_column(rng, length, nulls, depth=3):
    """An array of small whole numbers in nested encodings, and the shape of its rows.

    `nulls` is the chance of a null at each level. Values that no row uses may be null anyway.
    """
    kind = (
        rng.choice(["plain", "dictionary", "runs", "fixed", "list", "view"]) if depth else "plain"
    )
    mask = pa.array([rng.random() < nulls for _ in range(length)], pa.bool_())
    if kind == "plain":
        dtype = rng.choice([pa.bool_(), pa.int8(), pa.uint16(), pa.float32(), pa.decimal128(9, 2)])
        make = bool if dtype == pa.bool_() else int
        values = [None if null else make(rng.randrange(3)) for null in mask.to_pylist()]
        skipped = rng.randrange(10)
        return pa.array([None] * skipped + values, dtype)[skipped:], ()
    if kind == "dictionary":
        values, shape = random_column(rng, 3, nulls, depth - 1)
        codes = [None if null else rng.randrange(3) for null in mask.to_pylist()]
        dtype = rng.choice([pa.int8(), pa.uint32(), pa.int64()])
        if not pa.types.is_dictionary(values.type):
            return pa.DictionaryArray.from_arrays(pa.array(codes, dtype), values), shape
        return random_column(rng, length, nulls, depth)
    if kind == "runs":
        ends = sorted({length, *(rng.randint(1, length) for _ in range(length // 3))})
        values, shape = random_column(rng, len(ends), nulls, depth - 1)
        if not pa.types.is_run_end_encoded(values.type):
            dtype = rng.choice([pa.int16(), pa.int32(), pa.int64()])
            return pa.RunEndEncodedArray.from_arrays(pa.array(ends, dtype), values), shape
        return random_column(rng, length, nulls, depth)
    width = rng.randint(1, 3)
    values, shape = random_column(rng, length * width, nulls, depth - 1)
    if kind == "fixed":
        lists = pa.FixedSizeListArray.from_arrays(values, width, mask=mask)
    elif kind == "list":
        offsets = list(range(0, len(values) + 1, width))
        lists = rng.choice([pa.ListArray, pa.LargeListArray]).from_arrays(
            offsets, values, mask=mask
        )
    else:
        offsets = [rng.randint(0, len(values) - width) for _ in range(length)]
        views = rng.choice([pa.ListViewArray, pa.LargeListViewArray])
        lists = views.from_arrays(offsets, [width] * length, values, mask=mask)
    return lists, (width, *shape)
