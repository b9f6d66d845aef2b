"""The encoder's choices for colour: the bases, how many components each level needs, and what is worth repeating."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin.coders.splats.settings import MOST_LEVEL, Settings
from pcac_plugin.coders.splats.stream import Colors
from pcac_plugin.numerics.rows import first_equal_rows

_BRIGHTEST = 512.0  # of a value, so that amounts stay within the stream's limit. 2 is already white
_OUTLIER = 2.0  # larger values count as this much when the basis is chosen
_LUMA_AND_CHROMA = np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])
_BASIS_BITS = 4, 7  # for few splats and for many
_LEAST_GAIN = 2.0**-6  # in squared steps a splat: a component that would lower the error by less is left out
_REPEAT_BITS = 6  # naming an earlier splat costs about twice this, but it also brings finer steps
_LEAST_REPEATS = 0.01  # of the splats


def plan_colors(harmonics: np.ndarray, levels: np.ndarray, settings: Settings) -> tuple[Settings, Colors]:
    """`harmonics` are those of `Splats`, and `levels` are not yet rounded."""
    count = len(levels)
    bits = int(np.clip(math.log2(count) / 2 - 1, *_BASIS_BITS))
    base, rest = (part.reshape(count, -1).clip(-_BRIGHTEST, _BRIGHTEST) for part in np.split(harmonics, [1], axis=1))
    fineness = np.exp2(-levels * settings.color_stride).astype(np.float32)[:, None]
    base_basis, base = _in_basis(base, _LUMA_AND_CHROMA, bits)
    basis, amounts = _in_basis(rest, _principal_axes(rest.clip(-_OUTLIER, _OUTLIER) * fineness.clip(0, 2)), bits)

    squares = np.square(amounts * (fineness * 2**-settings.harmonics_step))  # in steps
    counts = _component_counts(squares, np.rint(levels).astype(np.intp) + MOST_LEVEL)
    kinds = _kinds(rest, squares)
    components, has_repeats = int(counts[0]), np.count_nonzero(kinds != np.arange(count)) > _LEAST_REPEATS * count
    colors = Colors(base_basis, basis[:components], counts, base, amounts[:, :components], kinds)
    return settings._replace(basis_unit=-bits, components=components, has_repeats=float(has_repeats)), colors


def _principal_axes(values: np.ndarray) -> np.ndarray:
    """The rows of the Karhunen-Loeve transform, the strongest first."""
    return np.linalg.eigh((values.T @ values).astype(np.float64))[1].T[::-1]


def _in_basis(values: np.ndarray, axes: np.ndarray, bits: int) -> tuple[np.ndarray, np.ndarray]:
    """The axes rounded to integers, and the amounts of them that give the values."""
    basis = np.rint(axes * 2**bits).astype(np.int64)
    return basis, values @ np.linalg.inv(basis / 2**bits).astype(np.float32)


def _component_counts(squares: np.ndarray, contexts: np.ndarray) -> np.ndarray:
    """For each level, the components up to the last that pays. A finer level never has fewer."""
    counts = np.zeros(2 * MOST_LEVEL + 1, np.int64)
    for context in np.flatnonzero(np.bincount(contexts)):
        gains = np.maximum(squares[contexts == context] - 0.5, 0).mean(axis=0)
        counts[context] = np.flatnonzero(gains > _LEAST_GAIN).max(initial=-1) + 1
    return np.maximum.accumulate(counts[::-1])[::-1]


def _kinds(rest: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """For each splat, the first that has its harmonics. One that is cheaper to code than to name stands alone."""
    kinds = np.arange(len(rest))
    costly = np.flatnonzero(np.log2(1 + 4 * squares).sum(axis=1) / 2 > _REPEAT_BITS)
    if len(costly):
        kinds[costly] = costly[first_equal_rows(rest[costly])]
    return kinds
