"""Generates arrays with any strides, byte order and alignment."""

import numpy as np
from hypothesis import strategies as st

from support.arrays import NUMPY_DTYPES, misaligned, packed_field, sample


@st.composite
def strided_arrays(draw):
    dtype = np.dtype(draw(st.sampled_from(NUMPY_DTYPES))).newbyteorder(draw(st.sampled_from("<>")))
    lengths = st.sampled_from([1, 2, 3, 4, 5, 8, 16, 17, 70, 1100])
    shape = draw(st.lists(lengths, min_size=1, max_size=4).filter(lambda s: np.prod(s) < 30_000))
    array = draw(st.sampled_from([np.asarray, np.asarray, misaligned, packed_field]))(
        sample(dtype, shape)
    )
    steps = st.sampled_from([1, 1, 1, -1, -1, 2, -2, 3])
    array = array[tuple(slice(None, None, draw(steps)) for _ in shape)]
    if draw(st.integers(0, 9)) == 0:
        array = np.broadcast_to(array, (3, *array.shape))
    return array.transpose(draw(st.permutations(range(array.ndim))))
