"""How the encoder finds the grid that floats lie on: whole numbers, colour levels, decimal text, or just their bits.

The search looks at a sample and may be wrong, which costs bytes but never exactness.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from pcac_plugin.coders.integers.digits import LIMIT, Digits, units_of
from pcac_plugin.coders.integers.grids import Grid, Quantizer, ordinals, step_grid
from pcac_plugin.coders.integers.sampling import sample_of

_SAMPLE = 128
_LATTICE_SAMPLE = 4096
_COMMON = (
    Grid(),
    Grid(divisor=255.0),
    Grid(factor=1 / 255),
    Grid(factor=float(np.float32(1 / 255))),
    Grid(divisor=65535.0),
)
_PLACES = (10 ** np.arange(19)).astype(np.float64)[:, None]
_OUTLIER = 16.0  # values this many times larger than nearly all others do not set the grid
_MOSTLY = 0.9


def find_quantizer(values: np.ndarray, hints: Sequence[Grid] = ()) -> Quantizer:
    """The cheapest grid for floats of any shape. `hints` are tried first."""
    sample = _finite(sample_of(values, _SAMPLE))
    if len(sample) < _SAMPLE / 4 < len(values):
        sample = sample_of(_finite(values), _SAMPLE)
    if not len(sample):
        return Quantizer(Grid(ordinal=True))
    single = sample.itemsize == 8 and np.mean(sample.astype(np.float32) == sample) > _MOSTLY
    narrow = sample.astype(np.float32) if single else sample
    spacing = np.spacing(np.abs(narrow)).astype(np.float64)
    for grid in (_COMMON[0], *hints, *_COMMON[1:]):
        for quantizer in (Quantizer(grid), Quantizer(grid._replace(single=True)))[: 1 + single]:
            if spacing.min() * 2 < grid.factor / grid.divisor and quantizer.fits(sample):
                return quantizer
    candidates = [_binary(values, narrow), *_decimal(narrow), *_lattices(values, narrow)]
    finest = float(np.sort(spacing)[len(spacing) // 2])
    candidates[1:] = [
        quantizer
        for quantizer in candidates[1:]
        if quantizer.digits.count or quantizer.grid.factor > finest * quantizer.grid.divisor
    ]
    grid, digits = (
        min(candidates, key=lambda quantizer: _bits_per_value(quantizer, narrow)) if candidates[1:] else candidates[0]
    )
    return Quantizer(grid._replace(single=bool(single)), digits)


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _bits_per_value(quantizer: Quantizer, sample: np.ndarray) -> float:
    """The cost of the grid's fineness, up to a constant, and of its corrections."""
    sample = sample[sample != 0]
    if not len(sample):
        return 0.0
    grid, integers = quantizer.grid, quantizer.integers(sample)[0]
    if grid.ordinal:
        return 1 - float(np.log2(np.spacing(np.abs(sample)).astype(np.float64).clip(max=1e300)).mean())
    steps = (
        np.log2(units_of(integers.astype(np.float64), quantizer.digits))
        + math.log2(grid.factor)
        - math.log2(grid.divisor)
    )
    misses = np.abs((ordinals(sample) - ordinals(grid.floats(integers, sample.dtype))).astype(np.float64))
    return float(np.mean(np.log2(1 + misses) + 2 * (misses > 0) - steps))


def _top(values: np.ndarray, sample: np.ndarray) -> float:
    """The greatest size that the grid should reach."""
    usual = float(np.sort(np.abs(sample))[-1 - len(sample) // 64])
    greatest = float(np.fmax.reduce(np.abs(values), axis=None))
    return min(greatest, usual * _OUTLIER) if usual else greatest


def _binary(values: np.ndarray, sample: np.ndarray) -> Quantizer:
    """Fixed point, with the significant bits that the floats have."""
    mantissa, top = np.finfo(sample.dtype).nmant, _top(values, sample)
    sizes = np.abs(sample[sample != 0]).astype(np.float64)
    if not len(sizes) or not 1e-250 < top < 1e250:
        return Quantizer(Grid(ordinal=True))
    used = int(np.bitwise_or.reduce(values.astype(sample.dtype, copy=False).view(f"u{sample.itemsize}"), axis=None))
    digits = mantissa + 1 - min((used & -used).bit_length() - 1, mantissa)
    spare = 60 - digits if digits > 40 else 24  # binades below the top that keep all their bits
    if np.mean(sizes < top * 2.0**-spare) > 1 / 4:
        return Quantizer(Grid(ordinal=True))
    return Quantizer(Grid(factor=2.0 ** (math.frexp(top)[1] - digits - spare)), Digits(2, digits))


def _decimal(sample: np.ndarray) -> Iterator[Quantizer]:
    """Text with a fixed number of decimal places, or of significant digits."""
    exact = sample.astype(np.float64)
    scaled = np.rint(exact * _PLACES)
    for fits in ((scaled / _PLACES).astype(sample.dtype) == sample, _is_near(scaled / _PLACES, sample, 2)):
        for places in np.flatnonzero(fits.mean(axis=1) > _MOSTLY)[:1]:
            common = max(int(np.gcd.reduce(np.clip(scaled[places, fits[places]], -LIMIT, LIMIT).astype(np.int64))), 1)
            yield Quantizer(Grid(divisor=float(_PLACES[places, 0])))
            yield Quantizer(Grid(factor=common / float(_PLACES[places, 0])))
    usable = (exact != 0) & (np.abs(exact) < 1e15)
    if usable.any():
        yield from _significant_digits(sample[usable])


def _significant_digits(sample: np.ndarray) -> Iterator[Quantizer]:
    exact = sample.astype(np.float64)
    exponents = np.floor(np.log10(np.abs(exact))).clip(-22, None)
    scales = _PLACES[1:12] / 10.0**exponents
    for index in np.flatnonzero(_is_near(np.rint(exact * scales) / scales, sample, 0.6).mean(axis=1) > _MOSTLY)[:1]:
        digits = int(index) + 2
        places = min(digits + 2 - int(exponents.min()), 12 - int(exponents.max()))
        if 0 <= places <= 22:
            yield Quantizer(Grid(divisor=float(10**places)), Digits(10, digits))


def _is_near(approximations: np.ndarray, sample: np.ndarray, spacings: float) -> np.ndarray:
    return np.abs(approximations - sample) <= np.spacing(np.abs(sample)).astype(np.float64) * max(
        spacings, 2 * (sample.itemsize == 8)
    )


def _lattices(values: np.ndarray, sample: np.ndarray) -> Iterator[Quantizer]:
    """Any step and offset, from the gaps between sorted values."""
    points = np.unique(_finite(sample_of(values, _LATTICE_SAMPLE))).astype(np.float64)
    gaps = np.diff(points)
    if len(gaps) < 8 or not 1e-30 < (step := float(gaps.min())) < 1e30:
        return
    if np.count_nonzero(gaps < step * 1.01) < 3 or step < 4 * np.spacing(np.abs(sample).max()):
        return
    for reach in (1.5, 16, 256, np.inf):
        short = gaps[gaps < reach * step]
        step = float(short.sum() / np.rint(short / step).sum())
    if 1e-30 < step < 1e30:
        rounded = float(f"{step:.5g}")
        yield from (Quantizer(grid) for grid in (step_grid(rounded), Grid(divisor=float(f"{1 / step:.5g}"))))
        yield from (Quantizer(Grid(factor=factor, offset=float(points[0]))) for factor in (rounded, step))
