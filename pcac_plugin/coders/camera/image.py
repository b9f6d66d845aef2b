"""A chunk's positions as a camera's pixels and depths, with what it takes to get every bit back (spec/camera.md)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pcac_plugin.coders.camera.pinhole import PinholeCamera, blocks
from pcac_plugin.coders.integers.grids import from_ordinals, ordinals
from pcac_plugin.model.errors import CorruptError


@dataclass
class DepthImage:
    """The points that have a pixel come first, line by line. The strays, which have none, follow them."""

    camera: PinholeCamera
    width: int
    pixels: np.ndarray  # ascending int32: width * line + column
    depths: np.ndarray  # for each pixel: an int32 index into `levels`, or without those the depth itself
    levels: np.ndarray | None
    corrections: np.ndarray | None  # (pixels, 3): how many floats each coordinate lies above the camera's
    strays: np.ndarray  # positions
    places: np.ndarray | None  # the index in the chunk of each pixel's point and each stray, unless these ascend

    def positions(self) -> np.ndarray:
        """In the image's order, which `places` undoes."""
        positions = np.empty((len(self.pixels) + len(self.strays), 3), self.strays.dtype)
        try:
            with np.errstate(all="ignore"):
                for block in blocks(len(self.pixels)):
                    self._unproject(block, positions[block])
        except OverflowError as error:
            raise CorruptError(str(error)) from None
        positions[len(self.pixels) :] = self.strays
        return positions

    def _unproject(self, block: slice, out: np.ndarray) -> None:
        pixels, depths = self.pixels[block], self.depths[block]
        v, z = pixels // self.width, depths if self.levels is None else self.levels.take(depths)
        for axis, values in enumerate(self.camera.points(pixels - v * self.width, v, z, out.dtype)):
            if self.corrections is not None:
                values = from_ordinals(ordinals(values) + self.corrections[block, axis], out.dtype)
            out[:, axis] = values
