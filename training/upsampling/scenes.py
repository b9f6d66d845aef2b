"""Voxel surfaces to train upsampling on: meshes, turned, bent and voxelised by several rules, and real voxel clouds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.spatial.transform import Rotation
from torch import Tensor

_RIPPLES = 12
_AREAS = (3e5, 1.4e6)  # of a whole mesh, in square voxels; a person of 1,000 voxels' height has about 7e5
_FOGGY_SHARE = 0.05  # of scenes, which get stray voxels


class Source(NamedTuple):
    """A mesh, or a voxel cloud if it has no faces."""

    points: np.ndarray
    faces: np.ndarray | None
    share: float  # of the scenes, relative to the other sources


class Mesh:
    """Triangles of unit area in all, about the origin."""

    def __init__(self, points: np.ndarray, faces: np.ndarray) -> None:
        vertices, indices = torch.tensor(points).float(), torch.tensor(faces).long()
        corners = (vertices - vertices.mean(0))[indices]
        crosses = torch.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0], dim=1)
        normals = torch.zeros_like(vertices).index_add_(0, indices.ravel(), crosses.repeat_interleave(3, 0))
        areas = crosses.norm(dim=1) / 2
        self.corners, self.areas = corners / areas.sum().sqrt(), areas / areas.sum()
        self.normals = torch.nn.functional.normalize(normals, dim=1, eps=1e-30)[indices]

    def voxelize(self, side: int, random: np.random.Generator) -> Tensor:
        """The voxels, with repeats, of a cube of this side about some point of the surface."""
        area = np.exp(random.uniform(*np.log(_AREAS)))
        turn = Rotation.random(rng=random) if random.random() < 0.85 else Rotation.from_euler("y", random.uniform(0, 7))
        turn = self.corners.new_tensor(turn.as_matrix())
        corners, normals = self.corners @ turn * area**0.5, self.normals @ turn
        corners -= corners[torch.multinomial(self.areas, 1), 0] + torch.rand_like(turn[0])
        near = ((corners.amin(1) < side / 2) & (corners.amax(1) > -side / 2)).all(1)
        samples_a_voxel = np.exp(random.uniform(np.log(6), np.log(14)))
        counts = (self.areas * near * area * samples_a_voxel + torch.rand_like(self.areas)).long()
        points, normals = _sample(corners, normals, counts, bulge=random.choice([0, 0.75], p=[0.2, 0.8]))
        points += _ripples(points, random)
        voxels = points.round()
        inside = ((voxels - points) * normals).sum(1).abs() <= _half_thickness(normals, random)
        return voxels[inside & (voxels.abs() < side // 2).all(1)].long()


def _sample(corners: Tensor, normals: Tensor, counts: Tensor, bulge: float) -> tuple[Tensor, Tensor]:
    """Random points and their normals, on triangles that Phong tessellation has rounded."""
    triangles = torch.repeat_interleave(counts)
    weights = torch.empty(len(triangles), 3, 1).exponential_()
    weights /= weights.sum(1, keepdim=True)
    corners, normals = corners.index_select(0, triangles), normals.index_select(0, triangles)
    points = (weights * corners).sum(1)
    heights = ((corners - points[:, None]) * normals).sum(2, keepdim=True)
    return points + bulge * (weights * heights * normals).sum(1), (weights * normals).sum(1)


def _ripples(points: Tensor, random: np.random.Generator) -> Tensor:
    """Smooth displacements at many scales, like the errors of a capture."""
    lengths = np.exp(random.uniform(np.log(7), np.log(200), (_RIPPLES, 1)))
    waves = Rotation.random(_RIPPLES, rng=random).apply([1, 0, 0]) * 2 * np.pi / lengths
    heights = random.normal(size=(_RIPPLES, 3)) * lengths * random.uniform(0, 0.075) ** 2
    phases = points @ points.new_tensor(waves.T) + points.new_tensor(random.uniform(0, 7, _RIPPLES))
    return phases.sin_() @ points.new_tensor(heights)


def _half_thickness(normals: Tensor, random: np.random.Generator) -> Tensor:
    """Between the rule that takes every voxel that the surface touches, and thinner ones."""
    touching = min(random.uniform(0.55, 1.2), 1)
    thinnest = normals.square().sum(1).sqrt() if random.random() < 0.5 else normals.abs().amax(1)
    return (touching * normals.abs().sum(1) + (1 - touching) * thinnest) / 2


def scenes(sources: Sequence[Source], side: int, random: np.random.Generator) -> Iterator[np.ndarray]:
    """Endless (N, 3) distinct voxels from 0 to `side` - 1."""
    shapes = [torch.tensor(points).long() if faces is None else Mesh(points, faces) for points, faces, _ in sources]
    shares = np.array([source.share for source in sources])
    while True:
        shape = shapes[random.choice(len(shapes), p=shares / shares.sum())]
        if isinstance(shape, Mesh):
            voxels = shape.voxelize(side, random)
        else:
            voxels = shape - shape[random.integers(len(shape))]
            voxels = voxels[(voxels.abs() < side // 2).all(1)]
        voxels = _distinct(voxels + side // 2, side)
        if random.random() < _FOGGY_SHARE:
            fog = torch.randn(len(voxels) // 20, 3) * random.uniform(0.04, 0.3) + 0.5
            voxels = _distinct(torch.cat([voxels, (fog * side).long() % side]), side)
        if len(voxels) > side * side // 20:
            yield voxels.numpy()


def _distinct(voxels: Tensor, side: int) -> Tensor:
    strides = voxels.new_tensor([side * side, side, 1])
    return (voxels * strides).sum(1).unique()[:, None] // strides % side
