"""With no system toolkit, the wheels of the extra `cuda13` give a build with CUDA."""

import torch
from support.toolkits import Build


def test_a_build_without_them_says_what_to_install_and_is_replaced_once_they_are_there(tmp_path):
    build = Build(tmp_path)
    told = build.build_without_cuda()
    assert build.binary.name.endswith("-host.so") and "this build has no CUDA" in told
    command = f'pip install "cuda-toolkit[nvcc,cccl,crt,nvvm]=={torch.version.cuda}.*"'
    assert command in told and command in build.refuse_a_device_array()

    assert "warning" not in build.build()
    paths = build.cuda_paths()
    assert all("/nvidia/cu13/" in path for path in paths)
    assert {"nvcc", "include", "libcudart.so.13"} == {path.rpartition("/")[2] for path in paths}
    build.convert_a_cupy_array(13, "gather_kernel")
