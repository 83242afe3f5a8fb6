"""Pillow images in every mode."""

import numpy as np
import PIL.Image

MODES = PIL.Image.MODES


def noise(mode, size=(37, 23)):
    raw = np.random.default_rng(0).bytes(size[0] * size[1] * 4)
    if mode == "F":
        raw = np.random.default_rng(0).random(size[0] * size[1], np.float32).tobytes()
    return PIL.Image.frombytes(mode, size, raw)
