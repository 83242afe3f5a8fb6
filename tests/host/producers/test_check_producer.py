import array
import ctypes as c

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pyarrow as pa
import pytest
import torch
from PIL import Image
from support import producers
from support.producers import HostBuffer, StructBuffer

import tensorconv_ext as tc

check = tc.testing.check_producer


def grid():
    return np.arange(6, dtype=np.float32).reshape(2, 3).copy()


def frozen():
    values = grid()
    values.flags.writeable = False
    return values


SOUND = {
    "NumPy": grid,
    "transposed": lambda: grid().T,
    "reversed": lambda: grid()[::-1, ::2],
    "broadcast": lambda: np.broadcast_to(grid(), (2, 2, 3)),
    "read-only": frozen,
    "scalar": lambda: np.array(1),
    "empty": lambda: np.empty((0, 3)),
    "swapped": lambda: grid().astype(">i4"),
    "bool": lambda: grid() > 2,
    "complex": lambda: grid() * 1j,
    "bfloat16": lambda: grid().astype(ml_dtypes.bfloat16),
    "times": lambda: np.arange(3).astype("M8[s]"),
    "text": lambda: np.array(["ab", "c"]),
    "objects": lambda: np.array([None, 1]),
    "records": lambda: np.zeros(2, "f4,i2"),
    "export": lambda: tc.export(torch.arange(6.0).view(2, 3).T),
    "export of bfloat16": lambda: tc.export(torch.ones(3, dtype=torch.bfloat16)),
    "empty export": lambda: tc.export(torch.ones(0)),
    "torch": lambda: torch.arange(3),
    "bytes": lambda: bytes(3),
    "array": lambda: array.array("i", [1, 2]),
    "Pillow": lambda: Image.new("RGB", (3, 2), "red"),
    "Arrow": lambda: producers.offering("__arrow_c_array__", pa.array([1, 2, 3])[1:]),
}


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_producer_passes(name):
    assert check(SOUND[name]) is None


def test_a_write_on_the_host_shows_a_stale_copy():
    class Caching(HostBuffer):
        def __array__(self):
            return vars(self).setdefault("copy", self.array.copy())

    check(grid, write=lambda a: a.fill(7))
    check(lambda: Caching(grid()))
    with pytest.raises(AssertionError, match="disagree on the values"):
        check(lambda: Caching(grid()), write=lambda p: p.array.fill(7))


def test_a_producer_that_shows_no_write_is_found():
    with pytest.raises(AssertionError, match="may be a stale copy"):
        check(lambda: HostBuffer(grid()), write=lambda p: setattr(p, "newer", p.array + 1))


def test_arrows_nulls_are_no_fault():
    def offer(self):
        return pa.array([0, 1, 2, 3, 4, None], pa.float32()).__arrow_c_array__()

    check(lambda: with_method("__arrow_c_array__", offer))


def test_jax_cannot_say_that_it_is_read_only():
    with pytest.raises(AssertionError, match="legacy capsule has no read-only flag"):
        check(lambda: jnp.ones(3))


Destructor = c.CFUNCTYPE(None, c.c_void_p)
new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, Destructor)(
    ("PyCapsule_New", c.pythonapi)
)
name_of = c.PYFUNCTYPE(c.c_char_p, c.c_void_p)(("PyCapsule_GetName", c.pythonapi))


class Handmade(HostBuffer):
    """A sound producer with DLPack of its own, unless it is given a fault."""

    def __init__(self, fault=None, values=grid, interface=(), **tensor):
        super().__init__(values(), **dict(interface))
        self.fault, self.tensor = fault, tensor

    def __dlpack_device__(self):
        return (3, 0) if self.fault == "device" else (1, 0)

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        fault, legacy = self.fault, not max_version and self.fault != "always versioned"
        if copy and fault != "ignores copy":
            raise BufferError
        if legacy and not self.array.flags.writeable and fault != "legacy":
            raise BufferError
        fields = {"shape": self.array.shape, "flags": int(not self.array.flags.writeable)}
        managed = producers.Managed(self.array.ctypes.data, legacy=legacy, **fields | self.tensor)
        held, struct = [] if fault == "holds nothing" else [self.array], managed.struct
        name = b"dltensor" if legacy else b"dltensor_versioned"

        def delete(_):
            if fault == "drops twice":
                c.pythonapi.Py_DecRef(c.py_object(held[0]))
            if fault != "leaks":
                held.clear()

        def destroy(capsule):
            if (name_of(capsule) == name and fault != "forgets") or fault == "always deletes":
                struct.deleter(c.addressof(struct))

        struct.deleter, managed.destroy = producers.Deleter(delete), Destructor(destroy)
        return new_capsule(c.addressof(struct), b"x" if fault == "name" else name, managed.destroy)


