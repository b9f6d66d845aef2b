"""The stream of an upsampled surface: its cells as an octree, and how many voxels to give them (spec/upsampling.md)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import construct as cs
import numpy as np

from pcac_plugin.coders.columns.parameters import within
from pcac_plugin.coders.interface import UPSAMPLED, CodedField, FieldCoder
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.coders.upsampling.filling import Filling
from pcac_plugin.coders.upsampling.grid import STEP_UNIT, WIDEST, CellGrid
from pcac_plugin.coders.upsampling.keys import distinct, from_keys, to_keys
from pcac_plugin.coders.upsampling.lattice import VoxelLattice
from pcac_plugin.coders.upsampling.network import load_upsampler
from pcac_plugin.container import layout
from pcac_plugin.container.header import Coder, Header, Stream
from pcac_plugin.container.records import ListOf, Record, Repeated
from pcac_plugin.container.scalars import Real, Uint
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.efforts import Effort
from pcac_plugin.model.errors import CorruptError
from pcac_plugin.model.options import Options
from pcac_plugin.numerics.networks.models import NAME_BYTES, model_for
from pcac_plugin.numerics.voxels import GRID_BITS

MODEL = "upsampling"  # its entry in numerics/networks/weights/efforts.json; all efforts share it
MOST_STAGES = 4
_STAGE_BITS = 2  # each stage after the first makes the voxels four times finer
_LATER_GRID = CellGrid(STEP_UNIT << _STAGE_BITS)
_FEW_CELLS = 7  # voxels for each cell, as from a step of 3: then a slower octree costs no more than exact positions
_MOST_CANDIDATES = 1 << 26  # in one stage: their scores take 256 MiB

UpsamplingStream = Record(
    "model" / cs.Bytes(NAME_BYTES),
    "octree_model" / cs.Bytes(NAME_BYTES),
    "voxel_size" / Real,
    "origin" / Repeated(3, Real),
    "last_voxel" / Repeated(3, Uint),
    "step" / Uint,
    "first_cell" / Repeated(3, Uint),
    "counts" / ListOf(Uint),  # of each stage's cells
    "octree" / cs.GreedyBytes,
)


class Stages(NamedTuple):
    """How a step is bridged. One that is too wide for the network takes several stages."""

    number: int
    first_grid: CellGrid

    @classmethod
    def for_step(cls, voxels: float) -> Stages:
        later = max(math.ceil(math.log2(voxels / WIDEST) / _STAGE_BITS), 0)
        return cls(1 + later, CellGrid(round(voxels / (1 << _STAGE_BITS * later) * STEP_UNIT)))

    @property
    def step_voxels(self) -> float:
        return (self.first_grid.step << _STAGE_BITS * (self.number - 1)) / STEP_UNIT

    def grid(self, stage: int) -> CellGrid:
        return _LATER_GRID if stage else self.first_grid

    def targets(self, voxels: np.ndarray, stage: int) -> np.ndarray:
        """The coarser voxels, which a stage is to give, that hold these final ones."""
        return voxels >> _STAGE_BITS * (self.number - 1 - stage)

    def cells_of(self, voxels: np.ndarray) -> np.ndarray:
        return self.first_grid.cells_of(self.targets(voxels, 0))


class Surface(NamedTuple):
    """What all chunks of a cloud share."""

    lattice: VoxelLattice
    last_voxel: np.ndarray  # (3,): no voxel is made beyond the cloud's box
    stages: Stages


class Upsampled(NamedTuple):
    stream: bytes
    voxels: np.ndarray  # the ascending keys of those that it decodes to


def encode_surface(voxels: np.ndarray, surface: Surface, effort: Effort) -> Upsampled | None:
    """Code voxels, given by ascending keys. None if their cells have too many places to fill."""
    stages, places, model = surface.stages, from_keys(voxels), model_for(MODEL)
    cells = distinct(to_keys(stages.cells_of(places)))
    filled, counts = cells, []
    for stage in range(stages.number):
        filling = Filling(filled, stages.grid(stage), stages.targets(surface.last_voxel, stage), load_upsampler(model))
        if filling.candidate_count > _MOST_CANDIDATES:
            return None
        counts.append(len(filled))
        truth = voxels if stage == stages.number - 1 else distinct(to_keys(stages.targets(places, stage)))
        filled = filling.voxels_like(truth)
    first_cell = from_keys(cells).min(axis=0)
    octree_model = model_for(effort.for_few_points if len(voxels) > _FEW_CELLS * len(cells) else effort.name)
    fields = {
        "model": model,
        "octree_model": octree_model,
        "voxel_size": surface.lattice.size,
        "origin": surface.lattice.origin,
        "last_voxel": surface.last_voxel.tolist(),
        "step": stages.first_grid.step,
        "first_cell": first_cell.tolist(),
        "counts": counts,
        "octree": octree.encode(from_keys(cells) - first_cell, octree_model),
    }
    return Upsampled(layout.build(UpsamplingStream, fields), filled)


class UpsamplingCoder(FieldCoder):
    """Positions only. The attributes must move to the new points first, so `encode_surface` has run by now."""

    def encode(self, field: int, cloud: Cloud, options: Options) -> CodedField:
        return CodedField([Stream(field, Coder.UPSAMPLING, with_forecast(cloud.metadata[UPSAMPLED], self.header))])

    def decode(self, field: int, streams: Sequence[Stream], positions: np.ndarray | None) -> np.ndarray:
        dtype = np.dtype(self.header.fields[0].dtype)
        if field or len(streams) != 1 or dtype.itemsize > 8:
            raise CorruptError("upsampling must be the only stream of positions of at most 8 bytes")
        parsed = layout.parse(UpsamplingStream, streams[0].data, "the stream of upsampling")
        lattice, last_voxel, stages = _checked_surface(parsed)
        counts = [within("a number of cells", count, 1, self.count) for count in parsed.counts]
        first_cell = [within("the first cell", cell, 0, (1 << GRID_BITS) - 1) for cell in parsed.first_cell]
        cells = (
            octree.decode(parsed.octree, counts[0], parsed.octree_model, _forecast(parsed, self.header)) + first_cell
        )
        if (cells > stages.cells_of(last_voxel)).any():
            raise CorruptError("a cell lies beyond the last voxel")
        keys = to_keys(cells)
        for stage, count in enumerate([*counts[1:], self.count]):
            filling = Filling(keys, stages.grid(stage), stages.targets(last_voxel, stage), load_upsampler(parsed.model))
            within("the number of places to fill", filling.candidate_count, 1, _MOST_CANDIDATES)
            within("a number of voxels", count, len(keys), filling.candidate_count)
            keys = filling.voxels(count)
        return as_positions(keys, lattice, dtype)


def with_forecast(stream: bytes, header: Header) -> bytes:
    """A stream of `encode_surface`, with its octree coded again if the previous frame has a forecast for it."""
    parsed = layout.parse(UpsamplingStream, stream, "the stream of upsampling")
    if (forecast := _forecast(parsed, header)) is None:
        return stream
    cells = octree.decode(parsed.octree, parsed.counts[0], parsed.octree_model)
    return stream[: len(stream) - len(parsed.octree)] + octree.encode(cells, parsed.octree_model, forecast)


def _forecast(parsed: cs.Container, header: Header) -> np.ndarray | None:
    """The cells of the forecast's voxels, counted from the first cell."""
    if header.motion is None or (voxels := header.motion.forecast(parsed.origin)) is None:
        return None
    _, last_voxel, stages = _checked_surface(parsed)
    inside = ((voxels >= 0) & (voxels <= last_voxel)).all(axis=1)
    return stages.cells_of(voxels.compress(inside, axis=0).astype(np.int64)) - parsed.first_cell


