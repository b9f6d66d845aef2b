"""Operations on batches of (batch, points, 3) clouds, on whichever device holds them."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from pcac_plugin.shapes.sampling import POINTS, tree_order

_TILT = 0.04  # the slope of the k-d tree's planes; more than the roughness of a scanned flat face
_VIEW_CELLS = 12  # across the unit ball's radius, in the depth image that decides what a camera sees
_MISSING_SHARES = (-0.04, 0.6)  # their range; those below zero teach a model to leave a whole shape alone
_CUT_SHARES = (0.43, 0.43, 0.14)  # of parts cut by a plane, around a point, and by what a camera sees
_SQUARE_SHARE = 0.3  # of the planes, which a high power turns nearly square to an axis, as a crop is


def uniform(low: float, high: float, like: Tensor, *shape: int) -> Tensor:
    """Random numbers of this shape for each cloud of the batch `like`."""
    return low + (high - low) * torch.rand(len(like), *shape, device=like.device)


def turned(clouds: Tensor, angles: Tensor) -> Tensor:
    """Each cloud turned anticlockwise about z by its angle, in radians."""
    (x, y, z), cos, sin = clouds.unbind(2), angles.cos()[:, None], angles.sin()[:, None]
    return torch.stack([x * cos - y * sin, x * sin + y * cos, z], dim=2)


def viewed(clouds: Tensor, azimuths: Tensor, elevations: Tensor) -> Tensor:
    """Right, up and depth of the points for cameras that, at zero radians, look along +y with z up."""
    (x, y, z), cos, sin = turned(clouds, -azimuths).unbind(2), elevations.cos()[:, None], elevations.sin()[:, None]
    return torch.stack([x, z * cos + y * sin, y * cos - z * sin], dim=2)


def randomly_viewed(clouds: Tensor) -> Tensor:
    """As `viewed`, from any side and a little above."""
    return viewed(clouds, uniform(0, 2 * torch.pi, clouds), uniform(0, 0.7, clouds))


def sampled(clouds: Tensor, count: int = POINTS) -> Tensor:
    """Some points of each cloud, in a row from a random start."""
    starts = torch.randint(clouds.shape[1], (len(clouds), 1), device=clouds.device)
    return _take(clouds, (starts + torch.arange(count, device=clouds.device)) % clouds.shape[1])


class Cut(NamedTuple):
    """Points of each side of a cut, repeated where there are too few."""

    parts: Tensor
    missing: Tensor
    shares: Tensor  # (batch,) how much of each cloud is missing


def random_cut(clouds: Tensor, part_points: int, missing_points: int) -> Cut:
    """Cut a piece from each cloud in the unit ball, and take so many points of each side."""
    total = clouds.shape[1]
    shares = uniform(*_MISSING_SHARES, clouds, 1).clamp(min=0)
    kept = (total * (1 - shares)).long().clamp(max=total - 1)
    ordered = _take(clouds, _cut_priority(clouds).argsort(1))
    parts = torch.arange(part_points, device=clouds.device) * kept // part_points
    missing = kept + torch.arange(missing_points, device=clouds.device) * (total - kept) // missing_points
    return Cut(_take(ordered, parts), _take(ordered, missing), shares[:, 0])


def in_unit_ball(clouds: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The clouds centred and scaled, with the centre and the radius that each had."""
    centers = clouds.mean(1, keepdim=True)
    radii = (clouds - centers).norm(dim=2, keepdim=True).amax(1, keepdim=True).clamp(min=1e-6)
    return (clouds - centers) / radii, centers, radii


def in_tilted_order(shapes: Tensor) -> Tensor:
    """Shapes in the order of a k-d tree whose planes are slightly tilted.

    A level plane would deal the points of a table top, which tie in z, to its two sides at random. A tilted one
    cuts the top in two, whatever the order that the points came in.
    """
    tilted = shapes + _TILT * shapes.roll(1, 2) + _TILT**2 * shapes.roll(2, 2)
    ordered = torch.from_numpy(tree_order(tilted.cpu().numpy())).to(shapes.device)
    return (ordered - _TILT * ordered.roll(1, 2)) / (1 - _TILT**3)  # which undoes the tilt exactly


def _cut_priority(clouds: Tensor) -> Tensor:
    """(batch, points) numbers, highest for the points that a random cut takes first."""
    normals = torch.randn_like(clouds[:, :1])
    normals = torch.where(uniform(0, 1, clouds, 1, 1) < _SQUARE_SHARE, normals**9, normals)
    beyond_plane = (clouds * normals).sum(2)
    spots = _take(clouds, torch.randint(clouds.shape[1], (len(clouds), 1), device=clouds.device))
    near_spot = -(clouds - spots).square().sum(2)
    kind, (plane_share, spot_share, _) = uniform(0, 1, clouds, 1), _CUT_SHARES
    others = torch.where(kind < plane_share + spot_share, near_spot, _depth_behind_surface(clouds))
    return torch.where(kind < plane_share, beyond_plane, others)


def _depth_behind_surface(clouds: Tensor) -> Tensor:
    """How far each point lies behind the first one on its line of sight, for a random camera."""
    view, side = randomly_viewed(clouds), 2 * _VIEW_CELLS
    columns, rows = ((view[..., :2] + 1) * _VIEW_CELLS).long().clamp(0, side - 1).unbind(2)
    pixels, depths = rows * side + columns, view[..., 2]
    nearest = depths.new_full((len(clouds), side * side), torch.inf).scatter_reduce(1, pixels, depths, "amin")
    return depths - nearest.gather(1, pixels)


def _take(clouds: Tensor, rows: Tensor) -> Tensor:
    return clouds.gather(1, rows[..., None].expand(-1, -1, 3))
