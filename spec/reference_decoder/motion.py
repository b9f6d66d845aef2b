"""motion.md: the previous frame, moved towards a chunk."""

import itertools
import math
from collections import defaultdict

import construct as cs
import numpy as np

from reference_decoder import fields
from reference_decoder.entropy import Array, F
from reference_decoder.errors import require
from reference_decoder.scalars import Real, Uint, parse

Place = tuple[int, ...]
Volume = dict[Place, Array]  # each cell's three levels

Stream = cs.Struct(
    uses=cs.Byte,
    spacing=Real,
    origin=Real[3],
    size=Uint[3],
    block_bits=cs.Byte,
    step=cs.Byte,
    residuals=cs.GreedyBytes,
)
CORNERS = list(itertools.product((0, 1), repeat=3))


class Motion:
    def __init__(self, data: bytes, count: int, positions: Array, colors: Array | None, color_range: int) -> None:
        """The arrays and the range are the previous frame's."""
        self.stream = stream = parse(Stream, data, "a stream of motion")
        require(stream.uses <= 3 and 5 <= stream.block_bits <= 7 and 1 <= stream.step <= 16, "motion is out of range")
        require(0 < stream.spacing < math.inf and all(map(math.isfinite, stream.origin)), "a box is not finite")
        require(math.prod((side + 64) // 8 + 1 for side in stream["size"]) <= 2**24, "a box is too large")
        require(count >= 512, "a chunk is too small for motion")
        voxels, inside = self._voxels(positions)
        levels = _levels(colors, color_range, len(positions))
        self.volumes = [_means(zip(map(tuple, voxels[inside].tolist()), levels[inside], strict=True))]
        for _ in range(4):
            self.volumes.append(_means((_shifted(cell, 1), own) for cell, own in self.volumes[-1].items()))
        require(len(self.volumes[3]) <= 65536, "the previous frame is too scattered")
        self.vectors = self._read_vectors()

    def forecast(self, origin: list[float] | None = None) -> Array | None:
        if not self.stream.uses & 1:
            return None
        moved = [np.array(cell) - 32 + (8 - self._move(cell) >> 4) for cell in self.volumes[0]]
        with np.errstate(over="ignore"):
            shift = np.rint(np.subtract(self.stream.origin, origin or self.stream.origin) / self.stream.spacing)
        return np.array(moved, np.int64).reshape(-1, 3) + shift.clip(-(2**21), 2**21).astype(np.int64)

    def offsets(self, positions: Array) -> Array | None:
        if not self.stream.uses & 2:
            return None
        locations = (16 * np.array(voxel) + self._move(voxel) for voxel in self._voxels(positions)[0].tolist())
        return np.array([*map(self._levels_at, locations)], F) - 128

    def _voxels(self, positions: Array) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            v = np.rint((positions.astype(float) - self.stream.origin) / self.stream.spacing) + 32
        voxels = np.fmin(np.fmax(v, 0), np.array(self.stream["size"]) + 63)
        return voxels.astype(np.int64), (voxels == v).all(axis=1)

    def _read_vectors(self) -> dict[Place, Array]:
        blocks = {_shifted(cell, self.stream.block_bits) for cell in self.volumes[0]}
        nodes = sorted({_plus(block, corner) for block in blocks for corner in CORNERS})
        residuals = fields.decode_on_its_own(self.stream.residuals, (len(nodes), 3), np.dtype("<i2")).astype(np.int64)
        vectors: dict[Place, Array] = {}
        for node, residual in zip(nodes, residuals, strict=True):
            earlier = (_plus(node, offset) for offset in ((-1, 0, 0), (0, -1, 0), (0, 0, -1)))
            others = [vectors[place] for place in earlier if place in vectors] or [*vectors.values()][-1:]
            predicted = (2 * sum(others) + len(others)) // (2 * len(others)) if others else 0
            vectors[node] = np.clip(predicted + residual * self.stream.step, -32768, 32767)
        return vectors

    def _move(self, voxel: Place) -> Array:
        side, weights, blend = 2**self.stream.block_bits, 0, np.zeros(3, np.int64)
        for corner in CORNERS:
            if (node := _plus(_shifted(voxel, self.stream.block_bits), corner)) in self.vectors:
                weight = math.prod(side - abs(v - p * side) for v, p in zip(voxel, node, strict=True))
                weights, blend = weights + weight, blend + weight * self.vectors[node]
        return np.floor(blend * (4 / max(weights, 1)) + 0.5).astype(np.int64)

    def _levels_at(self, location: Array) -> Array:
        for k, volume in enumerate(self.volumes):
            if (found := _sample(volume, (location + 8 >> k) - 8, 28 if k else 22)) is not None:
                return found
        return np.full(3, 128, F)


def _sample(volume: Volume, location: Array, w: int) -> Array | None:
    first, phases = ((location + 8 >> 4) - 1).tolist(), (location + 8 & 15).tolist()
    taps = [[max(64 * max(w**2 - (phase + 8 - 16 * i) ** 2, 0) ** 3 // w**6, 1) for i in range(3)] for phase in phases]
    weights, sums = 0, np.zeros(3, np.int64)
    for i, j, k in itertools.product(range(3), repeat=3):
        if (levels := volume.get(_plus(first, (i, j, k)))) is not None:
            weight = taps[0][i] * taps[1][j] * taps[2][k]
            weights, sums = weights + weight, sums + weight * levels
    return sums.astype(F) / F(weights) if weights else None


def _levels(colors: Array | None, color_range: int, count: int) -> Array:
    if colors is None or colors.shape[1:] not in ((3,), (4,)) or colors.dtype.kind not in "biuf":
        return np.zeros((count, 3), np.int64)
    with np.errstate(all="ignore"):
        return np.rint(np.fmin(np.fmax(colors[:, :3].astype(float) * 255 / color_range, 0), 255)).astype(np.int64)


def _means(pairs) -> Volume:
    held = defaultdict(list)
    for cell, levels in pairs:
        held[cell].append(levels)
    return {cell: (2 * sum(levels) + len(levels)) // (2 * len(levels)) for cell, levels in held.items()}


def _shifted(place: Place, bits: int) -> Place:
    return tuple(at >> bits for at in place)


def _plus(place: Place, offset: Place) -> Place:
    return place[0] + offset[0], place[1] + offset[1], place[2] + offset[2]
