"""The Chamfer distance: the mean squared distance to the nearest point of the other cloud, summed over both ways."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pcac_plugin.numerics.jit import kernel
from pcac_plugin.shapes.sampling import POINTS

_INDEX = POINTS - 1


def chamfer(first: Tensor, second: Tensor) -> Tensor:
    """The differentiable distance of each pair of clouds in two (batch, at most 2048, 3) tensors."""
    forward, backward = nearest_squares(first, second)
    return forward.mean(1) + backward.mean(1)


def nearest_squares(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """Each point's squared distance to the nearest of the other cloud: those of `first`, then those of `second`."""
    in_second, in_first = nearest_points(first, second)
    return (first - in_second).square().sum(2), (second - in_first).square().sum(2)


def nearest_points(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """For each point of `first` the nearest of `second`, and then the other way."""
    first, second = (clouds.float().mT.contiguous() for clouds in (first, second))
    forward, backward = (nearest[:, None].expand(-1, 3, -1) for nearest in _match(first.detach(), second.detach()))
    return second.gather(2, forward).mT, first.gather(2, backward).mT


def _match(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """For (batch, 3, points) tensors, the index of the nearest point of the other cloud, both ways."""
    if max(first.shape[2], second.shape[2]) > POINTS:
        raise ValueError(f"clouds of at most {POINTS} points can be matched")
    if not first.is_cpu:
        distances = torch.cdist(first.transpose(1, 2), second.transpose(1, 2))
        return distances.argmin(2), distances.argmin(1)
    forward, backward = (np.empty((len(first), clouds.shape[2]), np.int32) for clouds in (first, second))
    _match_all_pairs(first.numpy(), second.numpy(), forward, backward)
    return torch.from_numpy(forward & _INDEX).long(), torch.from_numpy(backward & _INDEX).long()


@kernel
def _match_all_pairs(first: np.ndarray, second: np.ndarray, forward: np.ndarray, backward: np.ndarray) -> None:
    """Leave each nearest point's index in the low bits of `forward` and `backward`.

    The index replaces the low bits of the squared distance, so that the search is an integer minimum, which
    vectorises. Distances within one part in 4,096 count as ties.
    """
    far = np.int32(0x7FFFFFFF)
    for cloud in range(len(first)):
        xs, ys, zs, column = second[cloud, 0], second[cloud, 1], second[cloud, 2], backward[cloud]
        for j in range(len(xs)):
            column[j] = far
        for i in range(first.shape[2]):
            x, y, z = first[cloud, 0, i], first[cloud, 1, i], first[cloud, 2, i]
            best = far
            for j in range(len(xs)):
                dx, dy, dz = xs[j] - x, ys[j] - y, zs[j] - z
                key = np.float32(dx * dx + dy * dy + dz * dz).view(np.int32) & ~_INDEX
                best = min(best, np.int32(key | j))
                column[j] = min(column[j], np.int32(key | i))
            forward[cloud, i] = best
