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
from pcac_plugin.numerics.networks.models import Model, layers
from pcac_plugin.numerics.networks.tuning import UNTUNED, Tuning
from training import surfaces
from training.crops import Crop, turned
from training.fitting import copy_layer, export_layers, fit, rounded

_EXTRA = BORDERS + DENSITIES
_ARRAYS = "table", "siblings", "output"
_SIBLING_GAIN = 4  # so that these few weights learn as fast as the many of the table


@dataclass(frozen=True)
class Recipe:
    widths: tuple[int, ...]
    node_reach: float  # the distance within which nodes are inputs
    child_reach: float  # the same for their children
    nodes: int
    steps: int
    rate: float = 3e-3
    learning_shift: int = 10  # a better network has less to learn while it codes
    priors: tuple[int, int] = (5, 12)
    tuning: Tuning = UNTUNED


def inputs_of(recipe: Recipe) -> np.ndarray:
    places = [place for place in itertools.product(range(-3, 4), repeat=3) if any(place)]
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

    @torch.no_grad()
    def start_from(self, model: Model, inputs: np.ndarray) -> None:
        """Compute what a model with as many layers does. Further inputs and units start with no effect."""
        table, siblings, output = (torch.tensor(model[f"octree.{name}"] / UNIT).float() for name in _ARRAYS)
        table[-DENSITIES:] = table[-DENSITIES:].diff(dim=0, prepend=0 * table[:1])
        rows, width = [inputs.tolist().index(known) for known in model["octree.inputs"].tolist()], siblings.shape[1]
        known = torch.zeros(8 * width, len(self.mean))
        known[:, [*rows, *range(-_EXTRA, 0)]] = table.T
        self.first.weight.view(8, -1, len(self.mean))[:, :width] = known.view(8, width, -1)
        self.first.bias.view(8, -1)[:, :width] = (known @ self.mean).view(8, width)
        for before, child in itertools.combinations(range(8), 2):
            none_before = 1 << child
            change = siblings[none_before + (none_before >> before + 1)] - siblings[none_before]
            self.siblings[before, 0, child, :width] = change / _SIBLING_GAIN
        for layer, (weights, biases) in zip(self.layers, layers(model, "octree"), strict=True):
            copy_layer(layer, weights, biases)
        self.output.zero_()[0, :, : output.shape[1]] = output

    def earlier(self, bits: Tensor) -> Tensor:
        """What each child's earlier siblings add to the first layer."""
        causal = self.siblings[:, 0] * torch.ones(8, 8).triu(1)[..., None] * _SIBLING_GAIN
        return (bits - 0.5) @ causal.flatten(1)

    def loss(self, packed: Tensor, masks: Tensor) -> Tensor:
        """Bits for each node."""
        inputs = torch.from_numpy(np.unpackbits(packed.numpy(), axis=1, count=len(self.mean)))
        bits = (masks[:, None] >> torch.arange(8) & 1).float()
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
        arrays = zip(_ARRAYS, (table, siblings, self.output[0]), strict=True)
        middle = export_layers("octree", [(layer.weight, layer.bias) for layer in self.layers])
        return {f"octree.{name}": rounded(values, UNIT) for name, values in arrays} | middle


def train(recipe: Recipe, start: Model, crops: Iterator[Crop], random: np.random.Generator) -> dict[str, np.ndarray]:
    inputs = inputs_of(recipe)
    packed, masks = _collect(inputs, _grids(crops, random), recipe.nodes)
    mean = np.unpackbits(packed[::100], axis=1, count=len(inputs) + _EXTRA).mean(0)
    network = Occupancy(torch.tensor(mean).float(), recipe.widths)
    if start:
        network.start_from(start, inputs)
    reached = fit(
        network,
        network.loss,
        (torch.from_numpy(packed), torch.from_numpy(masks)),
        recipe.steps,
        (recipe.rate, 0),
        batch=4096,
        rough=True,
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
