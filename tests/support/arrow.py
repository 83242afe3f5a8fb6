"""A hand-built Arrow export of int64 values, with any field set by the test."""

import ctypes as c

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
