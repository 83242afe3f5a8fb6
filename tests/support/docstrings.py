import doctest
import inspect

import numpy as np
import torch

import tensorconv_ext as tc
from support.samples import NEEDS_CUDA


def _public(module, prefix=""):
    for name in module.__all__:
        value = getattr(module, name)
        yield from (
            _public(value, f"{name}.") if inspect.ismodule(value) else [(prefix + name, value)]
        )


DOCUMENTED = dict(_public(tc))


def needs_cuda(name):
    example = DOCUMENTED[name].__doc__.partition(">>>")[2]
    return bool(NEEDS_CUDA.search(example))


def check_example(function):
    """Its docstring has to have an example, which gives what it shows."""
    names, report = {"np": np, "torch": torch, "tc": tc}, []
    example = doctest.DocTestParser().get_doctest(function.__doc__, names, "example", None, None)
    failed, attempted = doctest.DocTestRunner().run(example, out=report.append)
    assert attempted and not failed, "".join(report)
