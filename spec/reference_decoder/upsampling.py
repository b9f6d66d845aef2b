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

WINDOW = list(itertools.product(range(-2, 3), repeat=3))
MIRRORS = list(itertools.product((1, -1), repeat=3))
ALWAYS, NEVER = 2**31 - 1, -(2**31)

Stream = cs.Struct(
    model=cs.Bytes(8),
    mirrors=cs.Byte,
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
    require(256 <= stream.step <= 2048 and stream.mirrors > 0, "the step or the mirrors are out of range")
    require(1 <= len(stream.counts) <= 4 and all(1 <= n <= count for n in stream.counts), "the counts are out of range")
    model = models.load(stream.model, header.model_folder)
    require("upsampling.basis" in model, "the model is not one for upsampling")

    forecast = header.motion and header.motion.forecast(stream.origin)
    if forecast is not None:
        voxels = forecast[((forecast >= 0) & (forecast <= stream.last_voxel)).all(axis=1)] >> 2 * len(stream.counts) - 2
        forecast = (256 * voxels + 128) // stream.step - stream.first_cell
    first_cells = octree.decode(stream.octree, stream.counts[0], header.model(), forecast) + stream.first_cell
    cells = list(map(tuple, first_cells.tolist()))
    for stage, wanted in enumerate([*stream.counts[1:], count]):
        last = [side >> 2 * (len(stream.counts) - 1 - stage) for side in stream.last_voxel]
        cells = sorted(Stage(cells, 1024 if stage else stream.step, last, wanted).fill(model, stream.mirrors))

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
        self.rows = {cell: row for row, cell in enumerate(cells)}
        self.low, self.high = np.min(cells, axis=0).tolist(), np.max(cells, axis=0).tolist()

    def first(self, c: int) -> int:
        return (c * self.step + 127) // 256

    def width(self, c: int) -> int:
        return self.first(c + 1) - self.first(c)

    def spans(self, cell: Place) -> list[int]:
        return [min(self.width(c), last + 1 - self.first(c)) for c, last in zip(cell, self.last, strict=True)]

    def may_be_cut(self, cell: Place) -> bool:
        return any(
            (c - low <= 1 and low > 0) or (high - c <= 1 and self.first(high + 1) <= last)
            for c, low, high, last in zip(cell, self.low, self.high, self.last, strict=True)
        )

    def around(self, cell: Place, offsets: list, mirror: Place) -> list[int | None]:
        return [self.rows.get(tuple(other)) for other in (cell + np.multiply(offsets, mirror)).tolist()]

    def inputs(self, cell: Place, mirror: Place) -> list[int]:
        values = [512 * (row is not None) for row in self.around(cell, WINDOW, mirror)]
        for c, low, high, sign in zip(cell, self.low, self.high, mirror, strict=True):
            values += [512 * (gap <= reach) for gap in (c - low, high - c)[::sign] for reach in (0, 1, 3)]
            values += [2 * (256 * self.width(d) - self.step) for d in (c - sign, c, c + sign)]
        density = min(2**25 * self.count // (len(self.cells) * self.step**2), 2048)
        return [*values, self.step // 2, 2**19 // self.step, 4 * (density - 512), 0, 0, 0, 0, 0]

    def outputs(self, model: Model, mirror: Place) -> Array:
        inputs = np.array([self.inputs(cell, mirror) for cell in self.cells])
        features = Network(model, "upsampling.stem").activations(inputs)[-1]
        for name in map("upsampling.block{}".format, itertools.count()):
            if f"{name}.neighbors" not in model:
                break
            offsets = model[f"{name}.neighbors"].tolist()
            share = (len(model[f"{name}.weights0"]) - features.shape[1]) // len(offsets)
            x = []
            for own, cell in zip(features, self.cells, strict=True):
                others = [
                    [0] * share if row is None else features[row, :share] for row in self.around(cell, offsets, mirror)
                ]
                x.append(np.concatenate([own, *others]))
            features = (features + Network(model, name).activations(np.array(x))[-1] + 2**15) % 2**16 - 2**15
        signs = [math.prod(map(pow, mirror, powers)) for powers in itertools.product(range(4), repeat=3)]
        return Network(model, "upsampling.head").activations(features)[-1] * signs

    def fill(self, model: Model, mirrors: int) -> list[Place]:
        spans = [self.spans(cell) for cell in self.cells]
        require(np.min(spans) >= 1, "a cell lies beyond the last voxel")
        require(len(self.cells) <= self.count <= sum(map(math.prod, spans)) <= 2**26, "a count is out of range")
        coefficients = sum(self.outputs(model, mirror) for m, mirror in enumerate(MIRRORS) if mirrors >> m & 1)
        candidates, scores = [], []
        for cell, span, terms in zip(self.cells, spans, coefficients, strict=True):
            x, y, z = (model["upsampling.basis"][self.width(c) - 1, :n] for c, n in zip(cell, span, strict=True))
            score = np.clip(
                np.einsum("abc,ia,jb,kc->ijk", terms.reshape(4, 4, 4), x, y, z) >> 24, NEVER + 1, ALWAYS - 1
            )
            if np.count_nonzero(self.inputs(cell, MIRRORS[0])[:125]) < 12 and not self.may_be_cut(cell):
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