def as_positions(voxels: np.ndarray, lattice: VoxelLattice, dtype: np.dtype) -> np.ndarray:
    """The positions of the voxels with these keys."""
    with np.errstate(over="ignore"):
        positions = lattice.positions(from_keys(voxels)) + 0.0
        if dtype.kind != "f":
            positions = np.floor(positions)
            if not np.iinfo(dtype).min <= float(positions.min()) <= float(positions.max()) <= np.iinfo(dtype).max:
                raise CorruptError(f"an upsampled position does not fit {dtype}")
        return np.ascontiguousarray(positions, dtype)


def _checked_surface(parsed: cs.Container) -> Surface:
    if not (0 < parsed.voxel_size < math.inf and all(map(math.isfinite, parsed.origin))):
        raise CorruptError("the lattice of an upsampled surface is not finite")
    last_voxel = np.array([within("the last voxel", last, 0, (1 << GRID_BITS) - 1) for last in parsed.last_voxel])
    grid = CellGrid(within("the step", parsed.step, STEP_UNIT, WIDEST * STEP_UNIT))
    stages = Stages(within("the number of stages", len(parsed.counts), 1, MOST_STAGES), grid)
    return Surface(VoxelLattice(tuple(parsed.origin), parsed.voxel_size), last_voxel, stages)
