"""A call into a library that is not simulated raises, and the user is told why."""

import cupy
import numpy as np
import pytest
from cupy_backends.cuda.libs import cusparse


@pytest.mark.parametrize(
    ("library", "call"),
    [
        ("cuFFT", lambda: cupy.fft.fft(cupy.asarray(np.ones(4, "c8")))),
        ("cuSOLVER", lambda: cupy.linalg.cholesky(cupy.asarray(np.eye(2)))),
        ("cuSPARSE", cusparse.create),
        ("cuBLAS", lambda: cupy.linalg.inv(cupy.asarray(np.eye(2)[None]))),
    ],
)
def test_the_call_raises_and_names_the_library(library, call, capfd):
    with pytest.raises(RuntimeError, match="NOT_SUPPORTED"):
        call()
    assert f"{library} is not simulated" in capfd.readouterr().err
