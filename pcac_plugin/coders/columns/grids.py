"""How the encoder finds the grid that floats lie on: whole numbers, colour levels, decimal text, or just their bits.

The search looks at a sample and may be wrong, which costs bytes but never exactness.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from pcac_plugin.coders.columns.forms import Form, Grid, ordinals, step_form, units_of
from pcac_plugin.coders.columns.residuals import LIMIT, Digits

_SAMPLE = 128
_LATTICE_SAMPLE = 4096
_COMMON = (
    Form(),
    Form(divisor=255.0),
    Form(factor=1 / 255),
    Form(factor=float(np.float32(1 / 255))),
    Form(divisor=65535.0),
)
_PLACES = (10 ** np.arange(19)).astype(np.float64)[:, None]
_OUTLIER = 16.0  # values this many times larger than nearly all others do not set the grid
_MOSTLY = 0.9


@functools.lru_cache(64)
def spread(count: int, size: int) -> np.ndarray:
    """Up to `size` numbers below `count`, from all over and at no regular interval. Do not change them."""
    if count <= size:
        return np.arange(count)
    return (np.arange(size) * count + np.random.default_rng(0).integers(count, size=size)) // size


def spread_sample(values: np.ndarray, size: int) -> np.ndarray:
    return values[spread(len(values), size)]


def find_grid(values: np.ndarray, hints: Sequence[Form] = ()) -> Grid:
    """The cheapest grid for floats of any shape. `hints` are tried first."""
    sample = _finite(spread_sample(values, _SAMPLE))
    if len(sample) < _SAMPLE / 4 < len(values):
        sample = spread_sample(_finite(values), _SAMPLE)
    if not len(sample):
        return Grid(Form(ordinal=True))
    single = sample.itemsize == 8 and np.mean(sample.astype(np.float32) == sample) > _MOSTLY
    narrow = sample.astype(np.float32) if single else sample
    spacing = np.spacing(np.abs(narrow)).astype(np.float64)
    for form in (_COMMON[0], *hints, *_COMMON[1:]):
        for grid in (Grid(form), Grid(form._replace(single=True)))[: 1 + single]:
            if spacing.min() * 2 < form.factor / form.divisor and grid.fits(sample):
                return grid
    candidates = [_binary(values, narrow), *_decimal(narrow), *_lattices(values, narrow)]
    finest = float(np.sort(spacing)[len(spacing) // 2])
    candidates[1:] = [
        grid for grid in candidates[1:] if grid.digits.count or grid.form.factor > finest * grid.form.divisor
    ]
    form, digits = min(candidates, key=lambda grid: _bits_per_value(grid, narrow)) if candidates[1:] else candidates[0]
    return Grid(form._replace(single=bool(single)), digits)


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _bits_per_value(grid: Grid, sample: np.ndarray) -> float:
    """The cost of the grid's fineness, up to a constant, and of its corrections."""
    sample = sample[sample != 0]
    if not len(sample):
        return 0.0
    form, integers = grid.form, grid.integers(sample)[0]
    if form.ordinal:
        return 1 - float(np.log2(np.spacing(np.abs(sample)).astype(np.float64).clip(max=1e300)).mean())
    steps = (
        np.log2(units_of(integers.astype(np.float64), grid.digits)) + math.log2(form.factor) - math.log2(form.divisor)
    )
    misses = np.abs((ordinals(sample) - ordinals(form.floats(integers, sample.dtype))).astype(np.float64))
    return float(np.mean(np.log2(1 + misses) + 2 * (misses > 0) - steps))


def _top(values: np.ndarray, sample: np.ndarray) -> float:
    """The greatest size that the grid should reach."""
    usual = float(np.sort(np.abs(sample))[-1 - len(sample) // 64])
    greatest = float(np.fmax.reduce(np.abs(values), axis=None))
    return min(greatest, usual * _OUTLIER) if usual else greatest


def _binary(values: np.ndarray, sample: np.ndarray) -> Grid:
    """Fixed point, with the significant bits that the floats have."""
    mantissa, top = np.finfo(sample.dtype).nmant, _top(values, sample)
    sizes = np.abs(sample[sample != 0]).astype(np.float64)
    if not len(sizes) or not 1e-250 < top < 1e250:
        return Grid(Form(ordinal=True))
    used = int(np.bitwise_or.reduce(values.astype(sample.dtype, copy=False).view(f"u{sample.itemsize}"), axis=None))
    digits = mantissa + 1 - min((used & -used).bit_length() - 1, mantissa)
    spare = 60 - digits if digits > 40 else 24  # binades below the top that keep all their bits
    if np.mean(sizes < top * 2.0**-spare) > 1 / 4:
        return Grid(Form(ordinal=True))
    return Grid(Form(factor=2.0 ** (math.frexp(top)[1] - digits - spare)), Digits(2, digits))


def _decimal(sample: np.ndarray) -> Iterator[Grid]:
    """Text with a fixed number of decimal places, or of significant digits."""
    exact = sample.astype(np.float64)
    scaled = np.rint(exact * _PLACES)
    for fits in ((scaled / _PLACES).astype(sample.dtype) == sample, _is_near(scaled / _PLACES, sample, 2)):
        for places in np.flatnonzero(fits.mean(axis=1) > _MOSTLY)[:1]:
            common = max(int(np.gcd.reduce(np.clip(scaled[places, fits[places]], -LIMIT, LIMIT).astype(np.int64))), 1)
            yield Grid(Form(divisor=float(_PLACES[places, 0])))
            yield Grid(Form(factor=common / float(_PLACES[places, 0])))
    usable = (exact != 0) & (np.abs(exact) < 1e15)
    if usable.any():
        yield from _significant_digits(sample[usable])


def _significant_digits(sample: np.ndarray) -> Iterator[Grid]:
    exact = sample.astype(np.float64)
    exponents = np.floor(np.log10(np.abs(exact))).clip(-22, None)
    scales = _PLACES[1:12] / 10.0**exponents
    for index in np.flatnonzero(_is_near(np.rint(exact * scales) / scales, sample, 0.6).mean(axis=1) > _MOSTLY)[:1]:
        digits = int(index) + 2
        places = min(digits + 2 - int(exponents.min()), 12 - int(exponents.max()))
        if 0 <= places <= 22:
            yield Grid(Form(divisor=float(10**places)), Digits(10, digits))


def _is_near(approximations: np.ndarray, sample: np.ndarray, spacings: float) -> np.ndarray:
    return np.abs(approximations - sample) <= np.spacing(np.abs(sample)).astype(np.float64) * max(
        spacings, 2 * (sample.itemsize == 8)
    )


def _lattices(values: np.ndarray, sample: np.ndarray) -> Iterator[Grid]:
    """Any step and offset, from the gaps between sorted values."""
    points = np.unique(_finite(spread_sample(values, _LATTICE_SAMPLE))).astype(np.float64)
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
        yield from (Grid(form) for form in (step_form(rounded), Form(divisor=float(f"{1 / step:.5g}"))))
        yield from (Grid(Form(factor=factor, offset=float(points[0]))) for factor in (rounded, step))
