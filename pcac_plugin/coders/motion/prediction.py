"""A chunk's `MOTION` stream, and what it predicts from the previous frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import construct as cs
import numpy as np

from pcac_plugin.coders.columns.field import decode_array, encode_array
from pcac_plugin.coders.motion.lattice import NodeLattice
from pcac_plugin.coders.motion.volume import (
    BRICK_BITS,
    COLOR_TAPS,
    PHASE_BITS,
    PHASES,
    WIDE_TAPS,
    Volume,
    pyramid_of,
    sample_colors,
)
from pcac_plugin.container import layout
from pcac_plugin.container.records import Record, Repeated
from pcac_plugin.container.scalars import Real, Uint
from pcac_plugin.model.bounds import as_float64
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.runtime.properties import cached_property

LEVELS = 5  # of a frame's pyramid
MARGIN = 32  # voxels around the chunk, from which the previous frame may have come
GRAY = 128  # the prediction where there is none, and what residuals are centred on

FEWEST_POINTS = 512  # of a chunk with motion; fewer could not pay for it

_MAX_BRICKS, _MAX_OCCUPIED_BRICKS = 1 << 24, 1 << 16  # 64 MiB and 128 MiB
_BLOCK_BITS, _MAX_STEP = range(5, 8), 16
_MOST_SHIFT = 1 << 21  # of a forecast; that is beyond any octree

MotionStream = Record(
    "uses" / cs.Byte,
    "spacing" / Real,
    "origin" / Repeated(3, Real),
    "size" / Repeated(3, Uint),
    "block_bits" / cs.Byte,
    "step" / cs.Byte,
    "residuals" / cs.GreedyBytes,
)
_OCTREE, _COLORS = 1, 2  # the bits of `uses`


class VoxelBox(NamedTuple):
    """The voxels around a chunk: `size` of them along each axis from `origin`, and a margin."""

    spacing: float
    origin: tuple[float, ...]
    size: tuple[int, ...]

    @property
    def is_legal(self) -> bool:
        bricks = math.prod((side + 2 * MARGIN >> BRICK_BITS) + 1 for side in self.size)
        return 0 < self.spacing < math.inf and all(map(math.isfinite, self.origin)) and bricks <= _MAX_BRICKS

    def voxels_of(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The nearest voxel of each position, pulled into the box, and whether it was inside."""
        voxels, inside = np.empty(positions.shape, np.int32), np.ones(len(positions), bool)
        with np.errstate(all="ignore"):
            for axis, (start, side) in enumerate(zip(self.origin, self.size, strict=True)):
                nearest = np.rint((as_float64(positions[:, axis]) - start) / self.spacing)
                pulled = np.fmin(np.fmax(nearest, -MARGIN), side + MARGIN - 1)
                inside &= pulled == nearest
                voxels[:, axis] = pulled + MARGIN
        return voxels, inside

    def pyramid_of(self, cloud: Cloud) -> list[Volume] | None:
        """None if the points in the box are too scattered."""
        voxels, inside = self.voxels_of(cloud.positions)
        return pyramid_of(voxels.compress(inside, axis=0), _color_levels(cloud, inside), LEVELS, _MAX_OCCUPIED_BRICKS)


