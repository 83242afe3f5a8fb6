import types
import weakref

import numpy as np
import PIL.Image
import pytest
import torch
from support.arrays import NUMPY_DTYPES, assert_values, sample, shares
from support.interface_faults import FAULTS, IDS
from support.producers import MISSING, HostBuffer, StructBuffer, offering

import tensorconv_ext as tc


@pytest.mark.parametrize("protocol", ["__array_interface__", "__array_struct__", "__array__"])
@pytest.mark.parametrize("dtype", NUMPY_DTYPES)
def test_each_of_numpys_protocols_is_read_in_any_layout(protocol, dtype):
    array = sample(dtype)
    assert shares(tc.as_tensor(offering(protocol, array.T), copy=False), array)
    assert tc.explain(offering(protocol, array)).protocol == protocol
    for variant in (array.T, array[::-1], array.astype(array.dtype.newbyteorder()), array[:0]):
        assert_values(tc.as_tensor(offering(protocol, variant)), variant)


@pytest.mark.parametrize(("changes", "error", "message"), FAULTS, ids=IDS)
def test_a_malformed_field_is_named(changes, error, message):
    producer = HostBuffer(sample("float32", (2, 3)), **changes)
    with pytest.raises(error, match=message) as raised:
        tc.as_tensor(producer)
    assert "__array_interface__" in str(raised.value) and "HostBuffer" in str(raised.value)
    assert tc.explain(producer) == tc.Plan("refuse", "__array_interface__", str(raised.value))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"shape": (7,)}, "reaches outside its data"),
        ({"offset": 4}, "reaches outside its data"),
        ({"strides": (-12, 4)}, "reaches outside its data"),
        ({"strides": (16, 4)}, "reaches outside its data"),
        ({"offset": -4}, "'offset'"),
        ({"offset": 28}, "'offset'"),
        ({"offset": 1.0}, "'offset'"),
        ({"data": memoryview(bytes(48))[::2]}, "not contiguous"),
        ({"data": (4096, False), "offset": 4}, "only applies to a buffer"),
    ],
)
def test_a_data_buffer_bounds_the_array(changes, message):
    with pytest.raises(ValueError, match=message):
        tc.as_tensor({"shape": (2, 3), "typestr": "<f4", "data": bytes(24), "version": 3} | changes)


def test_data_may_be_a_buffer_with_an_offset_or_the_object_itself():
    raw = bytearray(np.arange(4, dtype="<i2").tobytes())
    fields = {"shape": (3,), "typestr": "<i2", "offset": 2, "version": 3}
    tc.as_tensor(fields | {"data": raw}, copy=False).add_(10)
    assert tc.as_tensor(fields | {"data": raw, "offset": 6, "strides": (-2,)}).tolist() == [
        13,
        12,
        11,
    ]
    for own in (fields, fields | {"data": None}):
        itself = type("Itself", (bytearray,), {"__array_interface__": own})(raw)
        assert tc.as_tensor(itself).tolist() == [11, 12, 13]


def test_a_bare_pointer_is_copied_unless_it_has_an_owner():
    array = np.arange(4.0)
    fields, alive = array.__array_interface__, weakref.ref(array)
    for convert in (tc.as_tensor, tc.from_array_interface):
        assert_values(convert(fields), array)
        assert not shares(convert(fields), array)
    assert "no owner" in tc.explain(fields).reason
    shared = tc.from_array_interface(fields, owner=array)
    assert shares(shared, array)
    del array
    assert alive() is not None
    del shared
    assert alive() is None


def test_the_dict_is_kept_because_it_may_hold_the_memory():
    class Temporary:
        @property
        def __array_interface__(self):
            array = np.arange(3.0)
            self.alive = weakref.ref(array)
            return array.__array_interface__ | {"keep": array}

    producer = Temporary()
    result = tc.as_tensor(producer)
    assert producer.alive() is not None and result.tolist() == [0, 1, 2]


def test_a_dict_that_is_no_interface_is_told_its_missing_keys():
    with pytest.raises(TypeError, match="'shape', 'typestr' and 'data'"):
        tc.as_tensor({"a": 1})
    with pytest.raises(TypeError, match=r"key\(s\) 'typestr', 'data'"):
        tc.as_tensor({"shape": (1,)})


