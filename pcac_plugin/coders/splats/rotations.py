"""Rotations, as a twist and a swing away from the neighbours' axes (spec/splats.md, "Rotations").

The pole is the axis that tells most: a disc's normal, or a needle's length. The twist about it and the two parts of its
swing have steps of their own, so a turn that changes little costs little.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from pcac_plugin.coders.splats.neighbors import COUNT, SplatNeighbors
from pcac_plugin.coders.splats.residuals import ResidualModel, code_residual, new_model
from pcac_plugin.coders.splats.tables import gather
from pcac_plugin.numerics.entropy.range_coder import RangeCoder
from pcac_plugin.numerics.jit import inline, inner, kernel
from pcac_plugin.numerics.simd import join, load4, rough_log2, total

Axis = tuple[float, float, float]
_LONG, _THIN = 0, 1


class Turns(NamedTuple):
    is_needle: np.ndarray  # bool (N,)
    steps: np.ndarray  # (N, 3): of the twist and the two swings, each the tangent of half an angle


def code_rotations(coder: RangeCoder, axes: np.ndarray, neighbors: SplatNeighbors, turns: Turns) -> np.ndarray:
    """Write or read each splat's longest and thinnest axes, (N, 2, 3), and return them as they decode."""
    table = np.concatenate([[[(1.0, 0, 0), (0, 0, 1.0)]], axes])
    _code_rows(coder, table, neighbors, turns, np.zeros((len(table), 2), np.float32), new_model(6, 6))
    return table[1:]


def quaternions_of(axes: np.ndarray) -> np.ndarray:
    """Unit w, x, y, z that turn x to the longest axis and z to the thinnest."""
    (xx, xy, xz), (zx, zy, zz) = axes.transpose(1, 2, 0)
    yx, yy, yz = zy * xz - zz * xy, zz * xx - zx * xz, zx * xy - zy * xx
    products = np.array(  # four times each product of two parts of the quaternion
        [
            [1 + xx + yy + zz, yz - zy, zx - xz, xy - yx],
            [yz - zy, 1 + xx - yy - zz, xy + yx, zx + xz],
            [zx - xz, xy + yx, 1 - xx + yy - zz, yz + zy],
            [xy - yx, zx + xz, yz + zy, 1 - xx - yy + zz],
        ]
    )
    w, x, y, z = best = products[products.diagonal().argmax(axis=1), :, np.arange(len(axes))].T
    return (best / np.sqrt(w * w + x * x + y * y + z * z)).T


@kernel
def _code_rows(
    coder: RangeCoder,
    axes: np.ndarray,
    neighbors: SplatNeighbors,
    turns: Turns,
    misses: np.ndarray,
    model: ResidualModel,
) -> None:
    for i in range(len(turns.steps)):
        long, thin = _expected_axes(axes, neighbors, i)
        is_needle, middle = turns.is_needle[i], _cross(thin, long)
        u, v, pole = (middle, thin, long) if is_needle else (long, middle, thin)
        long, thin = _axis(axes, i + 1, _LONG), _axis(axes, i + 1, _THIN)
        true_u, true_pole = (_cross(thin, long), long) if is_needle else (long, thin)
        true_pole = _towards(true_pole, pole)
        rise = 1.0 + _dot(true_pole, pole)
        true_u = _towards(_mix(true_u, 1.0, _mix(true_pole, 1.0, pole, 1.0), -_dot(true_u, pole) / rise), u)

        wanted = _dot(true_u, v) / (1.0 + _dot(true_u, u))
        twist = _code_turn(coder, model, neighbors, turns, misses, i, 0, wanted, 0.0)
        cosine, sine = (1.0 - twist * twist) / (1.0 + twist * twist), 2.0 * twist / (1.0 + twist * twist)
        u, v = _mix(u, cosine, v, sine), _mix(v, cosine, u, -sine)
        a = _code_turn(coder, model, neighbors, turns, misses, i, 1, _dot(true_pole, u) / rise, twist)
        b = _code_turn(coder, model, neighbors, turns, misses, i, 2, _dot(true_pole, v) / rise, a)
        reach, scale = _mix(_mix(u, a, v, b), 1.0, pole, 1.0), 2.0 / (1.0 + a * a + b * b)
        u, v, pole = _mix(u, 1.0, reach, -scale * a), _mix(v, 1.0, reach, -scale * b), _mix(reach, scale, pole, -1.0)

        long, thin = (pole, v) if is_needle else (u, pole)
        for part in range(3):
            axes[i + 1, _LONG, part], axes[i + 1, _THIN, part] = long[part], thin[part]
        misses[i + 1, _LONG] = abs(a) if is_needle else abs(twist)
        misses[i + 1, _THIN] = (abs(b) + abs(twist if is_needle else a)) / 2


