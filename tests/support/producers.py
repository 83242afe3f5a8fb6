"""Objects that offer exactly one protocol, with any field set by the test."""

import ctypes as c


def offering(name, array):
    """Forwards one attribute of the array."""
    members = {name: property(lambda self: getattr(array, name))}
    if name == "__dlpack__":
        members["__dlpack_device__"] = lambda self: array.__dlpack_device__()
    return type("Producer", (), members)()


MISSING = object()


def edited(fields, changes):
    return {key: value for key, value in (fields | changes).items() if value is not MISSING}


class HostBuffer:
    def __init__(self, array, **changes):
        self.array = array
        self.__array_interface__ = edited(array.__array_interface__, changes)


class DeviceBuffer:
    def __init__(self, array, **changes):
        self.array = array
        self.__cuda_array_interface__ = edited(dict(array.__cuda_array_interface__), changes)


class OnlyDLPack:
    """Unlike offering() it makes no class, and so no cycle that delays the array's release."""

    def __init__(self, array):
        self.array = array
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class Forwarding(OnlyDLPack):
    """A user's class around a device array, with both protocols and no `dtype`."""

    @property
    def __cuda_array_interface__(self):
        return self.array.__cuda_array_interface__


def capsule(pointer, name):
    make = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)
    return make(("PyCapsule_New", c.pythonapi))(pointer, name, None)


def capsule_pointer(value, name):
    read = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)
    return read(("PyCapsule_GetPointer", c.pythonapi))(value, name)


def int64s(values):
    return None if values is None else (c.c_int64 * len(values))(*values)


Deleter = c.CFUNCTYPE(None, c.c_void_p)
Int64s = c.POINTER(c.c_int64)


class DLTensor(c.Structure):
    _fields_ = [
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", Int64s),
        ("strides", Int64s),
        ("byte_offset", c.c_uint64),
    ]


class Legacy(c.Structure):
    _fields_ = [("tensor", DLTensor), ("context", c.c_void_p), ("deleter", Deleter)]


class Versioned(c.Structure):
    _fields_ = [
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("context", c.c_void_p),
        ("deleter", Deleter),
        ("flags", c.c_uint64),
        ("tensor", DLTensor),
    ]


def versioned_struct(value):
    return Versioned.from_address(capsule_pointer(value, b"dltensor_versioned"))


class Managed:
    """A hand-built DLPack tensor of float32 that counts the calls of its deleter."""

    alive = []  # a tensor may die after the test that made it

    def __init__(self, pointer, shape, *, legacy=False, major=1, flags=0, deleter=True, **changes):
        self.deleted = 0
        fields = {
            "data": pointer,
            "device_type": 1,
            "ndim": len(shape or ()),
            "code": 2,
            "bits": 32,
        }
        fields |= {"lanes": 1, "shape": int64s(shape), **changes}
        fields["strides"] = int64s(changes.get("strides"))
        shared = {"tensor": DLTensor(**fields), "deleter": Deleter(self.delete if deleter else 0)}
        self.struct = Legacy(**shared) if legacy else Versioned(major, flags=flags, **shared)
        name = b"dltensor" if legacy else b"dltensor_versioned"
        self.capsule = capsule(c.addressof(self.struct), name)
        self.alive.append(self)

    def delete(self, _):
        self.deleted += 1

    @property
    def consumed(self):
        return '"used_' in repr(self.capsule)


class ArrayStruct(c.Structure):
    _fields_ = [
        ("two", c.c_int),
        ("nd", c.c_int),
        ("typekind", c.c_char),
        ("itemsize", c.c_int),
        ("flags", c.c_int),
        ("shape", Int64s),
        ("strides", Int64s),
        ("data", c.c_void_p),
        ("descr", c.c_void_p),
    ]


class StructBuffer:
    def __init__(self, array, **changes):
        fields = {"two": 2, "nd": array.ndim, "typekind": array.dtype.kind.encode(), "flags": 0x700}
        fields |= {"itemsize": array.itemsize, "shape": array.shape, "strides": array.strides}
        fields |= {"data": array.ctypes.data, **changes}
        fields |= {key: int64s(fields[key]) for key in ("shape", "strides")}
        self.array, self.struct = array, ArrayStruct(**fields)
        self.__array_struct__ = capsule(c.addressof(self.struct), None)


class PyBuffer(c.Structure):
    _fields_ = [
        ("buf", c.c_void_p),
        ("obj", c.c_void_p),
        ("len", c.c_ssize_t),
        ("itemsize", c.c_ssize_t),
        ("readonly", c.c_int),
        ("ndim", c.c_int),
        ("format", c.c_char_p),
        ("shape", Int64s),
        ("strides", Int64s),
        ("suboffsets", Int64s),
        ("internal", c.c_void_p),
    ]


def raw_memoryview(array, format, itemsize, shape, length=None):
    """A memoryview over the array that says whatever it is told to."""
    size = array.nbytes if length is None else length
    fields = PyBuffer(array.ctypes.data, None, size, itemsize, 0, len(shape), format, int64s(shape))
    Managed.alive.append((array, fields))
    make = c.PYFUNCTYPE(c.py_object, c.c_void_p)(("PyMemoryView_FromBuffer", c.pythonapi))
    return make(c.addressof(fields))
