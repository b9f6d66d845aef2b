"""The occupancy network of the octree coder."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.coders.octree.inputs import (
    BORDERS,
    DENSITIES,
    InputSearch,
    InputWindow,
    find_inputs,
    new_search,
    window_of,
)
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks.inference import UNIT
from pcac_plugin.numerics.networks.tuning import UNTUNED, Tuning
from training import surfaces
from training.crops import Crop, turned
from training.fitting import export_layers, fit, rounded

_EXTRA = BORDERS + DENSITIES


@dataclass(frozen=True)
class Recipe:
    widths: tuple[int, ...]
    node_reach: float  # the distance within which nodes are inputs
    child_reach: float  # the same for their children
    nodes: int
    steps: int
    learning_shift: int = 10  # a better network has less to learn while it codes
    priors: tuple[int, int] = (5, 12)
    tuning: Tuning = UNTUNED


def inputs_of(recipe: Recipe) -> np.ndarray:
    places = [place for place in itertools.product(range(-2, 3), repeat=3) if any(place)]
    nodes = [(*place, -1) for place in places if np.linalg.norm(place) <= recipe.node_reach]
    earlier = [place for place in places if place < (0, 0, 0) and np.linalg.norm(place) <= recipe.child_reach]
    return np.array(nodes + [(*place, child) for place in earlier for child in range(8)])


class Occupancy(nn.Module):
    def __init__(self, mean: Tensor, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.mean, self.first = mean, nn.Linear(len(mean), 8 * widths[0])
        self.siblings = nn.Parameter(torch.zeros(8, 1, 8, widths[0]))
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(widths))
        self.output = nn.Parameter(torch.randn(1, 8, widths[-1]) * 0.05)

    def earlier(self, bits: Tensor) -> Tensor:
        """What each child's earlier siblings add to the first layer."""
        causal = self.siblings[:, 0] * torch.ones(8, 8).triu(1)[..., None] * 4
        return (bits - 0.5) @ causal.flatten(1)

    def loss(self, packed: Tensor, masks: Tensor) -> Tensor:
        """Bits for each node."""
        inputs = torch.from_numpy(np.unpackbits(packed.numpy(), axis=1, count=len(self.mean)))
        bits = (masks[:, None] >> torch.arange(8) & 1).float()
        with torch.autocast("cpu"):
            hidden = (self.first(inputs - self.mean) + self.earlier(bits)).view(len(bits), 8, -1)
            for layer in self.layers:
                hidden = layer(hidden.relu_())
        odds = (hidden.relu_() * self.output).sum(2) * np.log(2)
        coded = torch.ones_like(bits)
        coded[:, 7] = masks != 128
        return nn.functional.binary_cross_entropy_with_logits(odds, bits, coded) * (8 / np.log(2))

    def export(self) -> dict[str, np.ndarray]:
        rows, bias = self.first.weight.T, self.first.bias - self.first.weight @ self.mean
        table = torch.cat([rows[:-DENSITIES], bias + rows[-DENSITIES:].cumsum(0)])
        siblings = torch.zeros(256, self.siblings.shape[-1])
        for prefix in range(1, 256):
            bits = [float(bit) for bit in f"{prefix:b}"[1:]]
            siblings[prefix] = self.earlier(torch.tensor(bits + [0.0] * (8 - len(bits)))).view(8, -1)[len(bits)]
        arrays = {"table": table, "siblings": siblings, "output": self.output[0]}
        layers = export_layers("octree", [(layer.weight, layer.bias) for layer in self.layers])
        return {f"octree.{name}": rounded(values, UNIT) for name, values in arrays.items()} | layers


def train(recipe: Recipe, crops: Iterator[Crop], random: np.random.Generator) -> dict[str, np.ndarray]:
    inputs = inputs_of(recipe)
    packed, masks = _collect(inputs, _grids(crops, random), recipe.nodes)
    mean = np.unpackbits(packed[::100], axis=1, count=len(inputs) + _EXTRA).mean(0)
    network = Occupancy(torch.tensor(mean).float(), recipe.widths)
    reached = fit(
        network, network.loss, (torch.from_numpy(packed), torch.from_numpy(masks)), recipe.steps, (7e-3, 0), batch=2048
    )
    print(f"  octree: {len(masks):,} nodes, {reached:.4f} bits each", flush=True)
    learning = {"octree.learning_shift": np.array(recipe.learning_shift), "octree.priors": np.array(recipe.priors)}
    return network.export() | {"octree.inputs": inputs, "octree.tuning": np.array(recipe.tuning), **learning}


def _grids(crops: Iterator[Crop], random: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        for voxels in (next(crops)[0], surfaces.shell(random), next(crops)[0], surfaces.sampled(random)):
            for _ in range(2):
                moved = turned(voxels, random)
                axis = random.integers(3)
                cuts = np.quantile(moved[:, axis], [random.uniform(0, 0.2), random.uniform(0.8, 1)])
                moved = moved[(moved[:, axis] >= cuts[0]) & (moved[:, axis] <= cuts[1])]  # as chunks are
                yield moved - moved.min(axis=0)


def _collect(inputs: np.ndarray, grids: Iterator[np.ndarray], wanted: int) -> tuple[np.ndarray, np.ndarray]:
    window, rows, all_masks = window_of(inputs), [], []
    while wanted > 0:
        voxels = next(grids)
        for height, (keys, masks) in enumerate(octree.levels_of(voxels)):
            table = np.zeros((len(masks), len(inputs) + _EXTRA), np.uint8)
            _mark_inputs(new_search(keys, voxels.max(axis=0) >> height, 0, window), masks, window, table)
            table[:, -DENSITIES:][:, : octree.density_of(masks) + 1] = 1
            rows.append(np.packbits(table, axis=1))
            all_masks.append(masks)
            wanted -= len(masks)
    return np.concatenate(rows), np.concatenate(all_masks)


@kernel
def _mark_inputs(search: InputSearch, masks: np.ndarray, window: InputWindow, table: np.ndarray) -> None:
    for node in range(len(masks)):
        for entry in range(1, find_inputs(search, masks, node, window)[0]):
            table[node, search.active_rows[entry]] = 1
