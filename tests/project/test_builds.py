"""A build without CUDA, which is what the CPU build of torch gets."""

import torch
from support.toolkits import Build


def test_a_device_array_is_refused_with_the_reason_and_not_fetched_through_the_host(tmp_path):
    # On some machines pip chooses a CUDA build of torch for this environment too.
    build = Build(tmp_path)
    build.build_without_cuda()
    advice = "pip install" if torch.version.cuda else "install a CUDA build of torch"
    assert advice in build.refuse_a_device_array()
