"""Fit the network of spec/upsampling.md, in floating point."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from pcac_plugin.coders.upsampling.grid import BASIS_BITS, TERMS, WIDEST
from training.fitting import Network, rounded
from training.upsampling.examples import INPUTS, NEIGHBORS, Group, Shape

_WIDTHS = INPUTS, 256, 192, 128  # as large as the default effort has time for
_RATE, _WEIGHT_DECAY = 0.012, 0.04
_SHARPNESS = 5.0  # of the soft choice of voxels, which stands in for the decoder's hard one
_COUNT_WEIGHT = 0.3
_GROUPS_A_STEP, _GROUPS_TO_WHITEN = 8, 200
_WARM_UP_STEPS, _REPORT_STEPS = 50, 500


def train(groups: Iterator[Group], steps: int) -> dict[str, np.ndarray]:
    """The arrays of the model."""
    torch.manual_seed(0)
    network = Network([*_WIDTHS, TERMS**3 + 1])
    network.whiten(_inputs(list(itertools.islice(groups, _GROUPS_TO_WHITEN))))
    optimizer, losses = Muon(network), []
    for step in range(steps):
        batch = list(itertools.islice(groups, _GROUPS_A_STEP))
        outputs = network(_inputs(batch)).split([len(group.inputs) for group in batch])
        loss = torch.stack(list(map(_loss, outputs, batch))).mean()
        loss.backward()
        optimizer.step(_RATE * min((step + 1) / _WARM_UP_STEPS, 1 - step / steps))
        losses.append(loss.item())
        if len(losses) % _REPORT_STEPS == 0:
            print(f"step {len(losses)}: loss {np.mean(losses[-_REPORT_STEPS:]):.4f}", flush=True)
    last = network.layers[-1]
    last.weight.data, last.bias.data = last.weight.data[:-1], last.bias.data[:-1]
    tables = {"basis": rounded(torch.tensor(_basis()), 1 << BASIS_BITS), "neighbors": NEIGHBORS.astype(np.int16)}
    return network.export("upsampling") | {f"upsampling.{name}": table for name, table in tables.items()}


def _inputs(batch: list[Group]) -> Tensor:
    return torch.from_numpy(np.concatenate([group.inputs for group in batch]))


def _loss(outputs: Tensor, group: Group) -> Tensor:
    """The cross-entropy orders a cell's voxels, and the constant term is fitted so that the right number score above 0.

    The log odds alone would leave holes where the depth is unsure, so they have their own constant: the last output.
    """
    products, truth = _products(group.truth.shape[1:]), torch.from_numpy(group.truth).flatten(1).float()
    varying = outputs[:, 1:-1] @ products[1:]
    entropy = nn.functional.binary_cross_entropy_with_logits(varying + outputs[:, -1:] * products[0], truth)
    chosen = (_SHARPNESS * (varying.detach() + outputs[:, :1] * products[0])).sigmoid()
    excess = (chosen - truth).sum(1) / truth.shape[1] ** (2 / 3)  # for each voxel of the cell's face
    return entropy + _COUNT_WEIGHT * excess.square().mean()


def _basis() -> np.ndarray:
    """[width - 1, voxel, term]: Legendre polynomials at the voxels' centres, whose odd terms a mirror negates."""
    places = (2 * np.arange(WIDEST) + 1) / np.arange(1, WIDEST + 1)[:, None] - 1
    return 1.5 * np.polynomial.legendre.legvander(places, TERMS - 1) * (places < 1)[:, :, None]


@functools.cache
def _products(shape: Shape) -> Tensor:
    """[coefficient, voxel], for a cell of this shape."""
    x, y, z = (_basis()[width - 1, :width].T for width in shape)
    return torch.tensor(np.kron(np.kron(x, y), z)).float()


class Muon:
    """Muon for the matrices, and Adam for the biases. PyTorch's Muon works in bfloat16, which most CPUs emulate."""

    def __init__(self, network: Network) -> None:
        self.momenta = {weight: torch.zeros_like(weight) for weight in network.parameters() if weight.ndim == 2}
        self.adam = torch.optim.Adam([bias for bias in network.parameters() if bias.ndim == 1], fused=True)
        self.network = network

    @torch.no_grad()
    def step(self, rate: float) -> None:
        for matrix, momentum in self.momenta.items():
            assert matrix.grad is not None
            change = matrix.grad.lerp(momentum.lerp_(matrix.grad, 0.1), 0.9)
            change /= change.norm() + 1e-12
            for _ in range(3):  # Newton-Schulz steps towards the nearest orthogonal matrix
                gram = change @ change.T
                change = change.addmm(gram.addmm(gram, gram, beta=-4.775, alpha=2.0315), change, beta=3.4445)
            matrix.mul_(1 - _WEIGHT_DECAY * rate).sub_(change, alpha=rate)
        self.adam.param_groups[0]["lr"] = rate / 5
        self.adam.step()
        self.network.zero_grad()
