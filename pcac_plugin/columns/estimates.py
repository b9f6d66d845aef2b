"""Rough costs in bits a value, from a sample of rows, by which the encoder chooses without coding."""

from __future__ import annotations

import numpy as np

from pcac_plugin.columns.forms import units_of
from pcac_plugin.columns.grids import spread_sample
from pcac_plugin.columns.residuals import Digits
from pcac_plugin.columns.scene import Context, Scene
from pcac_plugin.columns.trees import MAX_GAIN, Guide, guide_values

SAMPLE = 1536

_BINS = 9
_WINDOW = 4200  # rows to look back for the scan line before
_PROBES = 32


def sample_rows(scene: Scene, context: Context) -> np.ndarray:
    """(4, SAMPLE) rows: some of the scene's, and the first three neighbours of each."""
    layout = scene.layout
    slots = np.arange(min(SAMPLE, layout.count)) * (2654435761 if layout.count > SAMPLE else 1) % layout.count
    return layout.rows[np.vstack([slots, scene.neighbors(context).slots[:3, slots]])].astype(np.intp)


def predicted_bits(sample: np.ndarray, digits: Digits = Digits(), guide: np.ndarray | None = None) -> float:
    """The cost of values (4, n), as `sample_rows` gives them, under the better of two simple predictions."""
    sample = sample.astype(np.float64)
    if guide is not None:
        ratios = guide[0] / np.where(guide[1:], guide[1:], np.inf)
        sample[1:] *= np.where(ratios > 0, ratios, 1)
    first = sample[0] - sample[1]
    errors = np.abs([first, first - (sample[1] - sample[2]), first - (sample[1] - sample[3])])
    if digits.count:
        errors /= units_of(sample[0], digits)
    return float(np.log2(1 + 2 * errors.astype(np.float32)).sum(axis=1).min()) / len(first) + 0.6


def guided_bits(
    sample: np.ndarray, digits: Digits, guide: Guide, siblings: list[np.ndarray], radius: float = 0
) -> float:
    if guide == Guide.NONE:
        return predicted_bits(sample, digits)
    return predicted_bits(sample, digits, guide_values(guide, [each.astype(np.float64) for each in siblings], radius))


def entropy(counts: np.ndarray) -> float:
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log2(shares)).sum())


def typical_change(sample: np.ndarray) -> float:
    """The mean of log2(1 + change) from the first neighbour."""
    return float(np.log2(1 + np.abs(sample[0].astype(np.float64) - sample[1])).mean())


def gains(sample: np.ndarray, siblings: list[np.ndarray]) -> tuple[int, ...]:
    """The powers of two that bring each sibling's changes to about the size of the sample's."""
    change = typical_change(sample)
    return tuple(min(max(round(change - typical_change(sibling)), -MAX_GAIN), MAX_GAIN) for sibling in siblings)


def bits_lost(values: np.ndarray, order: np.ndarray) -> float:
    """How many more bits a row's changes take in `order` than as the rows stand, in the columns where they take more."""
    if not values.size:
        return 0.0
    at = spread_sample(np.arange(len(order) - 1), 512)
    with np.errstate(all="ignore"):
        pairs = values[[[order[at], order[at] - 1], [order[at], order[at + 1]]]].real.astype(np.float64)
        changes = np.nan_to_num(np.abs(pairs[:, 0] - pairs[:, 1]), posinf=0).reshape(2, len(at), -1)
        least = np.min(changes, axis=(0, 1), where=changes > 0, initial=1e300)
        given, moved = (np.log2(changes + least) - np.log2(least)).mean(axis=1)
    return float(np.nansum(np.maximum(moved - given, 0)))


def signature(sample: np.ndarray) -> np.ndarray:
    """Each value's change from its first neighbour, in one of a few bins by direction and size."""
    changes = sample[0].astype(np.float64) - sample[1]
    sizes = np.sort(np.abs(changes[changes != 0]))
    if not len(sizes):
        return np.zeros(len(changes), np.intp)
    bins = (
        np.searchsorted(sizes[[len(sizes) * 2 // 5, len(sizes) * 3 // 4, len(sizes) * 15 // 16]], np.abs(changes)) + 1
    )
    return bins * np.sign(changes).astype(np.intp) + _BINS // 2


def shared_bits(first: np.ndarray, second: np.ndarray) -> float:
    """The mutual information of two signatures, less what chance gives."""
    joint = np.bincount(first * _BINS + second, minlength=_BINS**2).reshape(_BINS, _BINS)
    rows, columns = joint.sum(axis=1), joint.sum(axis=0)
    chance = 0.72 * (np.count_nonzero(rows) - 1) * (np.count_nonzero(columns) - 1) / len(first)
    return entropy(rows) + entropy(columns) - entropy(joint.ravel()) - chance


def follows_twins(sample: np.ndarray, siblings: list[np.ndarray]) -> bool:
    """Whether rows that agree in their siblings agree in value far more often than neighbours do."""
    order = np.lexsort(siblings)
    twins = np.logical_and.reduce([np.diff(sibling[order]) == 0 for sibling in siblings])
    if np.count_nonzero(twins) < len(order) / 16:
        return False
    return bool(np.mean(np.diff(sample[0][order])[twins] == 0) > max(np.mean(sample[0] == sample[1]) + 0.2, 0.6))


def scan_pattern(positions: np.ndarray) -> tuple[int, float]:
    """The length of the scan lines, or 0; and how many times farther the row before is than the nearest earlier one."""
    window = min(_WINDOW, len(positions) // 3)
    if window < 16:
        return 0, 1.0
    with np.errstate(all="ignore"):
        probes = spread_sample(np.arange(window, len(positions), 7), 4 * _PROBES)
        probes = probes[np.isfinite(positions[probes]).all(axis=1)][:_PROBES]
        squares = np.empty((len(probes), window), np.float32)
        for square, probe in zip(squares, probes, strict=True):
            offsets = np.subtract(
                positions[probe - window : probe].T, positions[probe, :, None], dtype=np.float64, order="C"
            )
            square[::-1] = np.einsum("ij,ij->j", offsets, offsets)
        squares[~(squares > 0)] = np.inf
        if not len(probes):
            return 0, 1.0
        excess = np.nan_to_num(squares[:, 0] / squares.min(axis=1), nan=1, posinf=1)
    lags, votes = np.unique(squares[:, 7:].argmin(axis=1) + 8, return_counts=True)
    votes[lags < 12] = 0
    return int(lags[votes.argmax()]) * int(votes.max() > len(probes) / 4), float(np.sqrt(np.median(excess)))
