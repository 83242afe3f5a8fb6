"""Items whose conversion runs code that changes other items."""

import collections.abc

import numpy as np


class Calling:
    """Its __array__ calls `action`, and then gives `values`."""

    def __init__(self, action, values):
        self.action, self.values = action, values

    def __array__(self, dtype=None, copy=None):
        self.action()
        return np.asarray(self.values)


class Frame:
    """A decoder's frame: whatever reads it gets `buffer`, which is first filled with `value`."""

    def __init__(self, buffer, value):
        self.buffer, self.value = buffer, value

    def filled(self):
        self.buffer[...] = self.value
        return self.buffer


class ArrayFrame(Frame):
    def __array__(self, dtype=None, copy=None):
        return self.filled()


class InterfaceFrame(Frame):
    @property
    def __array_interface__(self):
        return self.filled().__array_interface__


class DeviceFrame(Frame):
    @property
    def __cuda_array_interface__(self):
        return self.filled().__cuda_array_interface__


class DLPackFrame(Frame):
    def __dlpack__(self, **options):
        return self.filled().__dlpack__(**options)

    def __dlpack_device__(self):
        return self.buffer.__dlpack_device__()


class Reel(collections.abc.Sequence):
    """Indexing it fills one buffer."""

    def __init__(self, buffer, values):
        self.buffer, self.values = buffer, values

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return Frame(self.buffer, self.values[index]).filled()


RESIZES = {
    "grown": lambda t: t.resize_(1 << 16),
    "shrunk": lambda t: t.resize_(1),
    "more axes": lambda t: t.resize_(2, 2, 2, 2, 2),
    "storage freed": lambda t: t.untyped_storage().resize_(0),
}