class Motion:
    """The previous frame, and the vectors that lead into it from a chunk."""

    def __init__(
        self, box: VoxelBox, previous: list[Volume], lattice: NodeLattice, step: int, residuals: np.ndarray
    ) -> None:
        self.predicts_octree = self.predicts_colors = True
        self._box, self._previous, self._lattice = box, previous, lattice
        self._step, self._residuals = step, residuals.astype(np.int16)
        self._offsets: tuple[np.ndarray, np.ndarray] | None = None
        self._vectors = lattice.restore(self._residuals, step)

    @classmethod
    def parse(cls, data: bytes, previous: Cloud, count: int) -> Motion:
        fields = layout.parse(MotionStream, data, "the motion")
        box = VoxelBox(fields.spacing, tuple(fields.origin), tuple(fields["size"]))
        is_known = fields.uses <= _OCTREE | _COLORS and fields.block_bits in _BLOCK_BITS
        if not (is_known and 0 < fields.step <= _MAX_STEP and box.is_legal and count >= FEWEST_POINTS):
            raise CorruptError("the motion has settings that are out of range")
        if (pyramid := box.pyramid_of(previous)) is None:
            raise CorruptError("the previous frame is too scattered for motion")
        lattice = NodeLattice(pyramid[BRICK_BITS], fields.block_bits)
        residuals = decode_array(fields.residuals, (len(lattice), 3), np.dtype(np.int16))
        motion = cls(box, pyramid, lattice, fields.step, residuals)
        motion.predicts_octree, motion.predicts_colors = bool(fields.uses & _OCTREE), bool(fields.uses & _COLORS)
        return motion

    def build(self) -> bytes:
        uses = _OCTREE * self.predicts_octree + _COLORS * self.predicts_colors
        fields = {"uses": uses, **self._box._asdict(), "block_bits": self._lattice.block_bits, "step": self._step}
        return layout.build(MotionStream, fields | {"residuals": encode_array(self._residuals)})

    def forecast(self, origin: Sequence[float] | None = None) -> np.ndarray | None:
        if not self.predicts_octree:
            return None
        if origin is None:
            return self.moved_voxels
        with np.errstate(over="ignore"):
            shift = np.rint(np.subtract(self._box.origin, origin) / self._box.spacing)
        return self.moved_voxels + shift.clip(-_MOST_SHIFT, _MOST_SHIFT).astype(np.int32)

    def color_offsets(self, positions: np.ndarray) -> np.ndarray | None:
        if not self.predicts_colors:
            return None
        if self._offsets is None or self._offsets[0] is not positions:  # an encoder asks again for the same points
            self._offsets = positions, self._colors_at(positions) - np.float32(GRAY)
        return self._offsets[1]

    def _colors_at(self, positions: np.ndarray) -> np.ndarray:
        """float32 (N, 3), from 0 to 255. A point with nothing near its old place looks in ever coarser volumes."""
        locations = self._lattice.locate(self._vectors, self._box.voxels_of(positions)[0])
        found = sample_colors(self._previous[0], locations, COLOR_TAPS)
        missing = np.flatnonzero(found[:, 3] == 0)
        for level in range(1, LEVELS):
            coarse = (locations[missing] + PHASES // 2 >> level) - PHASES // 2
            found[missing] = nearby = sample_colors(self._previous[level], coarse, WIDE_TAPS)
            missing = missing[nearby[:, 3] == 0]
        found[missing] = GRAY
        return found[:, :3]

    @cached_property
    def moved_voxels(self) -> np.ndarray:
        """The previous frame's voxels at their new places, counted from the box's origin.

        The vectors lead backwards, so each voxel goes against the vector at its old place.
        """
        voxels = self._previous[0].voxels
        moves = self._lattice.locate(self._vectors, voxels) - PHASES * voxels
        return voxels - MARGIN + (PHASES // 2 - moves >> PHASE_BITS)


def _color_levels(cloud: Cloud, chosen: np.ndarray) -> np.ndarray:
    """The chosen points' colours as bytes, which are zeros if the cloud has none."""
    colors = cloud.attributes.get("colors")
    if colors is None or colors.shape[1:] not in ((3,), (4,)) or colors.dtype.kind not in "biuf":
        return np.zeros((np.count_nonzero(chosen), 3), np.uint8)
    rgb, top = colors[:, :3].compress(chosen, axis=0), cloud.full_color()
    if rgb.dtype == np.uint8 and top == 255:
        return rgb
    with np.errstate(all="ignore"):
        return np.rint(np.fmin(np.fmax(rgb.astype(np.float64) * 255 / top, 0), 255)).astype(np.uint8)
