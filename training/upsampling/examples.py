"""Scenes on grids of cells: the network's inputs, and what is needed to judge its scores."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.coders.upsampling.grid import INPUTS, STEP_UNIT, WIDEST, WINDOW_REACH, CellGrid
from pcac_plugin.numerics.networks.inference import UNIT
from training.upsampling.scenes import Source, scenes

FAR = 5  # the squared distance that is charged beyond the 26 nearest voxels
_SCENE_USES, _KEPT_SCENES = 20, 512


def _cube(reach: int) -> np.ndarray:
    return np.array(list(itertools.product(range(-reach, reach + 1), repeat=3)))


NEAR = _cube(1)
_FACES, _EDGES = (NEAR[np.abs(NEAR).sum(1) == steps] for steps in (1, 2))
# Far neighbours exist only where the surface is flat along the grid, which is where near ones say least.
NEIGHBORS = {"faces": _FACES, "edges": _EDGES, "faces at 2": 2 * _FACES, "faces at 4": 4 * _FACES}


class Example:
    """A scene on a grid of cells. Voxels are places in a flat array that holds a box around them."""

    def __init__(self, voxels: Tensor, grid: CellGrid) -> None:
        cells = grid.cells_of(voxels)
        low, high = cells.amin(0), cells.amax(0)
        margin = max(int(offsets.max()) for offsets in NEIGHBORS.values())
        strides, size = _box(high + 2 * margin + 1)
        keys = ((cells + margin) * strides).sum(1).unique()
        cells = torch.stack([keys // strides[0], keys % strides[0] // strides[1], keys % strides[1]], 1) - margin
        index = keys.new_full((size,), len(keys))
        index[keys] = torch.arange(len(keys), device=keys.device)

        def around(offsets: np.ndarray) -> Tensor:
            return index.take(keys[:, None] + (keys.new_tensor(offsets) * strides).sum(1))

        self.neighbors = {name: around(offsets) for name, offsets in NEIGHBORS.items()}
        window = (around(_cube(WINDOW_REACH)) < len(keys)).float()
        axes = [
            window.new_tensor(grid.axis_inputs(first, last))[cells[:, axis] - first]
            for axis, (first, last) in enumerate(zip(low.tolist(), high.tolist(), strict=True))
        ]
        shared = window.new_tensor(grid.shared_inputs(len(keys), len(voxels))).expand(len(keys), -1)
        inputs = torch.cat([window, torch.cat([*axes, shared], 1) / UNIT], 1)
        self.inputs = nn.functional.pad(inputs, (0, INPUTS - inputs.shape[1]))
        self._find_candidates(voxels + 1, grid.first_voxels(cells) + 1, grid.widths(cells))

    def _find_candidates(self, voxels: Tensor, firsts: Tensor, widths: Tensor) -> None:
        strides, self.size = _box((firsts + widths).amax(0) + 1)
        self.shapes, candidates = {}, []  # the cells of each shape, whose candidates come together
        for shape in itertools.product(widths.unique().tolist(), repeat=3):
            self.shapes[shape] = cells = (widths == widths.new_tensor(shape)).all(1).nonzero()[:, 0]
            inside = (voxels.new_tensor(np.indices(shape).reshape(3, -1).T) * strides).sum(1)
            candidates.append(((firsts[cells] * strides).sum(1, keepdim=True) + inside).ravel())
        self.candidates = torch.cat(candidates)
        squares = np.square(NEAR).sum(1)
        self.around_truth = (voxels.new_tensor(NEAR) * strides).sum(1)[:, None] + (voxels * strides).sum(1)
        self.within = self.inputs.new_tensor(squares <= np.arange(4)[:, None])
        nearest = torch.full((self.size,), FAR, dtype=torch.uint8, device=voxels.device)
        for square in (3, 2, 1, 0):
            nearest.index_fill_(0, self.around_truth[np.flatnonzero(squares == square)].ravel(), square)
        self.squared_distances = nearest.take(self.candidates).float()


def _box(sides: Tensor) -> tuple[Tensor, int]:
    x, y, z = sides.tolist()
    return sides.new_tensor([y * z, z, 1]), x * y * z


def examples(sources: Sequence[Source], side: int, device: str) -> Iterator[Example]:
    """Recent scenes, mirrored and shifted, on grids of random steps. Half of the steps are whole."""
    random, kept = np.random.default_rng(0), []
    for scene in scenes(sources, side, device, random):
        kept = [scene, *kept[:_KEPT_SCENES]]
        for _ in range(min(_SCENE_USES, len(kept))):
            voxels = kept[random.integers(len(kept))][:, random.permutation(3)]
            voxels = voxels * voxels.new_tensor(random.choice([-1, 1], 3))
            voxels = voxels - voxels.amin(0) + voxels.new_tensor(random.integers(0, 16, 3))
            step = min(2 ** random.triangular(0, 2, 3.3), WIDEST)
            step = max(round(step), 2) if random.random() < 0.5 else step
            if step < 3:  # fine grids have many cells
                voxels = voxels[voxels[:, 0] <= voxels[:, 0].float().mean()]
            yield Example(voxels, CellGrid(round(step * STEP_UNIT)))
