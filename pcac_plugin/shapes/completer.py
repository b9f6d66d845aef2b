"""The default model's network for completion, which draws only what a part lacks.

The part's 64 nodes and 32 blank nodes, the patches, attend to each other. Half way, each patch takes a place. At the
end it spreads 16 points there, and says for each how far from the true surface it expects it to be.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcac_plugin.shapes.batches import in_tilted_order, turned
from pcac_plugin.shapes.layers import (
    LEAVES,
    MOMENTS,
    WAVES,
    TransformerBlock,
    TreeLevel,
    clusters,
    for_each_point,
    normalized,
    perceptron,
    waves,
)
from pcac_plugin.shapes.sampling import INPUT_GAIN

# These sizes are small enough to learn in minutes on a processor.
PART_POINTS, NEW_POINTS = 1024, 512
_NODES, _PATCHES = PART_POINTS // LEAVES, NEW_POINTS // LEAVES
_WIDTH = 96
_PLACE_SCALE, _SHIFT_SCALE, _OFFSET_SCALE, _ERROR_SCALE = 0.3, 0.1, 0.1, 0.05  # the usual size of each output


class Completer(nn.Module):
    """(batch, 1024, 3) parts in tree order to (batch, 512, 4) new points, each with its expected error."""

    def __init__(self) -> None:
        super().__init__()
        self.moments = perceptron(MOMENTS, _WIDTH // 4, _WIDTH)
        self.waves = nn.Linear(WAVES + 3, _WIDTH)
        self.placing = TreeLevel(_NODES + _PATCHES, _WIDTH, blocks=3)
        self.place = nn.Linear(_WIDTH, 3)
        self.drawing = nn.Sequential(*(TransformerBlock(_WIDTH) for _ in range(2)))
        self.shift = nn.Linear(_WIDTH, 3)
        self.leaves = perceptron(_WIDTH, _WIDTH, 4 * NEW_POINTS // _PATCHES)

    def forward(self, parts: Tensor) -> Tensor:
        centers, moments = clusters(parts * INPUT_GAIN)
        given = self.moments(moments) + self._located(centers)
        nodes = self.placing(functional.pad(given, (0, 0, 0, _PATCHES)))
        places = _PLACE_SCALE * self.place(normalized(nodes[:, _NODES:]))
        nodes = nodes + functional.pad(self._located(places.detach() * INPUT_GAIN), (0, 0, _NODES, 0))
        patches = normalized(self.drawing(nodes)[:, _NODES:])
        offsets, errors = self.leaves(patches).reshape(len(parts), NEW_POINTS, 4).split([3, 1], dim=2)
        points = for_each_point(places + _SHIFT_SCALE * self.shift(patches), NEW_POINTS) + _OFFSET_SCALE * offsets
        return torch.cat([points, _ERROR_SCALE * functional.softplus(errors)], dim=2)

    def complete(self, parts: Tensor) -> Tensor:
        """(batch, 1024, 4) for (batch, 2048, 3) parts: a guess from each half of the points, one seen turned."""
        guesses = []
        for quarters in range(2):
            angles = parts.new_full((len(parts),), quarters * torch.pi / 2)
            points, errors = self(in_tilted_order(turned(parts[:, quarters::2], angles))).split([3, 1], dim=2)
            guesses.append(torch.cat([turned(points, -angles), errors], dim=2))
        return torch.cat(guesses, dim=1)

    def _located(self, centers: Tensor) -> Tensor:
        """What tells nodes where they lie."""
        return self.waves(torch.cat([centers, waves(centers)], dim=2))
