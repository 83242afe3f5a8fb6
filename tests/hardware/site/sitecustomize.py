"""numba-cuda 0.30 compiles no kernel beside NumPy 2.5, which has dropped this name."""

import numpy

vars(numpy).setdefault("row_stack", numpy.vstack)
