"""Scenes on grids of cells: the network's inputs, and which voxels of each cell are true."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.upsampling.grid import STEP_UNIT, WIDEST, CellGrid
from pcac_plugin.coders.upsampling.keys import distinct, from_keys, to_keys
from pcac_plugin.coders.upsampling.windows import OFFSETS, OTHER_INPUTS, POSE_AXES, POSE_SIGNS, Windows

INPUTS = 320
GROUP_CELLS = 256

_USUAL_NORMAL = np.array([0.85, 0.45, 0.2])  # of a surface in the network's pose
_REMOTENESS = np.square(OFFSETS).sum(axis=1) + np.square(OFFSETS @ _USUAL_NORMAL)
NEIGHBORS = OFFSETS[np.sort(np.argsort(_REMOTENESS, kind="stable")[1 : 1 + INPUTS - OTHER_INPUTS])]

_MARGIN = 2 * WIDEST  # voxels around a scene, in which its cells may end
_CELLS_A_USE, _USES_A_ROUND = 6000, 48
_WHOLE_SHARE = 0.65  # of the steps
_SHARE_BY_CUTS = 0.3  # of the cells near a scene's side that are kept: a real chunk has far fewer

Shape = tuple[int, ...]


class Group(NamedTuple):
    """Cells of one shape, in the network's pose."""

    inputs: np.ndarray
    truth: np.ndarray  # (cells, *shape)


class Scene:
    """Distinct voxels, from 0 to `side` - 1, that were cut out of a larger surface."""

    def __init__(self, voxels: np.ndarray, side: int) -> None:
        self.voxels, self.side = np.asfortranarray(voxels + _MARGIN, np.int32), side
        self.strides = (side + 2 * _MARGIN) ** np.array([2, 1, 0])
        self.is_true = np.zeros((side + 2 * _MARGIN) ** 3, bool)
        self.is_true[self.voxels @ self.strides] = True

    def groups(self, grid: CellGrid, random: np.random.Generator) -> Iterator[Group]:
        """Some cells of this grid, which is shifted at random. None is cut through by the scene's sides."""
        shift = random.integers(0, 64, 3, np.int32)
        places = from_keys(distinct(to_keys(grid.cells_of(self.voxels + shift))))
        firsts, widths = grid.first_voxels(places) - shift, grid.widths(places)
        room = np.minimum(firsts - _MARGIN, _MARGIN + self.side - firsts - widths).min(axis=1)
        places, firsts, widths, room = (each[room > 0] for each in (places, firsts, widths, room))
        chances = np.where(room < 4 * grid.step / STEP_UNIT, _SHARE_BY_CUTS, 1) * min(_CELLS_A_USE / (len(room) + 1), 1)
        if not len(rows := np.flatnonzero(random.random(len(room)) < chances)):
            return
        inputs = np.empty((len(rows), INPUTS), np.int16)
        poses, _ = Windows(to_keys(places), grid, np.full(3, 1 << 16), NEIGHBORS).inputs(rows, inputs)
        axes, signs = POSE_AXES[poses], POSE_SIGNS[poses]
        shapes, strides = np.take_along_axis(widths[rows], axes, 1), self.strides[axes] * signs
        corners = firsts[rows] @ self.strides - ((shapes - 1) * np.minimum(strides, 0)).sum(axis=1)
        kinds = to_keys(shapes)
        for kind in np.unique(kinds):
            which = np.flatnonzero(kinds == kind)
            x, y, z = (strides[which, axis, None] * np.arange(width) for axis, width in enumerate(shapes[which[0]]))
            inside = (corners[which, None] + x)[:, :, None, None] + (y[:, :, None] + z[:, None])[:, None]
            yield Group(inputs[which], self.is_true.take(inside))


def groups(scenes: Sequence[Scene], random: np.random.Generator) -> Iterator[Group]:
    """Endless groups of `GROUP_CELLS`, shuffled across scenes and steps."""
    while True:
        by_shape: dict[Shape, list[Group]] = defaultdict(list)
        for _ in range(_USES_A_ROUND):
            step = min(2 ** random.triangular(0, 2, 3.3), WIDEST)
            step = max(round(step), 2) if random.random() < _WHOLE_SHARE else step
            for group in scenes[random.integers(len(scenes))].groups(CellGrid(round(step * STEP_UNIT)), random):
                by_shape[group.truth.shape[1:]].append(group)
        pools = [Group(*map(np.concatenate, zip(*each, strict=True))) for each in by_shape.values()]
        orders = [random.permutation(len(pool.inputs)) for pool in pools]
        picks = [(at, start) for at, order in enumerate(orders) for start in range(0, len(order), GROUP_CELLS)]
        for at, start in random.permutation(picks):
            rows = orders[at][start : start + GROUP_CELLS]
            if 2 * len(rows) > GROUP_CELLS:
                yield Group(*(column.take(rows, axis=0) for column in pools[at]))
