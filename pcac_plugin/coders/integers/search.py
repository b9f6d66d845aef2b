"""How the encoder finds the grid that floats lie on: whole numbers, colour levels, decimal text, or just their bits.

The search looks at a sample and may be wrong, which costs bytes but never exactness.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from pcac_plugin.coders.integers.digits import LIMIT, Digits, units_of
from pcac_plugin.coders.integers.grids import Grid, Quantizer, step_grid
from pcac_plugin.coders.integers.sampling import sample_of

_SAMPLE = 128
_QUICK_SAMPLE = 96  # values, where the other sample counts rows
_QUICK_MARGIN = 4  # a quick coder gains nothing from a grid that is not this many times coarser than the floats
_SCREEN = 16  # values, of which half must lie on a grid for it to be tried on the whole sample
_LATTICE_SAMPLE = 4096
_ORDINAL = Quantizer(Grid(ordinal=True))
_COMMON = (
    Grid(),
    Grid(divisor=255.0),
    Grid(factor=1 / 255),
    Grid(factor=float(np.float32(1 / 255))),
    Grid(divisor=65535.0),
)
_PLACES = (10 ** np.arange(19, dtype=np.int64)).astype(np.float64)[:, None]
_FEWEST_DIGITS, _MOST_DIGITS = 2, 12
_OUTLIER = 16.0  # values this many times larger than nearly all others do not set the grid
_MOSTLY = 0.9


def find_quantizer(values: np.ndarray, hints: Sequence[Grid] = (), quick: bool = False) -> Quantizer:
    """The cheapest grid for floats of any shape. `hints` are tried first.

    A `quick` search knows only the usual grids and decimal text.
    """
    size = max(_QUICK_SAMPLE * len(values) // values.size, 2) if quick else _SAMPLE
    sample = _finite(sample_of(values, size))
    if len(sample) < size / 4 < len(values):
        sample = sample_of(_finite(values), _SAMPLE)
    if not len(sample):
        return _ORDINAL
    single = sample.itemsize == 8 and np.count_nonzero(sample.astype(np.float32) == sample) > _MOSTLY * len(sample)
    narrow = sample.astype(np.float32) if single else sample
    spacings = np.sort(np.spacing(np.abs(narrow))).astype(np.float64)
    for grid in _screened((_COMMON[0], *hints, *_COMMON[1:]), narrow[:_SCREEN]):
        for quantizer in (Quantizer(grid), Quantizer(grid._replace(single=True)))[: 1 + single]:
            if spacings[0] * 2 < grid.factor / grid.divisor and quantizer.fits(sample):
                return quantizer
    usual_spacing = float(spacings[len(spacings) // 2]) * (_QUICK_MARGIN if quick else 1)
    candidates = _coarser(_decimal_places(narrow), usual_spacing) + _significant_digits(narrow)
    if not quick:
        candidates += _coarser(_lattices(values, narrow), usual_spacing)
    candidates.insert(0, _ORDINAL if quick else _binary(values, narrow))
    sizable = narrow[narrow != 0]
    best = min(candidates, key=lambda each: _bits_per_value(each, sizable)) if candidates[1:] else candidates[0]
    return Quantizer(best.grid._replace(single=bool(single)), best.digits)


def _screened(grids: Sequence[Grid], few: np.ndarray) -> Iterator[Grid]:
    """The grids that many of a few values lie on. This tries them all in the time that fitting one takes."""
    factor, divisor, offset = np.array([grid[:3] for grid in grids]).T[..., None]
    nearest = np.rint((few - offset) * (divisor / factor)) * factor / divisor + offset
    return itertools.compress(grids, 2 * (nearest.astype(few.dtype) == few).sum(axis=1) >= len(few))


def _coarser(grids: Iterable[Grid], spacing: float) -> list[Quantizer]:
    """Each grid once, unless it is as fine as the floats themselves."""
    return [Quantizer(grid) for grid in dict.fromkeys(grids) if grid.factor > spacing * grid.divisor]


def _finite(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def _bits_per_value(quantizer: Quantizer, sample: np.ndarray) -> float:
    """The cost of the grid's fineness, up to a constant, and of its corrections. The sample has no zeros."""
    if not len(sample):
        return 0.0
    grid = quantizer.grid
    if grid.ordinal:
        return 1 - float(np.log2(np.fmin(np.spacing(np.abs(sample)), 1e300, dtype=np.float64)).sum()) / len(sample)
    integers, bits = quantizer.integers(sample)[0], 0.0
    if quantizer.digits.count:
        bits -= np.log2(units_of(integers.astype(np.float64), quantizer.digits)).sum()
    if (corrections := grid.corrections(sample, integers, None)) is not None:
        bits += np.log2(1 + np.abs(corrections.astype(np.float64))).sum() + 2 * np.count_nonzero(corrections)
    # Rounded, so that of two grids with the same steps the first and plainer wins.
    return round(bits / len(sample) - math.log2(grid.factor) + math.log2(grid.divisor), 6)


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
        return _ORDINAL
    used = int(np.bitwise_or.reduce(values.astype(sample.dtype, copy=False).view(f"u{sample.itemsize}"), axis=None))
    digits = mantissa + 1 - min((used & -used).bit_length() - 1, mantissa)
    spare = 60 - digits if digits > 40 else 24  # binades below the top that keep all their bits
    if np.mean(sizes < top * 2.0**-spare) > 1 / 4:
        return _ORDINAL
    return Quantizer(Grid(factor=2.0 ** (math.frexp(top)[1] - digits - spare)), Digits(2, digits))


