"""Fuzzes the parsers over memory that it owns: each input gives NumPy's values or a clean error.

python -m support.fuzz CASES SEED
"""

import collections
import copy
import math
import random
import sys
import warnings

import numpy as np
import torch

import tensorconv_ext as tc
from support.arrow import ArrowProducer
from support.producers import Managed, raw_memoryview

CLEAN_ERRORS = (TypeError, ValueError, OverflowError, MemoryError)
SIZE = 256
BYTES = bytearray(random.Random(0).randbytes(SIZE))
MEMORY = np.frombuffer(BYTES, np.uint8)
TYPESTRS = [order + code for order in "<>|" for code in "u1 i1 u2 i2 f2 i4 f4 u8 f8 c8 c16".split()]
HUGE = [2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]
JUNK = [None, "", "4", b"x", 1.5, True, [], (), {}, -1, 2**64, (None,), (1.0,), object()]


def sizes(rng, count):
    return tuple(rng.choice([0, 1, 1, 2, 2, 3, 5]) for _ in range(count))


def mutated(rng, text):
    position = rng.randrange(len(text) + 1)
    return (
        text[:position]
        + rng.choice(["", *"<>=|!@^0148fiuZ?dlLOT{: \0é"])
        + text[position + rng.randrange(2) :]
    )


def interface_dict(rng):
    ndim = rng.randrange(4)
    fields = {
        "shape": sizes(rng, ndim),
        "typestr": rng.choice(TYPESTRS),
        "data": BYTES,
        "version": 3,
    }
    fields["offset"] = rng.randrange(-2, SIZE + 3)
    if rng.random() < 0.6:
        fields["strides"] = tuple(
            rng.choice([rng.randint(-40, 40)] * 9 + HUGE[:1] + [rng.choice(HUGE)])
            for _ in range(ndim)
        )
    if rng.random() < 0.3:
        fields[rng.choice([*fields, "mask", "descr"])] = rng.choice(JUNK)

    def expected():
        count = math.prod(fields["shape"])
        strides, offset = (fields.get("strides"), fields["offset"] or 0) if count else (None, 0)
        dtype, data = np.dtype(fields["typestr"]), fields["data"]
        return np.ndarray(tuple(fields["shape"]), dtype, data, offset, strides or None)

    return fields, expected


def type_string(rng):
    typestr = mutated(rng, rng.choice(TYPESTRS))
    fields = {"shape": (3,), "typestr": typestr, "data": BYTES}
    return fields, lambda: np.ndarray((3,), typestr, BYTES)


def buffer_format(rng):
    format = rng.choice(["", *"@=<>!"]) + rng.choice([*"bBhHiIlLqQefd", "Zf", "Zd"])
    format = (mutated(rng, format) if rng.random() < 0.5 else format).encode()
    itemsize, shape = rng.choice([1, 2, 4, 8, 16]), sizes(rng, rng.randint(1, 2))
    view = raw_memoryview(MEMORY, format, itemsize, shape)

    def expected():
        letters = view.format.lstrip("@=<>!^").removeprefix("1")
        kind = np.dtype({"Zf": "F", "Zd": "D"}.get(letters, letters)).kind
        order = ">" if view.format[0] in ">!" else "<"
        return np.ndarray(shape, f"{order}{kind}{itemsize}", BYTES)

    return view, expected


def dlpack_struct(rng):
    shape = sizes(rng, rng.randrange(4))
    code, bits = rng.choice([0, 1, 2, 5, rng.randrange(7, 256)]), rng.choice([8, 16, 32, 64, 0, 7])
    # Every layout stays inside the memory, or has a fault that must be found before any read.
    strides, offset = tuple(rng.randint(-1, 1) for _ in shape), SIZE // 2 - 8 + rng.randrange(8)
    fields = {"shape": shape, "strides": strides, "code": code, "bits": bits, "byte_offset": offset}
    faults = [
        {"lanes": 2},
        {"ndim": -1},
        {"ndim": 2**20},
        {"data": None},
        {"major": 0},
        {"device_type": 0},
    ]
    faults += [{"shape": (-1,), "strides": None}, {"shape": (9,), "strides": (2**62,)}]
    fault = rng.choice(faults) if rng.random() < 0.2 else {}
    managed = Managed(MEMORY.ctypes.data, legacy=not fault and rng.random() < 0.5, **fields | fault)

    def expected():
        assert not fault or (0 in shape and "data" in fault), fault
        dtype = np.dtype(f"{'iuf..c'[code]}{bits // 8}")
        return np.ndarray(
            shape, dtype, BYTES, offset, [s * dtype.itemsize for s in strides] or None
        )

    # NumPy has no narrow floats to compare with.
    narrow = 10 <= code <= 14 or (code, bits) == (5, 32)
    return (managed.capsule, expected) if not narrow else dlpack_struct(rng)


def arrow_struct(rng):
    letters = dict(zip("cCsSiIlLefgb", "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 ?".split(), strict=True))
    format = rng.choice(list(letters))
    format = mutated(rng, format).partition("\0")[0] if rng.random() < 0.2 else format
    length, offset = rng.randrange(12), rng.randrange(12)
    validity = np.array([rng.choice([255, 255, rng.randrange(256)]) for _ in range(3)], np.uint8)
    fields = {"length": length, "offset": offset, "null_count": -1}
    faults = [
        {"length": -3},
        {"offset": 2**63 - 1},
        {"n_buffers": 0},
        {"n_children": 2},
        {"buffers": None},
    ]
    fault = rng.choice(faults) if rng.random() < 0.2 else {}
    producer = ArrowProducer(MEMORY, format.encode(), validity.ctypes.data, **fields | fault)
    producer.validity = validity

    def expected():
        assert not fault and np.unpackbits(validity, bitorder="little")[offset:][:length].all()
        bits = np.unpackbits(MEMORY, bitorder="little").view(bool)
        return (bits if format == "b" else MEMORY.view(letters[format]))[offset:][:length]

    return producer, expected


