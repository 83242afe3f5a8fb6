"""What the build uses of torch beyond its public interface. It cannot import the package's own."""

from __future__ import annotations


def cuda_arch_flags() -> str | None:
    """torch.cuda.get_arch_list() is empty on a machine without a GPU."""
    import torch

    flags: str | None = torch._C._cuda_getArchFlags()
    return flags
