"""The network of spec/upsampling.md, in floating point."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.coders.upsampling.grid import BASIS_BITS, INPUTS, TERMS, WIDEST
from training.fitting import export_layers, rounded
from training.upsampling.examples import NEIGHBORS, Example

# As large as the default effort has time for.
_FEATURES, _HIDDEN = 64, 128
_BLOCKS = "faces", "faces at 2", "edges", "faces at 4", "faces at 2", "faces"
_GATHERED = 192  # values that a block takes from a cell's neighbours, shared equally among them


def _basis() -> np.ndarray:
    """[width - 1, voxel, term]: Legendre polynomials at the voxels' centres, whose odd terms a mirror negates."""
    places = (2 * np.arange(WIDEST) + 1) / np.arange(1, WIDEST + 1)[:, None] - 1
    return 1.5 * np.polynomial.legendre.legvander(places, TERMS - 1) * (places < 1)[:, :, None]


@functools.cache
def _products(shape: tuple[int, ...], device: torch.device) -> Tensor:
    """[coefficient, candidate], for a cell of this shape."""
    x, y, z = (_basis()[width - 1, :width].T for width in shape)
    return torch.tensor(np.kron(np.kron(x, y), z), device=device).float()


class Gather(torch.autograd.Function):
    """Rows of the neighbours' features. Offsets come in opposite pairs, so the way back is a gather too."""

    @staticmethod
    def forward(context: Any, features: Tensor, neighbors: Tensor) -> Tensor:
        context.neighbors = neighbors
        return nn.functional.pad(features, (0, 0, 0, 1)).index_select(0, neighbors.ravel()).view(len(features), -1)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor, None]:
        count = context.neighbors.shape[1]
        shares = nn.functional.pad(slopes, (0, 0, 0, 1)).view(-1, slopes.shape[1] // count)
        taken = context.neighbors.flip(1) * count + torch.arange(count, device=slopes.device)
        return shares.index_select(0, taken.T.ravel()).view(count, len(slopes), -1).sum(0), None


class Perceptrons(nn.Module):
    """Some networks of one hidden layer and one shape, stacked so that the optimiser treats them at once."""

    def __init__(self, count: int, inputs: int, hidden: int, outputs: int, gain: float) -> None:
        super().__init__()
        self.first = nn.Parameter(torch.randn(count, hidden, inputs) / inputs**0.5)
        self.second = nn.Parameter(torch.randn(count, outputs, hidden) * gain / hidden**0.5)
        self.first_bias, self.second_bias = (nn.Parameter(torch.zeros(count, width)) for width in (hidden, outputs))

    def each(self) -> Iterator[tuple[Tensor, ...]]:
        return zip(self.first, self.first_bias, self.second, self.second_bias, strict=True)


def _apply(layers: tuple[Tensor, ...], inputs: Tensor) -> Tensor:
    return nn.functional.linear(nn.functional.linear(inputs, *layers[:2]).relu(), *layers[2:])


class Upsampler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = Perceptrons(1, INPUTS, _HIDDEN, _FEATURES, 1)
        self.blocks = Perceptrons(len(_BLOCKS), _FEATURES + _GATHERED, _HIDDEN, _FEATURES, 0.2)
        self.head = Perceptrons(1, _FEATURES, _HIDDEN, TERMS**3, 0.05)

    def forward(self, example: Example) -> Tensor:
        """The score of each candidate voxel."""
        with torch.autocast(example.inputs.device.type, torch.bfloat16):
            features = _apply(next(self.stem.each()), example.inputs)
            low_precision, features = features.dtype, features.float()
            for name, layers in zip(_BLOCKS, self.blocks.each(), strict=True):
                own, neighbors = features.to(low_precision), example.neighbors[name]
                gathered = Gather.apply(own[:, : _GATHERED // neighbors.shape[1]], neighbors)
                features = features + _apply(layers, torch.cat([own, gathered], 1))
        coefficients = _apply(next(self.head.each()), features)
        scores = [
            coefficients.index_select(0, cells) @ _products(shape, cells.device)
            for shape, cells in example.shapes.items()
        ]
        return torch.cat([each.ravel() for each in scores])

    def export(self) -> dict[str, np.ndarray]:
        names = ["stem", *(f"block{number}" for number in range(len(_BLOCKS))), "head"]
        arrays = {"upsampling.basis": rounded(torch.tensor(_basis()), 1 << BASIS_BITS)}
        for name, layers in zip(names, [*self.stem.each(), *self.blocks.each(), *self.head.each()], strict=True):
            first, first_bias, second, second_bias = (layer.cpu() for layer in layers)
            arrays |= export_layers(f"upsampling.{name}", [(first, first_bias), (second, second_bias)])
        for number, name in enumerate(_BLOCKS):
            arrays[f"upsampling.block{number}.neighbors"] = NEIGHBORS[name].astype(np.int16)
        return arrays