def plain(value, lone_elements):
    if isinstance(value, list | tuple | collections.deque | bytes):
        return [plain(item, lone_elements) for item in value]
    if (
        lone_elements
        and isinstance(value, np.ndarray | torch.Tensor)
        and math.prod(value.shape) == 1
    ):
        return value.item()
    return value.numpy() if isinstance(value, torch.Tensor) else value


def values_of(data):
    try:
        return np.array(plain(data, lone_elements=False), np.float64)
    except ValueError:  # beside numbers, a tensor of one element is a number
        return np.array(plain(data, lone_elements=True), np.float64)


def nested_sequence(rng):
    def build(shape):
        if rng.random() < 0.02:
            return (
                rng.choice(JUNK + HUGE)
                if rng.random() < 0.5
                else build(sizes(rng, rng.randrange(3)))
            )
        if not shape:
            return rng.choice([bool, int, float, np.int8, np.float32])(rng.randrange(100))
        if rng.random() < 0.15:
            return rng.choice([np.asarray, torch.tensor, np.flip])(
                np.ones(shape, rng.choice("bfd"))
            )
        return rng.choice([list, list, tuple, collections.deque])(
            build(shape[1:]) for _ in range(shape[0])
        )

    data = [build(sizes(rng, rng.randrange(4)))]
    return data, lambda: values_of(data)


def iterator(rng):
    """Nested data in which any level may be a generator, which spoils each item after its turn."""
    data, _ = nested_sequence(rng)
    data *= rng.randint(1, 3)

    def generate(items):
        for item in items:
            given = streamed(item)
            yield given
            if isinstance(given, list):
                given.clear()
            elif isinstance(given, np.ndarray | torch.Tensor):
                given[...] = 77

    def streamed(value):
        if isinstance(value, np.ndarray | torch.Tensor):
            return copy.deepcopy(value)
        if not isinstance(value, list | tuple | collections.deque):
            return value
        return generate(value) if rng.random() < 0.6 else [streamed(item) for item in value]

    return generate(data), lambda: values_of(data)


def several_protocols(rng):
    """Each protocol is absent, right, failing or malformed, or has a stand-in for the dtype."""
    dtype = np.dtype(rng.choice(["u1", "i2", "f4", "?"]))
    shape = sizes(rng, rng.randrange(4))
    values = (np.arange(math.prod(shape)) % 3).astype(dtype).reshape(shape)
    values.flags.writeable = rng.random() < 0.7
    fields, members, masked = values.__array_interface__, {}, False

    def fail(*_, **__):
        raise rng.choice([TypeError, ValueError])("not this way")

    for name in ("__array_struct__", "__array__", "__dlpack__"):
        if rng.random() < 0.6:
            members[name] = getattr(values, name) if rng.random() < 0.7 else property(fail)
    interfaces = [None, fields, property(fail), fields | {rng.choice(list(fields)): object()}]
    interfaces += [fields | {"typestr": f"|V{dtype.itemsize}"}]
    if dtype.kind == "b" and callable(members.get("__dlpack__")):
        interfaces += [fields | {"typestr": "|u1"}] * 2
    members["__array_interface__"] = chosen = rng.choice(interfaces)
    if isinstance(chosen, dict) and rng.random() < 0.1:
        members["__array_interface__"], masked = chosen | {"mask": values}, True
    # Its buffer has padded bytes, so some later protocol has to work.
    padded = callable(members.get("__array__")) and rng.random() < 0.3
    base, arguments = (bytes, [values.tobytes() + b"pad"]) if padded else (object, [])

    def expected():
        assert not masked
        return values

    return type("Several", (base,), members | {"values": values})(*arguments), expected


NESTED = [nested_sequence, iterator]
TARGETS = [interface_dict, type_string, buffer_format, dlpack_struct, arrow_struct]
TARGETS += [several_protocols, *NESTED]


def check(target, rng):
    """Whether the input converted."""
    data, expected = target(rng)
    convert = rng.choice([tc.as_tensor, tc.tensor])
    try:
        result = convert(data, dtype=torch.float64 if target in NESTED else None)
    except CLEAN_ERRORS:
        return False
    values = expected()
    assert (str(result.dtype), result.shape) == (f"torch.{values.dtype.name}", values.shape), data
    if values.dtype == bool:
        assert (result.view(torch.uint8).numpy() != 0).tolist() == values.tolist(), data
    else:
        assert result.numpy().tobytes() == values.astype(values.dtype.name).tobytes(), data
    return True


def run(target, cases, seed=0):
    """Returns how many inputs converted."""
    converted, kept = 0, len(Managed.alive)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for case in range(cases):
            try:
                converted += check(target, random.Random(f"{seed} {case}"))
            except BaseException:
                print(f"{target.__name__} failed in case {case} of seed {seed}", file=sys.stderr)
                raise
            del Managed.alive[kept:]
    return converted


if __name__ == "__main__":
    total, seed = map(int, sys.argv[1:])
    for each in TARGETS:
        share = -(-total // len(TARGETS))
        print(f"{each.__name__}: {share} cases, {run(each, share, seed)} converted", flush=True)
