"""camera.md: depth cameras."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from reference_decoder.entropy import Array
from reference_decoder.errors import require
from reference_decoder.fields import ordinals, with_ordinal
from reference_decoder.planes import Items

Streams = list[tuple[int, bytes]]
OnlyAttribute = Callable[[Streams, tuple[int, ...], np.dtype, Array], Array]  # decodes it, given the positions


class Nesting(Items):
    def __init__(self, data: bytes, only_attribute: OnlyAttribute) -> None:
        super().__init__(data)
        self.only_attribute = only_attribute

    def array(self, shape: tuple[int, ...], dtype: np.dtype | str, positions: Array | None = None) -> Array:
        streams = [(self.number(), self.plane(self.number(0, len(self.data)))) for _ in range(self.number(0, 2))]
        positions = np.zeros((shape[0], 3), "f4") if positions is None else positions
        return self.only_attribute(streams, shape, np.dtype(dtype), positions)

    def runs(self, n: int, limit: int) -> list[int]:
        given: list[int] = []
        following = 0
        for skip, length in self.array((self.number(1, n), 2), "<i4").tolist():
            following += skip
            require(1 <= length <= n - len(given) and 0 <= following <= limit - length, "a run is out of range")
            given += range(following, following + length)
            following += length
        require(len(given) == n, "the runs are too short")
        return given

    def finite(self) -> float:
        value = self.real()
        require(math.isfinite(value), "a camera's parameter is not finite")
        return value


class Axis(NamedTuple):
    first: int
    stride: int
    center: float
    focal: float
    formula: int

    def coordinates(self, indices: list[int], z: Array) -> Array:
        offset = np.array([self.stride * (self.first + i) - self.center for i in indices]).astype(z.dtype)
        focal = np.float64(self.focal).astype(z.dtype)
        return (offset * z / focal, offset * z * focal, offset / focal * z)[self.formula]


class Image(NamedTuple):
    positions: Array  # of the chunk's points
    row_positions: Array
    rows: Array  # for each of the chunk's points


def decode(items: Nesting, count: int, dtype: np.dtype) -> Image:
    require(dtype.str in ("<f4", "<f8"), "a camera's positions are not float32 or float64")
    real_type = "<f4" if items.flag() else "<f8"
    axes = [
        Axis(items.signed(32), items.number(1, 255), items.finite(), items.finite(), items.number(0, 2)) for _ in "xy"
    ]
    pose = [[items.finite() for _ in range(4)] for _ in range(3)] if items.flag() else None
    width, stray_count, spread = items.number(1, 2**15), items.number(0, count - 1), items.flag()
    pixels = items.runs(count - stray_count, width * 2**15)
    require(pixels == sorted(set(pixels)), "the pixels do not ascend")
    places = items.runs(count, count) if items.flag() else list(range(count))
    require(len(set(places)) == count, "two points have one place")
    rows, row_positions = _rows(pixels, width, stray_count, spread)

    level_count, image_rows = items.number(0, count), len(row_positions) - stray_count
    levels = items.array((level_count,), real_type) if level_count else None
    z = items.array((image_rows,), "<i4" if level_count else real_type, row_positions[:image_rows])[rows[: len(pixels)]]
    if levels is not None:
        require(z.min() >= 0 and z.max() < level_count, "a depth is not one of the levels")
        z = levels[z]
    points = _points(axes, pose, pixels, width, z, dtype)
    if items.flag():
        corrections = items.array(points.shape, f"<i{dtype.itemsize}")
        points = with_ordinal(ordinals(points) + corrections, dtype.itemsize)
    if stray_count:
        points = np.concatenate([points, items.array((stray_count, 3), dtype)])
    entries = np.argsort(places)
    return Image(points[entries], row_positions, np.array(rows)[entries])


def _rows(pixels: list[int], width: int, stray_count: int, spread: int) -> tuple[list[int], Array]:
    """The row of each pixel and stray, and the position of each row."""
    cells, rows = pixels, list(range(len(pixels)))
    if spread:
        kept_lines = {line: kept for kept, line in enumerate(sorted({pixel // width for pixel in pixels}))}
        rows = [kept_lines[pixel // width] * width + pixel % width for pixel in pixels]
        require(rows[-1] + 1 <= min(2 * len(pixels), 2**19 - stray_count), "an image has too many rows")
        cells = list(range(rows[-1] + 1))
    rows = rows + [len(cells) + j for j in range(stray_count)]
    cells = cells + [cells[-1] + 1 + j for j in range(stray_count)]
    return rows, np.array([(cell % width, cell // width, 0) for cell in cells], "f4")


def _points(
    axes: list[Axis], pose: list[list[float]] | None, pixels: list[int], width: int, z: Array, dtype: np.dtype
) -> Array:
    with np.errstate(all="ignore"):
        x = axes[0].coordinates([pixel % width for pixel in pixels], z)
        y = axes[1].coordinates([pixel // width for pixel in pixels], z)
        if pose is None:
            coordinates = [x + 0, y + 0, z]
        else:
            x, y, z = x.astype(float), y.astype(float), z.astype(float)
            coordinates = [row[0] * x + row[1] * y + row[2] * z + row[3] for row in pose]
        points = np.stack(coordinates, axis=1).astype(dtype)
    require(np.isfinite(points).all(), "a camera gives a point that is not finite")
    return points


def intensity(items: Nesting, shape: tuple[int, ...], dtype: np.dtype, row_positions: Array) -> Array:
    """The values of each row."""
    require(shape == (3,) and dtype.str in ("<f4", "<f8"), "an intensity is not three floats")
    n, others, values = len(row_positions), [], np.empty((0, 3), dtype)
    if m := items.number(0, n):
        others, values = items.runs(m, n), items.array((m, 3), dtype)
        require(others == sorted(set(others)), "the other rows do not ascend")
    r, g, b = items.array((n, 3), "<i2", row_positions).astype("f4").T
    mixed = (np.float32(0.299) * r + np.float32(0.587) * g + np.float32(0.114) * b) / np.float32(255)
    gray = with_ordinal(ordinals(mixed) + items.array((n,), "<i4", row_positions), 4)
    require(np.isfinite(gray).all(), "an intensity is not finite")
    result = np.stack([gray] * 3, axis=1).astype(dtype)
    result[others] = values
    return result
