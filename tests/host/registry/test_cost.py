"""The registry's cost is linear. It is counted in lines of Python, and not timed."""

import abc

import pytest
import torch
from support.costs import lines_run
from support.registering import Box, unbox

import tensorconv_ext as tc


def test_a_call_with_many_objects(register):
    register(Box, unbox)

    def cost(count):
        boxes = [Box(torch.ones(1)) for _ in range(count)]
        return lines_run(lambda: torch.stack(boxes))

    assert cost(1000) < 11 * cost(100)


@pytest.mark.parametrize("metaclass", [type, abc.ABCMeta])
def test_many_registrations_and_their_removal(metaclass):
    def work(count):
        classes = [metaclass("Many", (), {}) for _ in range(count)]
        handles = [tc.register_tensor_conversion_function(cls, unbox) for cls in classes]
        for handle in handles:
            handle.remove()

    assert lines_run(lambda: work(300)) < 11 * lines_run(lambda: work(30))
