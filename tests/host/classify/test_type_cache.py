"""The cache of types follows a class that changes, and keeps none alive."""

import gc
import weakref

import numpy as np
from support.producers import offering

import tensorconv_ext as tc


def test_a_type_that_changes_is_classified_again():
    class Late:
        __slots__ = ()

    for _ in range(3):
        assert not tc.is_tensor_like(Late())
    Late.__array__ = lambda self: np.ones(2)
    assert tc.as_tensor(Late()).tolist() == [1, 1]


def test_a_dead_class_is_not_kept_by_the_cache():
    producer = offering("__array_interface__", np.ones(1))
    for _ in range(3):
        tc.as_tensor(producer)
    alive = weakref.ref(type(producer))
    del producer
    gc.collect()
    assert alive() is None
