"""The layers that the attention networks share. They see a shape as nodes of about 16 points."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

LEAVES = 16  # points of a node
MOMENTS = 16  # the products of each two of a point's offsets and 1

_OCTAVES = 4  # of the waves that tell a node where it lies
WAVES = 3 * 2 * _OCTAVES

_HEAD_WIDTH = 32
_CLUSTER_ROUNDS = 4
_LEAF_GAIN = 3.0  # gives a point's offset from the centre of its node about unit variance


class TreeLevel(nn.Module):
    """The (batch, nodes, width) nodes of a level, each told its place in the tree, pass through transformer blocks."""

    def __init__(self, nodes: int, width: int, blocks: int) -> None:
        super().__init__()
        self.places = nn.Parameter(0.1 * torch.randn(nodes, width))
        self.blocks = nn.Sequential(*(TransformerBlock(width) for _ in range(blocks)))

    def forward(self, nodes: Tensor) -> Tensor:
        return self.blocks(nodes + self.places)


class TransformerBlock(nn.Module):
    """Self-attention and then a perceptron, each added to its input."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.projections = nn.Linear(width, 3 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)
        self.perceptron = perceptron(width, 2 * width, width)

    def forward(self, nodes: Tensor) -> Tensor:
        heads = self.projections(normalized(nodes)).unflatten(2, (3, -1, _HEAD_WIDTH))
        queries, keys, values = (part.transpose(1, 2) for part in heads.unbind(2))
        attended = functional.scaled_dot_product_attention(queries, keys, values)
        nodes = nodes + self.output(attended.transpose(1, 2).flatten(2))
        return nodes + self.perceptron(normalized(nodes))


@torch.no_grad()
def clusters(points: Tensor) -> tuple[Tensor, Tensor]:
    """The centres of the nodes, and the moments of their points about them.

    A cell of the k-d tree may span two legs, with its centre in the air between them. A few rounds of k-means move
    each centre on to the surface.
    """
    centers = points.unflatten(1, (-1, LEAVES)).mean(2)
    for _ in range(_CLUSTER_ROUNDS):
        nodes = torch.baddbmm(centers.square().sum(2)[:, None], points, centers.mT, alpha=-2).min(2).indices
        offsets = points - centers.gather(1, nodes[..., None].expand(-1, -1, 3))
        terms = functional.pad(_LEAF_GAIN * offsets, (0, 1), value=1)
        products = (terms[..., None] * terms[:, :, None]).flatten(2)
        moments = points.new_zeros(*centers.shape[:2], MOMENTS)
        moments.scatter_add_(1, nodes[..., None].expand_as(products), products)
        centers = centers + moments[..., -4:-1] / moments[..., -1:].clamp(min=1) / _LEAF_GAIN
    return centers, moments / LEAVES


def for_each_point(nodes: Tensor, points: int) -> Tensor:
    """(batch, nodes, 3) values, repeated for the points below each node."""
    return nodes[:, :, None].expand(-1, -1, points // nodes.shape[1], -1).flatten(1, 2)


def waves(centers: Tensor) -> Tensor:
    """Sines and cosines of the coordinates, from which a network reads a place more easily."""
    phases = (centers[..., None] * torch.arange(-1.0, _OCTAVES - 1, device=centers.device).exp2()).flatten(2)
    return torch.cat([phases.sin(), phases.cos()], dim=2)


def perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def normalized(nodes: Tensor) -> Tensor:
    return functional.layer_norm(nodes, nodes.shape[-1:])
