"""DLPack's C exchange API, as the object that carries a tensor into TVM offers it."""

import ctypes as c

import pytest
import torch
import tvm_ffi
from support.producers import DLTensor, Versioned, capsule_pointer, int64s

import tensorconv_ext as tc

Out = c.POINTER(c.POINTER(Versioned))
SetError = c.CFUNCTYPE(None, c.c_void_p, c.c_char_p, c.c_char_p)


class Api(c.Structure):
    _fields_ = [
        ("version", c.c_uint32 * 2),
        ("previous", c.c_void_p),
        ("allocate", c.PYFUNCTYPE(c.c_int, c.POINTER(DLTensor), Out, c.c_void_p, SetError)),
        ("from_object", c.PYFUNCTYPE(c.c_int, c.py_object, Out)),
        ("to_object", c.PYFUNCTYPE(c.c_int, c.POINTER(Versioned), c.POINTER(c.py_object))),
        ("optional", c.c_void_p),
        ("stream", c.PYFUNCTYPE(c.c_int, c.c_int32, c.c_int32, c.POINTER(c.c_void_p))),
    ]


@pytest.fixture
def carrier(monkeypatch):
    tc.to_tvm(torch.ones(1))
    with monkeypatch.context() as patch:
        patch.setattr(tvm_ffi, "from_dlpack", lambda given: given)
        return tc.to_tvm(torch.arange(16.0))


def api_of(carrier):
    table = type(carrier).__dlpack_c_exchange_api__
    return Api.from_address(capsule_pointer(table, b"dlpack_exchange_api"))


def test_a_tensor_goes_out_of_an_object_once_and_into_another(carrier):
    api, managed, again = api_of(carrier), c.POINTER(Versioned)(), c.py_object()
    assert api.from_object(carrier, managed) == 0
    with pytest.raises(BufferError, match="taken already"):
        api.from_object(carrier, c.POINTER(Versioned)())
    assert api.to_object(managed, again) == 0
    assert tc.from_tvm(tvm_ffi.from_dlpack(again.value)).tolist() == list(range(16))


def test_it_allocates_on_the_host_and_reports_what_it_cannot(carrier):
    api, managed, errors = api_of(carrier), c.POINTER(Versioned)(), []
    report = SetError(lambda _, kind, message: errors.append(kind))
    wanted = DLTensor(None, 1, 0, 2, 2, 32, 1, int64s([3, 4]))
    assert api.allocate(wanted, managed, None, report) == 0
    made = managed[0].tensor
    assert made.data and (made.shape[:2], made.strides[:2]) == ([3, 4], [4, 1])
    managed[0].deleter(managed)
    wanted.device_type = 4
    assert api.allocate(wanted, managed, None, report) == -1 and errors == [b"TypeError"]


def test_the_host_has_no_stream(carrier):
    stream = c.c_void_p(7)
    assert api_of(carrier).stream(1, 0, stream) == 0 and stream.value is None
