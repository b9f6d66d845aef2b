"""Rows of a table that are equal to the bit."""

from __future__ import annotations

import numpy as np

_MIXER = 0x9E3779B97F4A7C15  # odd, so that its powers lose no bit of what they multiply


def row_hashes(table: np.ndarray) -> np.ndarray:
    """A uint64 for each row of an (N, C) array."""
    return np.einsum("nc,c->n", _words(table), np.cumprod(np.full(table.shape[1], _MIXER, np.uint64)))


def equal_rows(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.equal(_words(one), _words(other)).all(axis=1)


def first_equal_rows(table: np.ndarray) -> np.ndarray:
    """For each row, the index of the first that equals it. A clash of hashes only hides a match."""
    _, firsts, kinds = np.unique(row_hashes(table), return_index=True, return_inverse=True)
    return np.where(equal_rows(table[firsts[kinds]], table), firsts[kinds], np.arange(len(table)))


def _words(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(table).view(f"u{table.itemsize}")
