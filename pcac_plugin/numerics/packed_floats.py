"""Floats from the small integers that splat formats keep, and back. Decoding relies on these (spec/packed.md)."""

from __future__ import annotations

import numpy as np

from pcac_plugin.model.splats import RUN_SPLATS

# The greatest code of each column of a compressed PLY.
RUN_TOPS = {"positions": (2047, 1023, 2047), "scale": (2047, 1023, 2047), "f_dc": (255, 255, 255)}
# The orders in which decoders add the squares of a quaternion's parts: PlayCanvas's, and Niantic's.
SUM_ORDERS = (0, 1, 2, 3), (0, 3, 2, 1)


def between_ends(ends: np.ndarray, codes: np.ndarray, tops: np.ndarray, start: int = 0) -> np.ndarray:
    """float32 (N, C), from the (runs, 2, C) values of the codes 0 and `tops`. Row 0 is number `start`."""
    low, high = ends[np.arange(start, start + len(codes)) // RUN_SPLATS].transpose(1, 0, 2)
    shares = codes / tops.astype(np.float64)
    return (low * (1 - shares) + high * shares).astype(np.float32)


def codes_in_runs(values: np.ndarray, tops: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends and the codes with which `between_ends` comes nearest to finite float32 values."""
    starts = np.arange(0, len(values), RUN_SPLATS)
    ends = np.stack([np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)], axis=1)
    low, high = ends.astype(np.float64)[np.arange(len(values)) // RUN_SPLATS].transpose(1, 0, 2)
    return ends, np.rint((values - low) / np.where(high > low, high - low, 1) * tops).astype(np.int16)


def unit_quaternions(missing: np.ndarray, others: np.ndarray, order: tuple[int, ...] = SUM_ORDERS[0]) -> np.ndarray:
    """float32 (N, 4). `missing` is the index of the part that makes the length 1, plus 4 if that is negative."""
    is_missing = missing[:, None] % 4 == np.arange(4)
    parts = np.zeros(is_missing.shape, np.float32)
    parts[~is_missing] = others.reshape(-1)
    with np.errstate(over="ignore"):
        a, b, c, d = np.square(parts).T[list(order)]
        sizes = np.sqrt(np.maximum(1 - (a + b + c + d), 0))
    parts[is_missing] = np.where(missing < 4, sizes, -sizes)
    return parts


def without_part(quaternions: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The arguments of `unit_quaternions`, for leaving out the parts at these places."""
    is_missing = places[:, None] == np.arange(4)
    return places + 4 * np.signbit(quaternions[is_missing]), quaternions[~is_missing].reshape(-1, 3)
