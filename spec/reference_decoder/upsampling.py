"""upsampling.md: voxels from coarse cells."""

import itertools
import math

import construct as cs
import numpy as np

from reference_decoder import models, octree
from reference_decoder.entropy import Array
from reference_decoder.errors import require
from reference_decoder.header import Settings
from reference_decoder.models import Model, Network
from reference_decoder.scalars import Real, Uint, parse

Place = tuple[int, ...]

NEAR = np.array(list(itertools.product(range(-2, 3), repeat=3)))
ALWAYS, NEVER = 2**31 - 1, -(2**31)

Stream = cs.Struct(
    model=cs.Bytes(8),
    octree_model=cs.Bytes(8),
    voxel_size=Real,
    origin=Real[3],
    last_voxel=Uint[3],
    step=Uint,
    first_cell=Uint[3],
    counts=cs.PrefixedArray(Uint, Uint),
    octree=cs.GreedyBytes,
)


def decode(data: bytes, count: int, dtype: np.dtype, header: Settings) -> Array:
    stream = parse(Stream, data, "a stream of upsampling")
    require(dtype.itemsize <= 8, "upsampled positions have a type of over 8 bytes")
    require(0 < stream.voxel_size < math.inf and all(map(math.isfinite, stream.origin)), "a lattice is not finite")
    require(max(*stream.last_voxel, *stream.first_cell) < 2**20, "a voxel or a cell is out of range")
    require(256 <= stream.step <= 2048, "the step is out of range")
    require(1 <= len(stream.counts) <= 4 and all(1 <= n <= count for n in stream.counts), "the counts are out of range")
    model = models.load(stream.model, header.model_folder)
    octree_model = models.load(stream.octree_model, header.model_folder)

    forecast = header.motion and header.motion.forecast(stream.origin)
    if forecast is not None:
        voxels = forecast[((forecast >= 0) & (forecast <= stream.last_voxel)).all(axis=1)] >> 2 * len(stream.counts) - 2
        forecast = (256 * voxels + 128) // stream.step - stream.first_cell
    first_cells = octree.decode(stream.octree, stream.counts[0], octree_model, forecast) + stream.first_cell
    cells = list(map(tuple, first_cells.tolist()))
    for stage, wanted in enumerate([*stream.counts[1:], count]):
        last = [side >> 2 * (len(stream.counts) - 1 - stage) for side in stream.last_voxel]
        cells = sorted(Stage(cells, 1024 if stage else stream.step, last, wanted).fill(model))

    with np.errstate(over="ignore"):
        positions = np.array(cells, float) * stream.voxel_size + stream.origin + 0.0
        if dtype.kind == "f":
            return positions.astype(dtype)
    positions = np.floor(positions)
    limits = np.iinfo(dtype)
    require(all(limits.min <= value <= limits.max for value in positions.ravel().tolist()), "a position does not fit")
    return positions.astype(dtype)


class Stage:
    def __init__(self, cells: list[Place], step: int, last: list[int], count: int) -> None:
        self.cells, self.step, self.last, self.count = cells, step, last, count
        self.present = set(cells)
        self.low, self.high = np.min(cells, axis=0).tolist(), np.max(cells, axis=0).tolist()

    def first(self, c: int) -> int:
        return (c * self.step + 127) // 256

    def width(self, c: int) -> int:
        return self.first(c + 1) - self.first(c)

    def spans(self, cell: Place) -> list[int]:
        return [min(self.width(c), last + 1 - self.first(c)) for c, last in zip(cell, self.last, strict=True)]

    def exist(self, cell: Place, offsets: Array) -> Array:
        return np.array([tuple(other) in self.present for other in (offsets + cell).tolist()])

    def cuts(self, cell: Place, axis: int) -> tuple[int, int]:
        c, low, high = cell[axis], self.low[axis], self.high[axis]
        below = 128 * max(4 - (c - low), 0) if low > 0 else 0
        above = 128 * max(4 - (high - c), 0) if self.first(high + 1) <= self.last[axis] else 0
        return below, above

    def pose(self, cell: Place) -> tuple[list[int], list[int]]:
        offsets = NEAR[self.exist(cell, NEAR)]
        weights = np.maximum(7 - (offsets**2).sum(axis=1), 0)
        sums = weights @ offsets
        covariance = weights.sum() * (offsets.T * weights) @ offsets - np.outer(sums, sums)
        axes = sorted(range(3), key=lambda axis: covariance[axis, axis])
        sign = -1 if sums[axes[0]] < 0 else 1
        return axes, [sign] + [-sign if covariance[axes[0], axis] > 0 else sign for axis in axes[1:]]

    def coefficients(self, cell: Place, model: Model) -> Array:
        axes, signs = self.pose(cell)
        offsets = np.zeros_like(model["upsampling.neighbors"], int)
        offsets[:, axes] = model["upsampling.neighbors"] * signs
        inputs = (512 * self.exist(cell, offsets)).tolist()
        for axis, sign in zip(axes, signs, strict=True):
            below, above = self.cuts(cell, axis)
            inputs += [below, *(2 * (256 * self.width(cell[axis] + d) - self.step) for d in range(-2, 3)), above][
                ::sign
            ]
        outputs = Network(model, "upsampling").activations(np.array([*inputs, self.step // 2, 2**19 // self.step]))[-1]
        coefficients = np.zeros((4, 4, 4), int)
        for powers in itertools.product(range(4), repeat=3):
            a, b, c = (powers[axis] for axis in axes)
            coefficients[powers] = outputs[16 * a + 4 * b + c] * signs[0] ** a * signs[1] ** b * signs[2] ** c
        for axis, linear in enumerate([(1, 0, 0), (0, 1, 0), (0, 0, 1)]):
            below, above = (cut == 512 for cut in self.cuts(cell, axis))
            coefficients[0, 0, 0] += 72 * (above + below)
            coefficients[linear] += 72 * (above - below)
        return coefficients

    def fill(self, model: Model) -> list[Place]:
        spans = [self.spans(cell) for cell in self.cells]
        require(np.min(spans) >= 1, "a cell lies beyond the last voxel")
        require(len(self.cells) <= self.count <= sum(map(math.prod, spans)) <= 2**26, "a count is out of range")
        candidates, scores = [], []
        for cell, span in zip(self.cells, spans, strict=True):
            x, y, z = (model["upsampling.basis"][self.width(c) - 1, :n] for c, n in zip(cell, span, strict=True))
            sums = np.einsum("abc,ia,jb,kc->ijk", self.coefficients(cell, model), x, y, z)
            score = np.clip(sums >> 24, NEVER + 1, ALWAYS - 1)
            if self.exist(cell, NEAR).sum() < 12 and not any(any(self.cuts(cell, axis)) for axis in range(3)):
                score[:] = NEVER
                score[tuple(n // 2 for n in span)] = ALWAYS
            else:
                score[np.unravel_index(score.argmax(), span)] = ALWAYS
            scores += score.ravel().tolist()
            candidates += itertools.product(
                *(range(self.first(c), self.first(c) + n) for c, n in zip(cell, span, strict=True))
            )
        ranked = sorted(range(len(scores)), key=lambda at: -scores[at])
        return [candidates[at] for at in ranked[: self.count]]
