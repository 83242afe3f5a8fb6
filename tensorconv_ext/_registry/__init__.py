"""Users' own classes as tensors."""
