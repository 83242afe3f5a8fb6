"""What the build uses of torch beyond its public interface. It cannot import the package's own."""

from __future__ import annotations


def cuda_arch_flags() -> str | None:
    """None if torch does not tell. torch.cuda.get_arch_list() is empty without a GPU."""
    import torch

    flags: str | None = getattr(torch._C, "_cuda_getArchFlags", lambda: None)()
    return flags
