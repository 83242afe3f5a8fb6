"""A fixture for registrations that end with the test."""

import pytest

import tensorconv_ext as tc


@pytest.fixture
def register():
    handles = []

    def add(base, function, priority=100, *, shape=False):
        which = (
            tc.register_tensor_shape_conversion_function
            if shape
            else tc.register_tensor_conversion_function
        )
        handles.append(which(base, function, priority))
        return handles[-1]

    yield add
    for handle in handles:
        handle.remove()


class Box:
    def __init__(self, value):
        self.value = value


def unbox(box):
    return box.value


def unbox_for_writing(box, as_ref=False):
    return box.value if as_ref else box.value.clone()
