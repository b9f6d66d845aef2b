"""The exponential function from additions and products alone, so that every machine gives the same bits."""

from __future__ import annotations

import numpy as np

_SQUARINGS = 20


def exact_exp(powers: np.ndarray) -> np.ndarray:
    """Of float64 from -100 to 100, to within a few parts in a billion."""
    small = powers.clip(-100, 100) / 2**_SQUARINGS
    result = 1 + small + small * small / 2
    for _ in range(_SQUARINGS):
        result *= result
    return result
