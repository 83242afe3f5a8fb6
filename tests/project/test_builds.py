"""A build without CUDA, which is what the CPU build of torch gets."""

import numpy as np
import pytest
import torch

import tensorconv_ext as tc


def test_a_device_array_is_refused_with_the_reason_and_not_fetched_through_the_host():
    class DeviceArray:
        __cuda_array_interface__ = np.ones(1).__array_interface__

        def __array__(self):
            return np.ones(1)

    if torch.version.cuda is None:
        with pytest.raises(TypeError, match="built without CUDA.*install a CUDA build of torch"):
            tc.as_tensor(DeviceArray())
    else:
        assert tc._C.why_no_cuda is None or "toolkit" in tc._C.why_no_cuda
