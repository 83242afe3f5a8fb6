"""A model-based search for races between CuPy, Numba and torch, on the simulator."""
