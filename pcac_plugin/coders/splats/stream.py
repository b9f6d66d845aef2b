"""The stream of a chunk's splats, in routines that write or read it alike (spec/splats.md)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.splats.neighbors import SplatNeighbors, find_neighbors
from pcac_plugin.coders.splats.repeats import code_repeats, shared_steps
from pcac_plugin.coders.splats.residuals import code_integers
from pcac_plugin.coders.splats.rotations import Turns, code_rotations
from pcac_plugin.coders.splats.settings import MOST_LEVEL, Settings, power_of_two
from pcac_plugin.coders.splats.tables import Rows, code_table
from pcac_plugin.coders.splats.tree import code_places, code_tree
from pcac_plugin.numerics.entropy.range_coder import RangeCoder

_LEAST_TURN_STEP, _MOST_TURN_STEP = 2.0**-20, 2.0
_FARTHEST_PLACE_POWER = 120


class Geometry(NamedTuple):
    """Splats but for their colours, in the terms of the stream. A reader starts from zeros."""

    positions: np.ndarray  # (N, 3)
    levels: np.ndarray  # (N, 2): how coarse the steps of colour and of shape are
    shapes: np.ndarray  # (N, 4): the squeezed sizes from longest to thinnest, and the squeezed opacity
    axes: np.ndarray  # (N, 2, 3): the longest and the thinnest

    @classmethod
    def zeros(cls, count: int) -> Geometry:
        return cls(*(np.zeros((count, *shape)) for shape in ((3,), (2,), (4,), (2, 3))))


class Colors(NamedTuple):
    """f_dc and f_rest, each as amounts of the rows of a basis. A reader starts from zeros."""

    base_basis: np.ndarray  # int64 (3, 3)
    basis: np.ndarray  # int64 (components, values in f_rest)
    counts: np.ndarray  # int64: for each level, the components that are coded
    base: np.ndarray  # (N, 3)
    harmonics: np.ndarray  # (N, components)
    kinds: np.ndarray  # int64 (N,): equal where splats are to share their harmonics

    @classmethod
    def zeros(cls, count: int, components: int, width: int) -> Colors:
        tables = (np.zeros(shape, np.int64) for shape in ((3, 3), (components, width), 2 * MOST_LEVEL + 1))
        amounts = (np.zeros((count, columns), np.float32) for columns in (3, components))
        return cls(*tables, *amounts, np.zeros(count, np.int64))  # type: ignore[call-arg]

    def in_order(self, order: np.ndarray) -> Colors:
        base, harmonics, kinds = (part.take(order, axis=0) for part in (self.base, self.harmonics, self.kinds))
        return self._replace(base=base, harmonics=harmonics, kinds=kinds)


def code_geometry(
    coder: RangeCoder, settings: Settings, given: Geometry
) -> tuple[Geometry, SplatNeighbors, np.ndarray]:
    """The splats as they decode, their neighbours, and which of the given splats each is."""
    cells, order = code_tree(coder, given.positions, int(settings.root_power), int(settings.halvings))
    positions, levels, shapes, axes = (part.take(order, axis=0) for part in given)
    neighbors = find_neighbors(cells)
    rows = Rows.whole(np.ones(len(order)), 2)
    levels = code_table(coder, levels[:, :0], levels, neighbors, rows, np.ones(2), integers=True)
    levels = levels.clip(-MOST_LEVEL, MOST_LEVEL).astype(np.float64)
    doublings = levels[:, 1] * settings.shape_stride

    steps = power_of_two([settings.long_step, settings.middle_step, settings.thin_step, settings.opacity_step])
    rows = Rows.whole(power_of_two(doublings), 4)
    shapes = code_table(coder, levels, shapes, neighbors, rows, steps).astype(np.float64)
    long, middle, thin = shapes.T[:3]
    axes = code_rotations(coder, axes, neighbors, _turns(settings, doublings, long, middle, thin))

    powers = settings.place_step + settings.place_by_level * doublings + settings.place_by_long * long
    powers = powers + settings.place_by_middle * middle + settings.place_by_thin * thin
    code_places(coder, cells, power_of_two(powers, _FARTHEST_PLACE_POWER), positions)
    return Geometry(positions, levels, shapes, axes), neighbors, order


def code_colors(
    coder: RangeCoder, settings: Settings, given: Colors, geometry: Geometry, neighbors: SplatNeighbors
) -> Colors:
    """The colours as they decode. They follow the geometry in the stream, and are given in its order."""
    base_basis, basis, counts = (code_integers(coder, table) for table in given[:3])
    levels, components = geometry.levels[:, 0], len(basis)
    steps, contexts = power_of_two(levels * settings.color_stride), levels.astype(np.int64) + MOST_LEVEL
    base_steps = power_of_two([settings.base_step] * 3)
    base = code_table(coder, geometry.levels, given.base, neighbors, Rows.whole(steps, 3), base_steps)

    rows = Rows(steps, counts.clip(0, components)[contexts], np.zeros(len(steps), np.int64))
    if settings.has_repeats:
        sources = code_repeats(coder, given.kinds, contexts)
        np.maximum.at(rows.counts, sources[sources > 0] - 1, rows.counts[sources > 0])
        rows = Rows(shared_steps(steps, sources), rows.counts, sources)
    column_steps = power_of_two([settings.harmonics_step] * components)
    harmonics = code_table(coder, base, given.harmonics, neighbors, rows, column_steps)
    return Colors(base_basis, basis, counts, base, harmonics, given.kinds)


def _turns(settings: Settings, doublings: np.ndarray, long: np.ndarray, middle: np.ndarray, thin: np.ndarray) -> Turns:
    """Turning one axis towards another shows by how much their sizes differ."""
    upper, lower, outer = np.abs(long - middle), np.abs(middle - thin), np.abs(long - thin)
    is_needle = upper > lower
    gaps = np.where(is_needle, [lower, upper, outer], [upper, outer, lower]).T
    ratios = power_of_two(gaps * settings.turn_slope + 2.0**-10)
    steps = power_of_two(settings.turn_step + doublings)[:, None] / np.maximum(ratios - 1 / ratios, 2.0**-10)
    return Turns(is_needle, np.ascontiguousarray(steps.clip(_LEAST_TURN_STEP, _MOST_TURN_STEP)))
