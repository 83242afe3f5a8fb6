import doctest

import numpy as np
import torch

import tensorconv_ext as tc
from support.public_api import public_objects
from support.samples import NEEDS_CUDA

DOCUMENTED = dict(public_objects())


def needs_cuda(name):
    example = DOCUMENTED[name].__doc__.partition(">>>")[2]
    return bool(NEEDS_CUDA.search(example))


def check_example(function):
    """Its docstring has to have an example, which gives what it shows."""
    names, report = {"np": np, "torch": torch, "tc": tc}, []
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, "example", None, None)
    failed, attempted = doctest.DocTestRunner().run(example, out=report.append)
    assert attempted and not failed, "".join(report)
