"""The tree graph-convolution encoder and decoder of Singh et al., "TreeGCN-ED", Pacific Graphics 2023.

A level of either tree is a (nodes, batch, width) tensor in which siblings are adjacent. Each stage makes a level from
three terms: branching (a matrix for each node), the loop (one map for all nodes) and a map of every earlier level.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from pcac_plugin.shapes.sampling import POINTS

Levels = tuple[tuple[int, int], ...]  # (nodes, width) of each hidden level

_SLOPE = 0.2
_SUPPORT = 10  # the paper's loop term passes through this many times its input's width


@dataclass(frozen=True)
class TreeSize:
    """The hidden levels of both trees.

    A lean size folds each run of affine maps into one, and pools earlier levels before mapping them, not after.
    """

    encoder: Levels
    decoder: Levels
    lean: bool


TREE_SIZES = {
    "small": TreeSize(
        encoder=((512, 12), (128, 32), (32, 64), (8, 192)),
        decoder=((1, 256), (4, 128), (16, 96), (64, 48)),
        lean=True,
    ),
    "paper": TreeSize(
        encoder=((1024, 32), (512, 64), (256, 128), (128, 128), (64, 256)),
        decoder=((1, 512), (2, 256), (4, 256), (8, 128), (16, 128), (32, 128)),
        lean=False,
    ),
}


class TreeEncoder(nn.Module):
    """(batch, 2048, 3) points in tree order to (batch, width) embeddings."""

    def __init__(self, size: TreeSize, width: int) -> None:
        super().__init__()
        levels = ((POINTS, 3), *size.encoder, (1, width))
        self.stages = nn.ModuleList(_Down(levels[: end + 1], size.lean) for end in range(1, len(levels)))

    def forward(self, points: Tensor) -> Tensor:
        levels = [points.transpose(0, 1).contiguous()]
        for stage in self.stages:
            levels = stage(levels)
        return levels[-1][0]


class TreeDecoder(nn.Module):
    """(batch, width) embeddings to (batch, 2048, 3) points."""

    def __init__(self, size: TreeSize, width: int) -> None:
        super().__init__()
        levels = ((1, width), *size.decoder, (POINTS, 3))
        self.stages = nn.ModuleList(_Up(levels[: end + 1], size.lean) for end in range(1, len(levels)))

    def forward(self, embeddings: Tensor) -> Tensor:
        levels = [embeddings[None]]
        for stage in self.stages:
            levels.append(stage(levels))
        return levels[-1].transpose(0, 1)


class _Down(nn.Module):
    """Makes the last of `levels` by merging the nodes of the one before."""

    def __init__(self, levels: Levels, lean: bool) -> None:
        super().__init__()
        (children, source), (self.nodes, width) = levels[-2:]
        self.lean = lean
        self.branch = _matrices(children, source, source)
        self.loop = nn.Linear(source, width) if lean else _loop(source, width)
        self.ancestors = nn.ModuleList(nn.Linear(earlier, width) for _, earlier in levels[:-1])
        self.bias = nn.Parameter(torch.zeros(width)) if self.nodes > 1 else None

    def forward(self, levels: list[Tensor]) -> list[Tensor]:
        """The earlier levels, pooled if lean, and the new one."""
        terms = [self.loop(_pool(levels[-1] @ self.branch, self.nodes))]
        if self.lean:
            levels = [_pool(level, self.nodes) for level in levels]
        terms += [_pool(linear(level), self.nodes) for linear, level in zip(self.ancestors, levels, strict=True)]
        strongest = _pool(torch.stack(terms), 1)[0]
        return [*levels, _activate(strongest, self.bias)]


class _Up(nn.Module):
    """Makes the last of `levels` by splitting the nodes of the one before."""

    def __init__(self, levels: Levels, lean: bool) -> None:
        super().__init__()
        (parents, source), (nodes, width) = levels[-2:]
        self.degree = nodes // parents
        self.branch = _matrices(parents, source, self.degree * (width if lean else source))
        self.loop = nn.Identity() if lean else _loop(source, width)
        self.ancestors = nn.ModuleList(nn.Linear(earlier, width) for _, earlier in levels[:-1])
        self.bias = nn.Parameter(torch.zeros(nodes, 1, width)) if nodes < POINTS else None

    def forward(self, levels: list[Tensor]) -> Tensor:
        children = self.loop((levels[-1] @ self.branch).unflatten(2, (self.degree, -1)).transpose(1, 2))
        inherited = self.ancestors[0](levels[0])
        for linear, level in zip(self.ancestors[1:], levels[1:], strict=True):
            inherited = (linear(level).unflatten(0, (len(inherited), -1)) + inherited[:, None]).flatten(0, 1)
        return _activate((children + inherited[:, None]).flatten(0, 1), self.bias)


def _matrices(count: int, rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(torch.empty(count, rows, columns).uniform_(-1, 1) * rows**-0.5)


def _loop(source: int, width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(source, _SUPPORT * source), nn.Linear(_SUPPORT * source, width))


def _activate(level: Tensor, bias: Tensor | None) -> Tensor:
    """The last stage of a tree has no bias, and is linear."""
    return level if bias is None else functional.leaky_relu(level + bias, _SLOPE)


def _pool(level: Tensor, nodes: int) -> Tensor:
    """The maximum over each run of siblings. Pooling a channels-last image is several times as fast as `amax`."""
    if len(level) == nodes:
        return level
    image = level.reshape(1, len(level), 1, -1).permute(0, 3, 1, 2)
    pooled = functional.max_pool2d(image, (len(level) // nodes, 1))
    return pooled.permute(0, 2, 3, 1).reshape(nodes, *level.shape[1:])
