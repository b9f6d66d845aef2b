"""Rows of a table that are equal to the bit."""

from __future__ import annotations

import numpy as np

_MIXER = 0x9E3779B97F4A7C15  # odd, so that its powers lose no bit of what they multiply


def first_equal_rows(table: np.ndarray) -> np.ndarray:
    """For each row of an (N, C) array, the index of the first that equals it. A clash of hashes only hides a match."""
    words = np.ascontiguousarray(table).view(f"u{table.itemsize}")
    hashes = np.einsum("nc,c->n", words, np.cumprod(np.full(words.shape[1], _MIXER, np.uint64)))
    _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
    found = firsts[kinds]
    return np.where((words[found] == words).all(axis=1), found, np.arange(len(table)))
