"""Figure 1 of the paper: points and colours to a reference stream and a coefficient stream, and back."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from pcac_plugin.coders.paper.blocks import BlockBases, Blocks, analyze, find_blocks, learn_bases, synthesize
from pcac_plugin.coders.paper.references import References, close_gaps, find_references
from pcac_plugin.coders.paper.symbols import SymbolCoder
from pcac_plugin.container.header import LossyColor

REFERENCE_STEPS = (2.0, 1.5, 1.5)  # times q / sqrt(points a reference), for Y, Cb and Cr
FIT_ROUNDS = 4  # of moving the references' values towards their least-squares fit

_FIT_RELAXATION = 1.7  # each round overshoots, as in successive over-relaxation, so that few are enough
_LEAST_ENERGY = 0.25  # in squared steps: a block with less quantises to zero in any basis
_CODED_ANYWAY = 25.0  # a residual whose variance is q^2 / this is about as likely to be coded as not


def encode(points: np.ndarray, rgb: np.ndarray, lossy: LossyColor) -> tuple[list[bytes], np.ndarray]:
    """The two streams for finite float64 points and RGB in 0..255, and the RGB that they decode to."""
    points, references, blocks = _partition(points, lossy.r)
    colors, steps = to_ycbcr(rgb), _reference_steps(references, lossy.q)
    levels = np.rint(_fit_references(colors, references, lossy.q) / steps)
    reference_coder = SymbolCoder(len(levels))
    prediction = _code_references(reference_coder, np.diff(levels, axis=0, prepend=0), references, lossy.q)

    values = (colors - prediction)[blocks.rows] / lossy.q
    may_matter = _peak_energies(values, blocks) >= _LEAST_ENERGY
    bases = list(learn_bases(points, prediction, blocks, may_matter, lossy))
    for slots, vectors in bases:
        values[slots] = analyze(vectors, values[slots])
    coefficient_coder = SymbolCoder(len(values))
    coefficients = coefficient_coder.code_coefficients(values, blocks.sizes)
    streams = [reference_coder.finish(), coefficient_coder.finish()]
    return streams, _reconstruct(prediction, coefficients * lossy.q, blocks, bases)


def decode(streams: Sequence[bytes], points: np.ndarray, lossy: LossyColor) -> np.ndarray:
    """RGB in 0..255. Any bytes decode to something."""
    points, references, blocks = _partition(points, lossy.r)
    unknown = np.zeros((len(references.rows), 3))
    prediction = _code_references(SymbolCoder(len(unknown), streams[0]), unknown, references, lossy.q)
    unknown = np.zeros((len(blocks.rows), 3))
    coefficients = SymbolCoder(len(unknown), streams[1]).code_coefficients(unknown, blocks.sizes)
    bases = learn_bases(points, prediction, blocks, _peak_energies(coefficients, blocks) > 0, lossy)
    return _reconstruct(prediction, coefficients * lossy.q, blocks, bases)


def to_ycbcr(rgb: np.ndarray) -> np.ndarray:
    """BT.709, with chroma centred on zero."""
    red, green, blue = rgb.T.astype(np.float64)
    luma = 0.2126 * red + 0.7152 * green + 0.0722 * blue
    return np.stack([luma, (blue - luma) / 1.8556, (red - luma) / 1.5748], axis=1)


def to_rgb(ycbcr: np.ndarray) -> np.ndarray:
    """The inverse, as float32 in 0..255."""
    luma, cb, cr = ycbcr.T
    red, blue = luma + 1.5748 * cr, luma + 1.8556 * cb
    green = (luma - 0.2126 * red - 0.0722 * blue) / 0.7152
    return np.clip(np.stack([red, green, blue], axis=1), 0, 255).astype(np.float32)


def _partition(points: np.ndarray, r: float) -> tuple[np.ndarray, References, Blocks]:
    points = close_gaps(points, r)
    references = find_references(points, r)
    return points, references, find_blocks(points, references)


def _reference_steps(references: References, q: float) -> np.ndarray:
    """A reference's error spreads over its block, so the larger the blocks, the finer its step."""
    return q * np.minimum(np.array(REFERENCE_STEPS) * math.sqrt(len(references.rows) / len(references.nearest)), 1)


def _code_references(coder: SymbolCoder, differences: np.ndarray, references: References, q: float) -> np.ndarray:
    """Write or read eq. 23, and return eq. 1's prediction of every point."""
    levels = np.cumsum(coder.code_differences(differences), axis=0)
    return references.predict(levels * _reference_steps(references, q))


def _fit_references(colors: np.ndarray, references: References, q: float) -> np.ndarray:
    """The values to give the references: their own colours, moved to predict the points whose residual is lost."""
    values, (rows, nearest, weights) = colors[references.rows], references
    if not FIT_ROUNDS:
        return values
    predictor = sparse.csr_array((weights.ravel(), nearest.ravel(), 3 * np.arange(len(colors) + 1)))
    owners = nearest[:, 0]
    squares = np.stack([np.bincount(owners, channel) for channel in np.square(colors - predictor @ values).T], axis=1)
    importance = (q * q / (q * q + _CODED_ANYWAY * squares / np.bincount(owners)[:, None]))[owners]
    importance[rows] = 1
    mass = predictor.T @ importance
    values = predictor.T @ (importance * colors) / mass
    for _ in range(FIT_ROUNDS - 1):
        values += _FIT_RELAXATION * (predictor.T @ (importance * (colors - predictor @ values))) / mass
    return values


def _peak_energies(values: np.ndarray, blocks: Blocks) -> np.ndarray:
    """Each block's sum of squares in its strongest channel."""
    return np.add.reduceat(np.square(values), blocks.starts).max(axis=1)


def _reconstruct(
    colors: np.ndarray, coefficients: np.ndarray, blocks: Blocks, bases: Iterable[BlockBases]
) -> np.ndarray:
    for slots, vectors in bases:
        colors[blocks.rows[slots]] += synthesize(vectors, coefficients[slots])
    return to_rgb(colors)
