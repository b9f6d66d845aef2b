"""Gray values that were mixed from 8-bit colours, as Open3D's RGBD images are by default (spec/camera.md).

Such a value has 18 bits, of which the low ten look like noise, but they only tell the colour's chroma. Stored as a
colour that gives the same value, it takes little more than the photograph did.
"""

from __future__ import annotations

import functools

import numpy as np

from pcac_plugin.coders.camera.lattice import MOSTLY
from pcac_plugin.coders.camera.layout import Layout
from pcac_plugin.coders.camera.nested import NestingReader, NestingWriter
from pcac_plugin.coders.camera.pinhole import FLOAT_TYPES
from pcac_plugin.coders.integers.grids import from_ordinals, ordinals
from pcac_plugin.coders.integers.sampling import sample_of
from pcac_plugin.model.errors import CorruptError

_RED, _GREEN, _BLUE, _WHOLE = 299, 587, 114, 1000  # the weights of ITU-R BT.601, and their sum
_WHITE = 255 * _WHOLE
_ROUNDING = 0.06  # the most by which float32 misses a weighted sum
_LIGHTEST = 1.000001  # white, as float32 may mix it
_SAMPLE = 64
_BANDS = 12  # of lines, which are followed side by side so that NumPy has long arrays to work on
_REACH = 32  # some chroma that is no farther than this from a guess gives any sum


def is_intensity(values: np.ndarray) -> bool:
    """Judged by a sample."""
    if values.shape[1:] != (3,) or values.dtype.str not in FLOAT_TYPES:
        return False
    sample = sample_of(values, _SAMPLE)
    sample = sample[~np.isnan(sample[:, 0])]
    gray, is_gray = _gray(sample)
    sums = gray[is_gray].astype(np.float64) * _WHITE
    whole = np.rint(sums[np.abs(sums - np.rint(sums)) < _ROUNDING]).astype(np.int64)
    return len(whole) > MOSTLY * len(sample) and np.gcd.reduce(whole) == 1  # or they lie on a coarser grid


def write_intensity(out: NestingWriter, values: np.ndarray, layout: Layout) -> None:
    """`values` are in the layout's rows."""
    gray, is_gray = _gray(values)
    others = (~is_gray).nonzero()[0]
    gray[others] = 0
    out.number(len(others))
    if len(others):
        out.runs(others)
        out.array(values.take(others, axis=0))
    image, sums = layout.as_image(), np.rint(gray * np.float32(_WHITE))
    colors = np.array([image.rows_to_points(each) for each in _likely_colors(image.points_to_rows(sums), image.width)])
    out.array(colors.T, layout.positions)
    out.array((ordinals(gray) - ordinals(_mixed(colors))).astype("<i4"), layout.positions)


def read_intensity(source: NestingReader, dtype: np.dtype, layout: Layout) -> np.ndarray:
    """Three values for each of the layout's rows."""
    others, other_values = np.empty(0, np.int32), np.empty((0, 3), dtype)
    if count := source.number("the number of values that are not gray", layout.rows):
        others, other_values = source.runs(count, layout.rows), source.array((count, 3), dtype)
        if (others[1:] <= others[:-1]).any():
            raise CorruptError("the rows that are not gray do not ascend")
    mixed = _mixed(source.array((layout.rows, 3), "<i2", layout.positions).T)
    gray = from_ordinals(ordinals(mixed) + source.array((layout.rows,), "<i4", layout.positions), mixed.dtype)
    if not np.isfinite(gray).all():
        raise CorruptError("an intensity is not finite")
    values = np.empty((layout.rows, 3), dtype)
    values[:, 0] = values[:, 1] = values[:, 2] = gray
    values[others] = other_values
    return values


def _gray(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first channel as float32, and a mask of the rows that are three of that, from 0 to 1."""
    with np.errstate(all="ignore"):
        gray = values[:, 0].astype(np.float32)
        is_gray = (gray >= 0) & (gray <= _LIGHTEST)
        bits = gray.astype(values.dtype, copy=False).view(f"i{values.itemsize}")
    for channel in values.T:
        is_gray &= channel.view(bits.dtype) == bits
    return gray, is_gray


def _mixed(colors: np.ndarray) -> np.ndarray:
    """Float32 from int16 of shape (3, N)."""
    red, green, blue = (np.float32(weight / _WHOLE) for weight in (_RED, _GREEN, _BLUE))
    return (red * colors[0] + green * colors[1] + blue * colors[2]) / np.float32(255)


def _likely_colors(sums: np.ndarray, width: int) -> np.ndarray:
    """Int16 (3, N): of the colours that have each weighted sum, the one whose chroma is most like that above it.

    Chroma is red less green and blue less green. Float32 holds all these whole numbers exactly.
    """
    count, lines = len(sums), -(-len(sums) // (_BANDS * width))
    sums = np.pad(sums, (0, _BANDS * lines * width - count)).reshape(_BANDS, lines, width)
    colors, chroma = np.empty((3, *sums.shape), np.int16), np.zeros((2, _BANDS * width), np.float32)
    for line in range(lines):
        wanted = sums[:, line].ravel()
        most = np.minimum(wanted, _WHITE - wanted) * (1 / _BLUE)  # black and white have no chroma
        chroma = np.rint(np.minimum(np.maximum(_smoothed(chroma), -most), most))
        green, rest = _split(wanted - _RED * chroma[0] - _BLUE * chroma[1])
        steps = _least_steps().take(rest, axis=1)
        chroma += steps[:2]
        green += steps[2]
        colors[1, :, line] = green.reshape(_BANDS, width)
        colors[::2, :, line] = (chroma + green).reshape(2, _BANDS, width)
    return colors.reshape(3, -1)[:, :count]


def _split(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The quotient and remainder by the whole weight, faster than NumPy's `divmod`."""
    quotients = np.floor((sums + 0.5) * (1 / _WHOLE))
    return quotients, (sums - _WHOLE * quotients).astype(np.intp)


def _smoothed(chroma: np.ndarray) -> np.ndarray:
    """The mean of nine along each line."""
    for reach in (1, 3):
        total = chroma.copy()
        total[:, reach:] += chroma[:, :-reach]
        total[:, :-reach] += chroma[:, reach:]
        chroma = total
    return chroma / 9


@functools.cache
def _least_steps() -> np.ndarray:
    """For each remainder of a sum: the least change of chroma that makes up for it, and that of green with it."""
    red, blue = np.indices((2 * _REACH + 1,) * 2).reshape(2, -1) - _REACH
    whole, rest = np.divmod(_RED * red + _BLUE * blue, _WHOLE)
    order = np.lexsort([red * red + blue * blue, rest])
    return np.array([red, blue, -whole], np.float32)[:, order[rest[order].searchsorted(np.arange(_WHOLE))]]
