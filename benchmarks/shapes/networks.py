"""What TreeGCN-ED is measured with: FoldingNet, its baseline, and the PointNet whose features give the FPD."""

import itertools

import numpy as np
import torch
from scipy import linalg
from torch import Tensor, nn

from pcac_plugin.shapes.sampling import POINTS

NEIGHBORS = 16
GRID_SIDE = 45


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers with a ReLU between each two."""
    layers = [layer for pair in itertools.pairwise(widths) for layer in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])


class FoldingNet(nn.Module):
    """Yang et al., CVPR 2018: a graph encoder, and a decoder that folds a square grid twice.

    The defaults are the published sizes. Smaller ones take more steps in the same time, so they can score better.
    """

    def __init__(self, points: int = POINTS, local: int = 64, pooled: int = 1024, fold: int = 512) -> None:
        super().__init__()
        self.stride = POINTS // points
        self.local = mlp(12, local, local, local)
        self.graph = nn.ModuleList([nn.Linear(local, 2 * local), nn.Linear(2 * local, pooled)])
        self.code = mlp(pooled, 512, 512)
        self.folds = nn.ModuleList([Fold(2, fold), Fold(3, fold)])
        axis = torch.linspace(-1, 1, GRID_SIDE)
        self.register_buffer("grid", torch.cartesian_prod(axis, axis))

    def forward(self, shapes: Tensor) -> Tensor:
        points = 3 * shapes[:, :: self.stride]
        nearest = torch.cdist(points, points).topk(NEIGHBORS, largest=False, sorted=False).indices
        nearest = (nearest + points.shape[1] * torch.arange(len(points))[:, None, None]).flatten(0, 1)
        offsets = points.flatten(0, 1)[nearest]
        offsets = offsets - offsets.mean(1, keepdim=True)
        features = self.local(torch.cat([points.flatten(0, 1), (offsets.mT @ offsets).flatten(1) / NEIGHBORS], dim=1))
        for layer in self.graph:
            features = layer(nn.functional.embedding_bag(nearest, features, mode="max").relu())
        code = self.code(features.unflatten(0, points.shape[:2]).max(1).values)
        surface = self.grid
        for fold in self.folds:
            surface = fold(surface, code)
        return surface


class Fold(nn.Module):
    """An MLP of each point joined to the code. The code's share of the first layer is computed once a shape."""

    def __init__(self, dimensions: int, width: int) -> None:
        super().__init__()
        self.point, self.code = nn.Linear(dimensions, width), nn.Linear(512, width)
        self.rest = mlp(width, width, 3)

    def forward(self, points: Tensor, code: Tensor) -> Tensor:
        return self.rest((self.point(points) + self.code(code)[:, None]).relu_())


class PointNet(nn.Module):
    """A small classifier. As in tree-GAN, the FPD's features are the outputs of every layer after the pooling."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.points = mlp(3, 32, 64, 64)
        self.hidden, self.scores = nn.Linear(64, 32), nn.Linear(32, classes)
        self.classes = classes

    def forward(self, shapes: Tensor) -> Tensor:
        return self.features(shapes)[:, -self.classes :]

    def features(self, shapes: Tensor) -> Tensor:
        pooled = self.points(3 * shapes).max(1).values
        hidden = self.hidden(pooled).relu()
        return torch.cat([pooled, hidden, self.scores(hidden)], dim=1)


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Between Gaussians fitted to two sets of rows: |m1 - m2|^2 + tr(S1 + S2 - 2 (S1 S2)^(1/2))."""
    one, other = np.cov(first.T), np.cov(second.T)
    shared = np.sqrt(linalg.eigvals(one @ other).real.clip(0)).sum()
    return float(np.square(first.mean(0) - second.mean(0)).sum() + np.trace(one + other) - 2 * shared)
