"""A build without CUDA, which is what the CPU build of torch gets."""

import torch
from support.toolkits import Build

from tensorconv_ext._build import cache


def test_a_device_array_is_refused_with_the_reason_and_not_fetched_through_the_host(tmp_path):
    build = Build(tmp_path)
    # On some machines pip chooses a CUDA build of torch for this environment too.
    if torch.version.cuda:
        build.build_without_cuda()
    else:
        build.environment |= {"TENSORCONV_CACHE_DIR": str(cache.directory())}
        del build.environment["TENSORCONV_CXXFLAGS"]
    advice = "pip install" if torch.version.cuda else "install a CUDA build of torch"
    assert advice in build.refuse_a_device_array()