def test_the_interface_must_be_a_dict_but_needs_no_version():
    with pytest.raises(ValueError, match="must be a dict"):
        tc.as_tensor(type("Odd", (), {"__array_interface__": [1]})())
    producer = HostBuffer(np.ones(1), version=MISSING)
    assert tc.as_tensor(producer).tolist() == [1]
    producer.__array_interface__ = types.MappingProxyType(producer.__array_interface__)
    assert shares(tc.as_tensor(producer), producer.array)
    with pytest.raises(TypeError, match="list has no __array_interface__"):
        tc.from_array_interface([1])


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA", "I", "F", "I;16", "I;16B"])
def test_a_pillow_image_gives_numpys_values_in_a_tensor_of_its_own(mode):
    image = PIL.Image.frombytes(mode, (5, 3), bytes(range(60, 120)))
    expected = np.asarray(image)
    result = tc.as_tensor(image)
    assert_values(result, expected)
    assert mode != "1" or set(result.view(torch.uint8).unique().tolist()) == {0, 1}
    result.zero_()
    assert np.array_equal(np.asarray(image), expected) and tc.explain(image).action == "copy"
    with pytest.raises(ValueError, match="this Image must be copied"):
        tc.as_tensor(image, copy=False)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"two": 3}, ValueError, "'two' must be 2"),
        ({"nd": -1}, ValueError, "ndim -1"),
        ({"nd": 1000}, ValueError, "ndim 1000"),
        ({"shape": None}, ValueError, "no shape"),
        ({"shape": (-1, 3)}, ValueError, "negative length"),
        ({"strides": (2**62, 2**62)}, ValueError, "strides overflow"),
        ({"data": None}, ValueError, "pointer is 0"),
        ({"typekind": b"O"}, TypeError, "typekind 'O'"),
        ({"itemsize": 3}, TypeError, "itemsize 3"),
    ],
)
def test_a_malformed_array_struct_is_refused(changes, error, message):
    with pytest.raises(error, match=message):
        tc.as_tensor(StructBuffer(sample("float32", (2, 3)), **changes))


def test_an_array_struct_must_be_a_capsule_and_may_lack_strides():
    with pytest.raises(ValueError, match="unnamed capsule"):
        tc.as_tensor(type("Odd", (), {"__array_struct__": 1})())
    array = sample("float32", (2, 3))
    assert_values(tc.as_tensor(StructBuffer(array, strides=None)), array)
    assert_values(tc.as_tensor(StructBuffer(array.T, strides=None, flags=0x702)), array.T)


def test_an_array_method_that_copies_is_no_alias():
    class Old:
        def __array__(self):
            return np.arange(6).reshape(2, 3)

    class New:
        def __array__(self, dtype=None, copy=None):
            if copy is False:
                raise ValueError("it is computed")
            return np.arange(3)

    for producer, message in ((Old(), "only a copy"), (New(), "it is computed")):
        assert tc.as_tensor(producer).tolist() == producer.__array__().tolist()
        assert tc.explain(producer).action == "copy"
        with pytest.raises(ValueError, match=message):
            tc.as_tensor(producer, copy=False)


def test_an_array_method_must_return_an_ndarray():
    with pytest.raises(TypeError, match="returned list"):
        tc.as_tensor(type("Odd", (), {"__array__": lambda self: [1]})())


@pytest.mark.parametrize(
    "name",
    [
        "__array_interface__",
        "__cuda_array_interface__",
        "__array_struct__",
        "__array__",
        "__dlpack__",
    ],
)
def test_an_error_of_the_users_code_passes_through(name):
    error = KeyError("mine")

    def fail(self):
        raise error

    for function in (tc.as_tensor, tc.explain):
        with pytest.raises(KeyError) as raised:
            function(type("Failing", (), {name: property(fail)})())
        assert raised.value is error


@pytest.mark.parametrize("error", [RuntimeError, TypeError, ValueError, NotImplementedError])
@pytest.mark.parametrize(
    "convert",
    [
        tc.as_tensor,
        tc.tensor,
        lambda x: tc.as_tensor([x, x]),
        lambda x: tc.stack([x, x], 1),
        lambda x: tc.pad([x, x]),
        lambda x: tc.collate([x, x]),
    ],
)
def test_an_array_that_refuses_is_not_read_item_by_item(error, convert):
    class Remote:
        shape = (2,)

        def __len__(self):
            return 2

        def __getitem__(self, index):
            return [1.0, 2.0][index]

        def __array__(self, dtype=None, copy=None):
            raise error("call fetch() first")

    with pytest.raises(error, match="call fetch"):
        convert(Remote())
