"""Make an array of metadata, such as a mesh's faces, easy to deflate (spec/container.md, "Arrays").

An integer that occurred a moment ago, as a shared corner does, becomes the distance back to it. The others become
differences. What is left is stored as byte planes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pcac_plugin.container.deflate import deflate

_WINDOW = 32
_LAGS = (0, 1, 2, 3, 4, 6)  # triangles and quads repeat at these
_FEW_VALUES, _SAMPLE_VALUES = 64, 6000


class Filter(NamedTuple):
    repeats: bool = False
    lag: int = 0  # to the value that a difference is from, or 0 for no differences


def filter_array(array: np.ndarray) -> tuple[Filter, list[bytes]]:
    """The filter that suits the array, and the pieces that it makes of it."""
    flat = np.ascontiguousarray(array).reshape(-1)
    chosen = Filter()
    if flat.dtype.kind in "iu" and len(flat) > _FEW_VALUES:
        sample = flat[max(len(flat) - _SAMPLE_VALUES, 0) // 2 :][:_SAMPLE_VALUES]
        filters = (Filter(repeats, lag) for repeats in (False, True) for lag in _LAGS)
        chosen = min(filters, key=lambda candidate: len(deflate(_apply(candidate, sample))))
    return chosen, _apply(chosen, flat)


def restore_array(take: Callable[[int], bytes], dtype: np.dtype, count: int, used: Filter) -> np.ndarray:
    """A flat array from the bytes that `take` gives. Raises ValueError if they make none."""
    if any(used) and (dtype.kind not in "iu" or not 0 <= used.lag <= 255):
        raise ValueError(f"an array of {dtype} cannot have the filter {tuple(used)}")
    back = np.frombuffer(take(count if used.repeats else 0), np.uint8)
    planes = np.frombuffer(take((count - int(np.count_nonzero(back))) * dtype.itemsize), np.uint8)
    fresh = planes.reshape(dtype.itemsize, -1).T.copy().reshape(-1).view(dtype)
    if dtype.kind == "U" and np.any(fresh.view(dtype.str[0] + "u4") > 0x10FFFF):
        raise ValueError("an array of text holds no text")
    if used.lag:
        fresh = _sums(fresh.view(f"<u{dtype.itemsize}"), used.lag).astype(dtype)
    return fresh[_origins(back)] if used.repeats else fresh


def _apply(chosen: Filter, flat: np.ndarray) -> list[bytes]:
    pieces = []
    if chosen.repeats:
        back = np.zeros(len(flat), np.uint8)
        for distance in range(_WINDOW, 0, -1):
            np.copyto(back[distance:], distance, where=flat[distance:] == flat[:-distance])
        pieces, flat = [back.tobytes()], flat[back == 0]
    if chosen.lag:
        flat = _differences(flat, chosen.lag)
    planes = flat.view(np.uint8).reshape(-1, flat.itemsize).T
    return pieces + ([plane.tobytes() for plane in planes] if flat.itemsize <= 8 else [planes.tobytes()])


def _differences(flat: np.ndarray, lag: int) -> np.ndarray:
    """They wrap around, and have their sign in the lowest bit."""
    signed = flat.astype(f"i{flat.itemsize}")
    signed[lag:] -= signed[:-lag].copy()
    return ((signed << 1) ^ (signed >> 8 * flat.itemsize - 1)).astype(f"<u{flat.itemsize}")


def _sums(folded: np.ndarray, lag: int) -> np.ndarray:
    differences = np.pad((folded >> 1) ^ -(folded & 1), (0, -len(folded) % lag))
    return differences.reshape(-1, lag).cumsum(axis=0, dtype=folded.dtype.type).ravel()[: len(folded)]


def _origins(back: np.ndarray) -> np.ndarray:
    """For each value, which of the fresh ones it is. Each pass halves every chain of repeats."""
    source = np.arange(len(back)) - back
    if source.min(initial=0) < 0:
        raise ValueError("an array repeats a value from before its start")
    chained = np.flatnonzero(back)
    while len(chained := chained[back[source[chained]] > 0]):
        source[chained] = source[source[chained]]
    return (np.cumsum(back == 0) - 1)[source]
