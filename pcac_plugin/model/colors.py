"""The range of a cloud's colours: the value of full brightness, which their dtype does not tell."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.model.errors import DataLossError
from pcac_plugin.model.options import COLOR_RANGES

RGB_TO_YUV = np.array([[0.2126, 0.7152, 0.0722], [-0.1146, -0.3854, 0.5], [0.5, -0.4542, -0.0458]])  # BT.709

# For each range but the last, the value from which a colour is past it. Processing overshoots the first two.
_CEILINGS = (2, 320, *(top + 1 for top in COLOR_RANGES[2:-1]))
_VALUES_A_STRAY = 1000  # of those that are not black, one in this many may be past the range
_FEWEST_WITH_A_STRAY = 24  # among fewer values, none can be told from the rest as a stray
_SAMPLE_ROWS = 1024
_RESCALED = 12  # no edit darkens the brightest colour this many times, but going from 12 bits to 8 does
_LEVEL_ERROR = 1e-6  # of the range: covers float32, and text with six decimals


def guess_range(colors: np.ndarray) -> int:
    """The least range that holds the colours, a few stray values aside."""
    census = ColorCensus()
    census.add(colors)
    return census.color_range()


class ColorCensus:
    """Counts from which a range is guessed. Batches give the same guess as the cloud that they make."""

    def __init__(self) -> None:
        self._lit = 0  # values above black
        self._past = [0] * len(_CEILINGS)
        self._has_integers = False
        self._is_widened = True  # all values are 8-bit levels times 256 or 257

    def add(self, colors: np.ndarray) -> None:
        self._has_integers |= colors.dtype.kind in "iu"
        if colors.dtype == np.uint8:
            return
        values = _finite_rgb(colors)
        self._lit += int(np.count_nonzero(values))
        peak = values.max(initial=0).item()
        for index, ceiling in enumerate(_CEILINGS):
            self._past[index] += int(np.count_nonzero(values >= ceiling)) if peak >= ceiling else 0
        self._is_widened = self._is_widened and _are_widened(_sample(values)) and _are_widened(values)

    def color_range(self) -> int:
        if self._lit and self._is_widened:
            return COLOR_RANGES[-1]
        strays = -(-self._lit // _VALUES_A_STRAY) if self._lit >= _FEWEST_WITH_A_STRAY else 0
        holding = (top for top, past in zip(COLOR_RANGES, self._past, strict=False) if past <= strays)
        return max(next(holding, COLOR_RANGES[-1]), 255 if self._has_integers else 1)


class JointRange:
    """The one colour range of batches that are to make a cloud."""

    def __init__(self) -> None:
        self._census = ColorCensus()
        self._stated: int | None = None
        self._has_fractions_of_one = False  # in a batch that is surely not just a dark part of a larger range

    def add(self, colors: np.ndarray, stated: int | None) -> None:
        """Raises DataLossError if the batches are on different scales, where joining them would spoil some."""
        if stated is None:
            self._census.add(colors)
            self._has_fractions_of_one |= _are_fractions_of_one(colors)
        else:
            self._refuse_unless(self._stated in (None, stated), self._stated, stated)
            self._stated = stated
        guess = self._census.color_range()
        self._refuse_unless(not self._has_fractions_of_one or self.color_range() == 1, 1, self.color_range())
        self._refuse_unless(guess <= self.color_range(), self._stated, guess)

    def color_range(self) -> int:
        return self._stated or self._census.color_range()

    @staticmethod
    def _refuse_unless(agree: bool, one: int | None, other: int) -> None:
        if not agree:
            raise DataLossError(
                f"some batches have colours that run to {one} and others to {other}; "
                "put them on one scale, or pass color_range= if they are on one"
            )


class Brightness(NamedTuple):
    """A quick look at some colours, to tell later whether they have been put on another scale."""

    dtype: np.dtype
    peak: float  # of a sample

    @classmethod
    def of(cls, colors: np.ndarray) -> Brightness:
        return cls(colors.dtype, float(_finite_rgb(_sample(colors)).max(initial=0)))


def range_still_holds(color_range: int, before: Brightness, colors: np.ndarray) -> bool:
    """Whether a range that was stated for colours of the brightness `before` is also that of `colors`."""
    now = Brightness.of(colors)
    if now == before:
        return True
    became_integers = now.dtype != before.dtype and now.dtype.kind in "iu"
    if became_integers and (color_range > np.iinfo(now.dtype).max or (color_range == 1 and now.peak > 1)):
        return False
    if now.peak > max(before.peak, color_range):
        return guess_range(colors) <= color_range
    if now.peak and now.peak * _RESCALED <= before.peak:
        return guess_range(colors) >= color_range
    return True


def white_level(colors: np.ndarray, color_range: int) -> int:
    """The value that stands for white: 255 * 256 for 8-bit colours times 256, as LAS prescribes, else the range."""
    if color_range == 65535 and colors.dtype.kind in "iuf":
        values = _finite_rgb(colors)
        if _are_multiples(_sample(values), 256) and _are_multiples(values, 256):
            return 255 * 256
    return color_range


def to_levels(colors: np.ndarray, white: int, top: int) -> tuple[np.ndarray, bool]:
    """Colours as the nearest whole numbers from 0 to `top`, and whether that lost nothing. See `white_level`."""
    dtype = np.min_scalar_type(top)
    if colors.dtype == dtype and white == top == np.iinfo(dtype).max:
        return colors, True
    if colors.dtype == np.uint8 and white == 255 and top == 65535:
        return colors * dtype.type(257), True
    with np.errstate(all="ignore"):
        scaled = colors.astype(np.float64) * (top / white)
        levels = np.rint(np.fmin(np.fmax(scaled, 0), top))
        return levels.astype(dtype), bool((np.abs(levels - scaled) <= _LEVEL_ERROR * top).all())


def _finite_rgb(colors: np.ndarray) -> np.ndarray:
    """A fourth channel says nothing of the range of the other three."""
    values = np.asarray(colors[:, :3] if colors.shape[1:] == (4,) else colors).real
    if values.dtype.kind == "f" and not (finite := np.isfinite(values)).all():
        return np.where(finite, values, 0)
    return values


def _sample(colors: np.ndarray) -> np.ndarray:
    return colors[:: len(colors) // _SAMPLE_ROWS + 1] if colors.ndim else colors


def _are_fractions_of_one(colors: np.ndarray) -> bool:
    if colors.dtype.kind != "f":
        return False
    sample = _finite_rgb(_sample(colors))
    return int(np.count_nonzero(sample % 1)) >= _FEWEST_WITH_A_STRAY and guess_range(sample) == guess_range(colors) == 1


def _are_widened(values: np.ndarray) -> bool:
    return _are_multiples(values, 256) or _are_multiples(values, 257)


def _are_multiples(values: np.ndarray, factor: int) -> bool:
    return not (values // np.uint16(factor) * np.uint16(factor) != values).any()
