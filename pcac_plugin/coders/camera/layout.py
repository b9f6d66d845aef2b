"""The rows in which a camera's chunk holds its depths and its exact attributes (spec/camera.md, "Rows")."""

from __future__ import annotations

import numpy as np

from pcac_plugin.container.limits import MAX_CHUNK_POINTS
from pcac_plugin.runtime.properties import cached_property


def spread_rows(pixels: np.ndarray, width: int, strays: int) -> np.ndarray | None:
    """Each pixel's row if every line that has a point is kept whole. None if too much of those is empty."""
    lines = pixels // width
    empty_lines = np.maximum(np.diff(lines, prepend=np.int32(-1)) - 1, 0).cumsum(dtype=np.int32)
    rows = pixels - empty_lines * width
    return rows if rows[-1] < min(2 * len(pixels), MAX_CHUNK_POINTS - strays) else None


class Layout:
    """A row for each pixel that has a point, then one for each stray.

    With `spread` rows, the pixels between have rows too, so that the pixel above is always `width` rows back.
    """

    def __init__(
        self, pixels: np.ndarray, width: int, strays: int, spread: np.ndarray | None, places: np.ndarray | None
    ) -> None:
        self.is_spread, self._pixels = spread is not None, pixels if spread is None else spread
        self.width, self._strays, self._places = width, strays, places
        self.image_rows = len(pixels) if spread is None else int(spread[-1]) + 1
        self.rows = self.image_rows + strays

    @cached_property
    def positions(self) -> np.ndarray:
        """Float32 (column, line, 0) for each row. The strays carry on after the last pixel."""
        pixels = np.arange(self.rows, dtype=np.int32) if self.is_spread else self._with_strays
        positions = np.zeros((self.rows, 3), np.float32)
        positions[:, 1] = v = pixels // self.width
        positions[:, 0] = pixels - v * self.width
        return positions

    def as_image(self) -> Layout:
        """A layout whose points are this one's rows, and which spreads them if it can and they are not yet."""
        spread = None if self.is_spread else spread_rows(self._pixels, self.width, self._strays)
        return Layout(self._pixels, self.width, self._strays, spread, None)

    def pixels_to_rows(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._latest[: self.image_rows], axis=0) if self.is_spread else values

    def rows_to_pixels(self, values: np.ndarray) -> np.ndarray:
        return values.take(self._pixels, axis=0) if self.is_spread else values

    def points_to_rows(self, values: np.ndarray) -> np.ndarray:
        if not self.is_spread:
            return values if self._places is None else values.take(self._places, axis=0)
        return values.take(self._latest if self._places is None else self._places.take(self._latest), axis=0)

    def rows_to_points(self, values: np.ndarray) -> np.ndarray:
        if not self.is_spread:
            return self.in_chunk_order(values)
        return values.take(self.in_chunk_order(self._with_strays), axis=0)

    def in_chunk_order(self, values: np.ndarray) -> np.ndarray:
        """From a value for each pixel's point and each stray."""
        return values if self._places is None else values.take(self._ranks, axis=0)

    @cached_property
    def _with_strays(self) -> np.ndarray:
        after = self._pixels[-1] + 1 + np.arange(self._strays, dtype=np.int32)
        return np.concatenate([self._pixels, after]) if self._strays else self._pixels

    @cached_property
    def _latest(self) -> np.ndarray:
        """For each spread row, the last point up to it: repeating that one is the cheapest way to fill a gap."""
        latest = np.zeros(self.rows, np.intp)
        latest[self._with_strays[1:]] = 1
        return latest.cumsum()

    @cached_property
    def _ranks(self) -> np.ndarray:
        assert self._places is not None
        ranks = np.empty(len(self._places), np.intp)
        ranks[self._places] = np.arange(len(ranks))
        return ranks