def _decimal_places(sample: np.ndarray) -> Iterator[Grid]:
    """Text with a fixed number of decimal places, or multiples of such a number."""
    scaled = np.rint(sample * _PLACES)
    nearest = scaled / _PLACES
    for fits in (nearest.astype(sample.dtype) == sample, _is_near(nearest, sample, 2)):
        if (places := _first_that_fits(fits)) is not None:
            multiples = np.minimum(np.abs(scaled[places][fits[places]]), LIMIT).astype(np.int64)
            yield Grid(divisor=float(_PLACES[places, 0]))
            yield Grid(factor=max(int(np.gcd.reduce(multiples)), 1) / float(_PLACES[places, 0]))


def _significant_digits(sample: np.ndarray) -> list[Quantizer]:
    """Text with a fixed number of significant digits, if it is that."""
    sizes = np.abs(sample)
    sizes = sizes[(sizes > 0) & (sizes < np.float64(1e15))]
    exponents = np.maximum(np.floor(np.log10(sizes, dtype=np.float64)), -22)
    scales = _PLACES[_FEWEST_DIGITS - 1 : _MOST_DIGITS] / 10.0**exponents
    if (extra := _first_that_fits(_is_near(np.rint(sizes * scales) / scales, sizes, 0.6))) is None:
        return []
    digits = _FEWEST_DIGITS + extra
    places = min(digits + 2 - int(exponents.min()), _MOST_DIGITS - int(exponents.max()))
    return [Quantizer(Grid(divisor=float(10**places)), Digits(10, digits))] if 0 <= places <= 22 else []


def _first_that_fits(fits: np.ndarray) -> int | None:
    """The first row of a mask that is mostly true."""
    rows = (fits.sum(axis=1) > _MOSTLY * fits.shape[1]).nonzero()[0]
    return int(rows[0]) if len(rows) else None


def _is_near(approximations: np.ndarray, sample: np.ndarray, spacings: float) -> np.ndarray:
    """Working out a float64 in float64 can itself be two spacings out."""
    tolerance = np.spacing(np.abs(sample)).astype(np.float64) * max(spacings, 2 * (sample.itemsize == 8))
    return np.abs(approximations - sample) <= tolerance


def _lattices(values: np.ndarray, sample: np.ndarray) -> Iterator[Grid]:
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
        yield from (step_grid(rounded), Grid(divisor=float(f"{1 / step:.5g}")))
        yield from (Grid(factor, offset=float(points[0])) for factor in (rounded, step))