@inner
def _code_turn(
    coder: RangeCoder,
    model: ResidualModel,
    neighbors: SplatNeighbors,
    turns: Turns,
    misses: np.ndarray,
    i: int,
    turn: int,
    wanted: float,
    last: float,
) -> float:
    rows = neighbors.rows[i, 0], neighbors.rows[i, 1], neighbors.rows[i, 2], neighbors.rows[i, 3]
    shares, step = load4(neighbors.shares, i), turns.steps[i, turn]
    long, thin = total(gather(misses, rows, _LONG) * shares), total(gather(misses, rows, _THIN) * shares)
    sizes = join(thin, long, abs(last), 0.5) / step + 0.125
    clues = rough_log2(join(4, sizes[0], sizes[1], 1, sizes[2], sizes[3], step, 1))
    column = turn + 3 * turns.is_needle[i]
    return min(max(code_residual(coder, model, column, column, clues, wanted / step)[0] * step, -1.0), 1.0)


@inline
def _expected_axes(axes: np.ndarray, neighbors: SplatNeighbors, i: int) -> tuple[Axis, Axis]:
    """The neighbours' mean axes, made square. Each counts by how well it agrees with the nearest's."""
    first_long, first_thin = _axis(axes, neighbors.rows[i, 0], _LONG), _axis(axes, neighbors.rows[i, 0], _THIN)
    long = thin = (0.0, 0.0, 0.0)
    for place in range(COUNT):
        row, share = neighbors.rows[i, place], np.float64(neighbors.shares[i, place])
        its_long, its_thin = _axis(axes, row, _LONG), _axis(axes, row, _THIN)
        long = _mix(long, 1.0, its_long, share * _dot(its_long, first_long))
        thin = _mix(thin, 1.0, its_thin, share * _dot(its_thin, first_thin))
    thin = _unit(thin)
    long = _without(long, thin)
    if _dot(long, long) <= 2.0**-10:
        thin = _unit(first_thin)
        long = _without(first_long, thin)
    return _unit(long), thin


@inline
def _without(a: Axis, unit: Axis) -> Axis:
    return _mix(a, 1.0, unit, -_dot(a, unit))


@inline
def _axis(axes: np.ndarray, row: int, which: int) -> Axis:
    return axes[row, which, 0], axes[row, which, 1], axes[row, which, 2]


@inline
def _dot(a: Axis, b: Axis) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _cross(a: Axis, b: Axis) -> Axis:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def _mix(a: Axis, of_a: float, b: Axis, of_b: float) -> Axis:
    return a[0] * of_a + b[0] * of_b, a[1] * of_a + b[1] * of_b, a[2] * of_a + b[2] * of_b


@inline
def _unit(a: Axis) -> Axis:
    length = math.sqrt(_dot(a, a))
    return a[0] / length, a[1] / length, a[2] / length


@inline
def _towards(a: Axis, b: Axis) -> Axis:
    """`a` or its opposite, whichever is nearer to `b`."""
    return a if _dot(a, b) >= 0 else (-a[0], -a[1], -a[2])
