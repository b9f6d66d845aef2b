"""What the profiles take, made from any cloud: finite points, and RGB in 0..255 (spec/lossy-color.md)."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.lossy_color.levels import ColorForm, to_rgb

POSITION_LIMIT = 2.0**64
LINE_RADIUS = 4.0


class PointGroup(NamedTuple):
    """Points that a profile codes together."""

    rows: np.ndarray | slice
    points: np.ndarray  # float64 (n, 3)
    r: float | None  # in place of the header's


def group_points(positions: np.ndarray) -> Iterator[PointGroup]:
    """The points that have a usable position, then the others, set out on a line by their row numbers."""
    points, placed = placed_points(positions)
    if len(points):
        yield PointGroup(slice(None) if placed is None else placed, points, None)
    if placed is not None:
        rows = np.flatnonzero(~placed)
        line = np.zeros((len(rows), 3))
        line[:, 0] = rows
        yield PointGroup(rows, line, LINE_RADIUS)


def placed_points(positions: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The usable positions as float64, and a mask of their rows unless all are usable."""
    with np.errstate(invalid="ignore", over="ignore"):
        points = positions.astype(np.float64, order="C")
        if positions.dtype.kind != "f" or _lies_within(points, -POSITION_LIMIT, POSITION_LIMIT):
            return points, None
        usable = np.abs(points) <= POSITION_LIMIT
    placed = usable[:, 0] & usable[:, 1] & usable[:, 2]
    return points[placed], placed


def profile_colors(colors: np.ndarray, color_range: int) -> tuple[np.ndarray, ColorForm, np.ndarray | None]:
    """RGB in 0..255, its form and, if there are any, a mask of the values that are not in 0..color_range."""
    colors = colors[:, :3]
    with np.errstate(invalid="ignore"):
        if _lies_within(colors, 0, color_range):
            return *to_rgb(colors, color_range), None
        outside = ~((colors >= 0) & (colors <= np.float64(color_range)))
    rgb, form = to_rgb(np.where(outside, colors.dtype.type(0), colors), color_range)
    inside_mean = rgb.sum(axis=0, dtype=np.float64) / np.maximum(len(rgb) - outside.sum(axis=0), 1)
    with np.errstate(invalid="ignore"):  # stand-ins that disturb their neighbours little
        stand_in = np.where(np.isfinite(colors), 255 * (colors > 0), inside_mean)
    rgb[outside] = stand_in[outside]
    return rgb, form, outside


def _lies_within(values: np.ndarray, low: float, high: float) -> bool:
    return values.size == 0 or (low <= values.min().item() and values.max().item() <= high)