def with_method(name, function):
    return type("Producer", (HostBuffer,), {name: function})(grid())


def writable_view_of_bytes():
    values = np.frombuffer(bytes(8))
    return HostBuffer(values, data=(values.ctypes.data, False))


def two_arrays():
    producer = Handmade()
    producer.other = grid()
    producer.__array_interface__ = producer.other.__array_interface__
    return producer


def one_capsule():
    producer, capsule = HostBuffer(grid()), grid().__dlpack__()
    del producer.__array_interface__
    producer.__dlpack__, producer.__dlpack_device__ = lambda: capsule, lambda: (1, 0)
    return producer


class Dangling:
    @property
    def __array_interface__(self):
        return np.ones(77).__array_interface__


FAULTS = {
    "leads into freed memory": Dangling,
    "offers no protocol": object,
    "disagree on the shape": lambda: Handmade(shape=(3, 2)),
    "disagree on the dtype: float32 and int32": lambda: Handmade(code=0),
    "disagree on the dtype: byte-swapped": lambda: Handmade(interface={"typestr": ">f4"}),
    "disagree on the strides": lambda: Handmade(strides=(1, 2)),
    "disagree on the address": two_arrays,
    "disagree on the values": lambda: with_method("__array__", lambda self: self.array + 1),
    "disagree on the read-only flag: False and True": lambda: Handmade(flags=1),
    "flag is off, .* read-only ndarray": lambda: Handmade(values=frozen, flags=0),
    "flag is off, .* read-only bytes": writable_view_of_bytes,
    "legacy capsule has no read-only flag": lambda: Handmade("legacy", frozen),
    "reach outside the 24 bytes": lambda: Handmade(strides=(12, 4)),
    "it leaks": lambda: Handmade("leaks"),
    "does not own": lambda: Handmade("drops twice"),
    "calls its deleter 0 times": lambda: Handmade("forgets"),
    "a consumed capsule calls its deleter": lambda: Handmade("always deletes"),
    "freed with the array": lambda: Handmade("holds nothing"),
    "consumed already|the same tensor": one_capsule,
    "capsule is named 'x'": lambda: Handmade("name"),
    "passes no max_version": lambda: Handmade("always versioned"),
    "its version is 2.0": lambda: Handmade(major=2),
    "__dlpack_device__ says": lambda: Handmade("device"),
    "no __dlpack_device__": lambda: with_method("__dlpack__", lambda self: None),
    "copy=True": lambda: Handmade("ignores copy"),
    "its ndim is -1": lambda: Handmade(ndim=-1),
    "lacks the fields": lambda: HostBuffer(grid(), version=producers.MISSING),
    "its version is 2,": lambda: HostBuffer(grid(), version=2),
    r"shape is \[2, 3\]": lambda: HostBuffer(grid(), shape=[2, 3]),
    "typestr is 'float32'": lambda: HostBuffer(grid(), typestr="float32"),
    "its descr": lambda: HostBuffer(grid(), descr=[("", "<f8")]),
    "do not match its shape": lambda: HostBuffer(grid(), strides=(4,)),
    "read-only flag is None": lambda: HostBuffer(grid(), data=(8, None)),
    "describes no memory": lambda: HostBuffer(grid(), data=(0, False)),
    "outside the 4 bytes of data": lambda: HostBuffer(grid(), data=bytes(4)),
    "two is 3": lambda: StructBuffer(grid(), two=3),
    "must return an ndarray": lambda: with_method("__array__", lambda self: [1]),
    "__arrow_c_array__: they disagree on the values": lambda: with_method(
        "__arrow_c_array__", lambda self: pa.array(self.array.T.ravel()).__arrow_c_array__()
    ),
    "a schema and an array": lambda: with_method("__arrow_c_array__", lambda self: None),
    "raises ZeroDivisionError": lambda: with_method("__array__", lambda self: 1 / 0),
}


@pytest.mark.parametrize("values", [grid, frozen])
def test_the_producer_that_the_faults_are_planted_in_passes(values):
    check(lambda: Handmade(values=values))


@pytest.mark.parametrize("finding", FAULTS)
def test_a_planted_fault_is_found(finding):
    with pytest.raises(AssertionError, match=finding):
        check(FAULTS[finding])


def test_each_finding_is_listed():
    with pytest.raises(AssertionError) as caught:
        check(lambda: Handmade("leaks", code=0))
    assert "disagree on the dtype" in str(caught.value) and "leaks" in str(caught.value)


def test_mistakes_of_the_caller_are_no_findings():
    with pytest.raises(TypeError, match="make is a ndarray"):
        check(grid())
    with pytest.raises(TypeError, match="write is a int"):
        check(grid, write=1)
    with pytest.raises(ZeroDivisionError):
        check(grid, write=lambda a: 1 / 0)
