"""Finding many integers in a short table, several times as fast as a binary search."""

from __future__ import annotations

import numpy as np

_GOLDEN = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio: Fibonacci hashing
_SPARE_BITS = 5  # a slot for each entry, and 31 to spare


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For sorted values: each of them once, and where its run starts."""
    is_new = np.empty(len(values), bool)
    is_new[0] = True
    np.not_equal(values[1:], values[:-1], out=is_new[1:])
    starts = is_new.nonzero()[0]
    return values.take(starts), starts


def look_up(entries: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An index into `entries` for each value, and the places of the values for which it is wrong.

    It is wrong for those that are no entry, and for a few whose entry lost its slot to a later one.
    """
    bits = min(len(entries).bit_length() + _SPARE_BITS, 18)
    slots = np.zeros(1 << bits, np.min_scalar_type(len(entries)))
    slots[_hash(entries, bits)] = np.arange(len(entries))
    indices = slots.take(_hash(values, bits))
    return indices, (entries.take(indices) != values).nonzero()[0]


def indices_in(entries: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The int32 index of each value in ascending `entries`, which hold them all."""
    indices, wrong = look_up(entries, values)
    indices = indices.astype(np.int32)
    indices[wrong] = entries.searchsorted(values.take(wrong))
    return indices


def _hash(values: np.ndarray, bits: int) -> np.ndarray:
    width = 8 * values.itemsize
    hashes = values.view(f"u{values.itemsize}") * (_GOLDEN >> 64 - width)
    hashes >>= width - bits
    return hashes.view(values.dtype)
