"""The default model's encoder and decoder: a shallow tree in which the nodes of a level attend to each other.

The 2,048 points, in tree order, form 128 fine nodes of 16 points, and those form 32 coarse nodes. All nodes of a level
share their weights, so what is learned of a chair's leg also serves a horse's.

A latent vector has two parts. Seven eighths are the geometry, which is all that the decoder reads. For each coarse node
it starts from the centres of the node's four children, and the encoder adds what it learns to them: so the outline
is right before any training. The rest is the kind vector, which says what sort of object this is.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcac_plugin.shapes.layers import (
    LEAVES,
    MOMENTS,
    WAVES,
    TreeLevel,
    clusters,
    for_each_point,
    normalized,
    perceptron,
    waves,
)
from pcac_plugin.shapes.sampling import INPUT_GAIN, POINTS

_FINE_NODES, _COARSE_NODES = POINTS // LEAVES, 32
_CHILDREN = _FINE_NODES // _COARSE_NODES  # fine nodes of a coarse node

# These widths, and the numbers of blocks below, keep the weights file small.
_ENCODER_FINE_WIDTH, _DECODER_FINE_WIDTH, _COARSE_WIDTH = 96, 128, 192

_SIBLING_GAIN = 2.0  # siblings differ less than coarse nodes do, and would otherwise be rounded too coarsely
_LEARNED_SCALE = 0.3  # of what the encoder adds to the centres, so that it starts as a correction
_OFFSET_SCALES = (0.02, 0.02, 0.1)  # the usual shift of a coarse node and of a fine one, and the offset of a point
_ROUNDING_NOISE = 0.015  # added to the geometry in training; about what storing a byte a number does to it


def kind_width(width: int) -> int:
    """How many numbers of a latent vector of this width are its kind vector."""
    return width // 8


def split_latents(latents: Tensor) -> list[Tensor]:
    """The geometry and the kind vectors of (batch, width) latent vectors."""
    return list(latents.tensor_split([-kind_width(latents.shape[1])], dim=1))


class AttentionEncoder(nn.Module):
    """(batch, 2048, 3) points in tree order to (batch, width) latent vectors, whose kind vectors have unit length."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.leaves = perceptron(MOMENTS + WAVES, _COARSE_WIDTH, _ENCODER_FINE_WIDTH)
        self.fine = TreeLevel(_FINE_NODES, _ENCODER_FINE_WIDTH, blocks=2)
        self.merge = nn.Linear(_CHILDREN * _ENCODER_FINE_WIDTH, _COARSE_WIDTH)
        self.coarse = TreeLevel(_COARSE_NODES, _COARSE_WIDTH, blocks=3)
        self.geometry = nn.Linear(_COARSE_WIDTH, _node_width(width))
        self.kind = perceptron(_COARSE_WIDTH, 2 * _COARSE_WIDTH, kind_width(width))

    def forward(self, points: Tensor) -> Tensor:
        centers, moments = clusters(points)
        fine = self.fine(self.leaves(torch.cat([moments, waves(centers)], dim=2)))
        coarse = normalized(self.coarse(self.merge(fine.reshape(len(points), _COARSE_NODES, -1))))
        learned = self.geometry(coarse)
        geometry = (_LEARNED_SCALE * learned + _pack_centers(centers, learned.shape[2])).flatten(1)
        if self.training:
            geometry = geometry + _ROUNDING_NOISE * torch.randn_like(geometry)
        return torch.cat([geometry, functional.normalize(self.kind(coarse.mean(1)))], dim=1)


class AttentionDecoder(nn.Module):
    """(batch, width) latent vectors to (batch, 2048, 3) points. A point is its node's centre plus an offset a level."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.geometry = nn.Linear(_node_width(width), _COARSE_WIDTH)
        self.coarse = TreeLevel(_COARSE_NODES, _COARSE_WIDTH, blocks=1)
        self.coarse_offset = nn.Linear(_COARSE_WIDTH, 3)
        self.branch = nn.Linear(_COARSE_WIDTH, _CHILDREN * _DECODER_FINE_WIDTH)
        self.fine = TreeLevel(_FINE_NODES, _DECODER_FINE_WIDTH, blocks=2)
        self.waves = nn.Linear(WAVES, _DECODER_FINE_WIDTH)
        self.fine_offset = nn.Linear(_DECODER_FINE_WIDTH, 3)
        self.leaf_offsets = perceptron(_DECODER_FINE_WIDTH, 2 * _DECODER_FINE_WIDTH, 3 * LEAVES)

    def forward(self, latents: Tensor) -> Tensor:
        batch = len(latents)
        geometry = split_latents(latents)[0].reshape(batch, _COARSE_NODES, -1)
        centers = _unpack_centers(geometry)
        coarse = self.coarse(self.geometry(geometry))
        fine = self.fine(self.branch(coarse).reshape(batch, _FINE_NODES, -1) + self.waves(waves(centers)))
        offsets = self.coarse_offset(coarse), self.fine_offset(fine), self.leaf_offsets(fine)
        points = for_each_point(centers / INPUT_GAIN, POINTS)
        for scale, offset in zip(_OFFSET_SCALES, offsets, strict=True):
            points = points + for_each_point(scale * offset.reshape(batch, -1, 3), POINTS)
        return points


def _hadamard(values: Tensor) -> Tensor:
    """The sum and three differences of the four siblings in (batch, nodes, 4, 3). Twice applied, it multiplies by 4."""
    a, b, c, d = values.unbind(2)
    return torch.stack([a + b + c + d, a + b - c - d, a - b + c - d, a - b - c + d], dim=2)


def _pack_centers(centers: Tensor, width: int) -> Tensor:
    """`width` numbers a coarse node: its centre, then its children's differences, as many as fit, then zeros."""
    mixed = _hadamard(centers.reshape(len(centers), _COARSE_NODES, _CHILDREN, 3)).flatten(2) / 4
    packed = torch.cat([mixed[..., :3], _SIBLING_GAIN * mixed[..., 3:]], dim=2)
    return functional.pad(packed, (0, width - 3 * _CHILDREN))


def _unpack_centers(geometry: Tensor) -> Tensor:
    """The (batch, 128, 3) centres of the fine nodes: the inverse of `_pack_centers`."""
    packed = functional.pad(geometry, (0, 3 * _CHILDREN - geometry.shape[2]))
    mixed = torch.cat([packed[..., :3], packed[..., 3:] / _SIBLING_GAIN], dim=2)
    return _hadamard(mixed.unflatten(2, (_CHILDREN, 3))).flatten(1, 2)


def _node_width(width: int) -> int:
    """How many numbers of a latent vector belong to one coarse node."""
    return (width - kind_width(width)) // _COARSE_NODES
