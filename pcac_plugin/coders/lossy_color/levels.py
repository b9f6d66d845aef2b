"""Colours of any dtype and range, to the profiles' 0..255 and back (spec/lossy-color.md)."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from enum import IntEnum

import numpy as np

_BATCH_POINTS = 4096
_TEXT_TOLERANCE = 1 / 64  # of a level: what printing with five decimals or more can move it by


class ColorForm(IntEnum):
    """How 8-bit level k is written in a wider field."""

    SCALED = 0  # k * range / 255
    SHIFTED = 1  # k * (range + 1) / 256, or k / 256 if the range is 1
    RECIPROCAL = 2  # k * (range / 255)
    SINGLE_SCALED = 3  # the first and third, worked out in float32
    SINGLE_RECIPROCAL = 4
    CONTINUOUS = 5  # the colours are not 8-bit levels


def to_rgb(colors: np.ndarray, color_range: int) -> tuple[np.ndarray, ColorForm]:
    """Float32 values in 0..255 for (N, 3) colours within their range, and the form that restores them."""
    if colors.dtype.kind in "iu" and color_range == 255:
        return colors.astype(np.float32, order="C"), ColorForm.SCALED
    rgb = np.empty(colors.shape, np.float32)
    for form in list(ColorForm)[: ColorForm.CONTINUOUS]:
        if all(_find_levels(colors[rows], form, color_range, rgb[rows]) for rows in _batches(colors)):
            return rgb, form
    np.multiply(colors, 255 / color_range, out=rgb, dtype=np.float32, casting="unsafe")
    if colors.dtype.kind == "f" and all(_are_near_levels(rgb[rows]) for rows in _batches(colors)):
        return np.rint(rgb, out=rgb), ColorForm.SCALED
    return np.minimum(rgb, 255, out=rgb), ColorForm.CONTINUOUS


def from_rgb(rgb: np.ndarray, form: ColorForm, dtype: np.dtype, color_range: int) -> np.ndarray:
    """Colours of `dtype` for a profile's unrounded output."""
    colors = np.empty(rgb.shape, dtype)
    for rows in _batches(rgb):
        values = np.fmin(np.fmax(rgb[rows], np.float32(0)), np.float32(255))
        if form == ColorForm.CONTINUOUS:
            colors[rows] = _cast(values.astype(np.float64) * color_range / 255, dtype)
        elif dtype == np.uint8 and color_range == 255:
            colors[rows] = np.rint(values)
        else:
            colors[rows] = _table(form, dtype, color_range)[np.rint(values).astype(np.intp)]
    return colors


def _batches(values: np.ndarray) -> Iterator[slice]:
    """Runs of rows that stay in the cache."""
    return (slice(start, start + _BATCH_POINTS) for start in range(0, len(values), _BATCH_POINTS))


def _find_levels(colors: np.ndarray, form: ColorForm, color_range: int, levels: np.ndarray) -> bool:
    """Write the nearest levels, and tell whether they give the colours exactly."""
    np.multiply(colors, 1 / _level_step(form, color_range), out=levels, dtype=np.float32, casting="unsafe")
    np.rint(levels, out=levels)
    return np.array_equal(_table(form, colors.dtype, color_range).take(levels.astype(np.intp), mode="clip"), colors)


def _are_near_levels(rgb: np.ndarray) -> bool:
    return bool(np.abs(rgb - np.rint(rgb)).max() <= _TEXT_TOLERANCE)


def _level_step(form: ColorForm, color_range: int) -> float:
    return color_range / 255 if form != ColorForm.SHIFTED else 1 / 256 if color_range == 1 else (color_range + 1) / 256


@functools.cache
def _table(form: ColorForm, dtype: np.dtype, color_range: int) -> np.ndarray:
    """The value of each level."""
    levels = np.arange(256).astype("f4" if form in (ColorForm.SINGLE_SCALED, ColorForm.SINGLE_RECIPROCAL) else "f8")
    if form in (ColorForm.SCALED, ColorForm.SINGLE_SCALED):
        return _cast(levels * color_range / 255, dtype)
    return _cast(levels * _level_step(form, color_range), dtype)


def _cast(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values that `dtype` holds, for values in 0..65535."""
    if dtype.kind == "f":
        return np.minimum(values, 65504 if dtype.itemsize == 2 else 65535).astype(dtype)
    return np.minimum(np.rint(values), 1 if dtype.kind == "b" else min(np.iinfo(dtype).max, 65535)).astype(dtype)
