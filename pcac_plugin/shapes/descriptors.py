"""The descriptor: the part of the default model's embedding that serves only to compare shapes.

It joins what the encoder has learned of a shape's kind to three fixed measurements, which also hold for kinds that it
has never seen. They are taken in the bounding box, so a long table and a short one differ only in their proportions.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

_DENSITY_NODES = 8  # along each side of the box
_DENSITY_BLUR = 0.6  # the deviation of a point's Gaussian, in spacings of the nodes
_DEPTH_CELLS = 12  # along each side of the box; finer depth images would have holes between 2,048 points
_THINNEST = 0.1  # of the radius: the box of a flat shape is not stretched further

_LEAST_VARIANCE = 1e-2  # an ingredient that hardly varies among the shapes is not blown up
_MEASURED_WIDTH = _DENSITY_NODES**3 + 6 * (_DEPTH_CELLS // 2) ** 2 + 3

# The deviation that each ingredient is scaled to: the kind, the density, the depth images and the proportions.
# They were chosen for finding the class of ModelNet10's training shapes.
_DEVIATIONS = (12.0, 35.0, 20.0, 20.0)


class Descriptor(nn.Module):
    """Gives the `width` principal components of a shape's kind vector, as wide, and its measurements."""

    projection: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("projection", torch.zeros(width + _MEASURED_WIDTH, width))

    def forward(self, shapes: Tensor, kinds: Tensor) -> Tensor:
        return torch.cat([kinds, *_measure(shapes)], dim=1) @ self.projection

    def fit(self, shapes: Tensor, kinds: Tensor) -> None:
        """Find the principal components among these shapes."""
        measured = zip(*map(_measure, shapes.split(64)), strict=True)
        ingredients = [kinds, *map(torch.cat, measured)]
        gains = torch.cat(
            [
                (deviation / rows.var(0).sum().clamp(min=_LEAST_VARIANCE).sqrt()).expand(rows.shape[1])
                for deviation, rows in zip(_DEVIATIONS, ingredients, strict=True)
            ]
        )
        _, axes = torch.linalg.eigh((torch.cat(ingredients, dim=1) * gains).double().T.cov())
        self.projection.copy_(gains[:, None] * axes[:, -self.projection.shape[1] :])


def _measure(shapes: Tensor) -> list[Tensor]:
    """The density, the depth images and the proportions of (batch, points, 3) shapes, each as a row a shape."""
    low = shapes.amin(1, keepdim=True)
    sides = (shapes.amax(1, keepdim=True) - low).clamp(min=_THINNEST)
    in_box = (shapes - low) / sides
    return [_density(in_box), _depth_images(in_box), (sides / sides.amax(2, keepdim=True)).log().flatten(1)]


def _density(in_box: Tensor) -> Tensor:
    """The root of the share of the points near each node of a grid."""
    offsets = in_box[..., None] * (_DENSITY_NODES - 1) - torch.arange(_DENSITY_NODES, device=in_box.device)
    x, y, z = (-0.5 * (offsets / _DENSITY_BLUR).square()).softmax(3).unbind(2)
    return ((x[..., None] * y[:, :, None]).flatten(2).mT @ z / in_box.shape[1]).sqrt().flatten(1)


def _depth_images(in_box: Tensor) -> Tensor:
    """How near the shape comes to each of the box's six faces."""
    x, y, z = (in_box * _DEPTH_CELLS).long().clamp(max=_DEPTH_CELLS - 1).unbind(2)
    cells = in_box.new_zeros(len(in_box), _DEPTH_CELLS**3).scatter(1, (x * _DEPTH_CELLS + y) * _DEPTH_CELLS + z, 1.0)
    occupied = cells.unflatten(1, (_DEPTH_CELLS,) * 3)
    images = [side.cummax(axis).values.mean(axis) for axis in (1, 2, 3) for side in (occupied, occupied.flip(axis))]
    return functional.avg_pool2d(torch.stack(images, dim=1), 2).flatten(1)
