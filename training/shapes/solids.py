"""Boxes and round solids, from which the generated objects are built. Objects have z up and face -y."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SIDES = (-1, 1)
LEFT, RIGHT, FRONT, BACK, BOTTOM, TOP = FACES = tuple(range(6))

_INSIDE = 0.97  # of a solid's size: a point on its very surface is not inside it


class Solid(NamedTuple):
    quads: np.ndarray  # (Q, 4, 3) corners, of which the first and the last are opposite
    contains: Callable[[np.ndarray], np.ndarray] | None  # which of (N, 3) points are inside, if the part is closed


class Assembly:
    """The parts of one random object."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.parts = rng, []
        self.scanned = self.chance(0.3)  # a scan lacks the surfaces inside other parts, which a CAD model keeps

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.rng.random()

    def count(self, least: int, most: int) -> int:
        return int(self.rng.integers(least, most + 1))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def one_of(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def sheet(self, grid: np.ndarray, contains=None) -> None:
        """A surface through a (rows, columns, 3) grid of points."""
        corners = [grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:], grid[1:, 1:]]
        self.parts.append(Solid(np.stack(corners, axis=2).reshape(-1, 4, 3), contains))

    def box(self, base, size, *, lean: float = 0, without=()) -> None:
        """A box standing on the point `base`, its top sheared along y by `lean` times its height."""
        axes = np.diag(np.array(size, float))
        axes[2, 1] = lean * size[2]

        def contains(points: np.ndarray) -> np.ndarray:
            x, y, z = np.abs(_coordinates(points, base + axes[2] / 2, axes))
            return np.maximum(np.maximum(x, y), z) < _INSIDE / 2

        faces = _CUBE[[face for face in FACES if face not in without]]
        self.parts.append(Solid(faces @ axes + base, None if len(without) else contains))

    def lathe(self, base, radii, heights, stretch: float = 1, squareness: float = 0) -> None:
        """A profile spun along an `outline`, about an upright axis through `base`."""
        rings = np.multiply.outer(radii, outline(stretch, squareness))
        self.sheet(rings + np.multiply.outer(heights, [(0, 0, 1)]) + base)

    def ball(self, center, radii) -> None:
        def contains(points: np.ndarray) -> np.ndarray:
            return np.square(_coordinates(points, center, np.diag(radii))).sum(axis=0) < _INSIDE**2

        self.sheet(SPHERE * radii + center, contains)

    def rod(self, start, end, radius: float, taper: float = 1) -> None:
        """A closed cylinder, or a cone whose radius at `end` is `taper` times that at `start`."""
        self._spin(start, end, np.array([0, 1, taper, 0]) * radius, np.array([0, 0, 1, 1]))

    def tube(self, joints, radius: float) -> None:
        for start, end in itertools.pairwise(joints):
            self.rod(start, end, radius)

    def limb(self, start, end, radius: float, taper: float = 1, flatness: float = 1) -> None:
        """A rod with rounded ends. It is as wide along x as a rod, and `flatness` times as thick."""
        cap = min(radius * flatness / np.linalg.norm(np.subtract(end, start)), 0.5)
        radii = radius * np.array([0, 0.7, 1, 0.55 * (1 + taper), taper, 0.7 * taper, 0])
        stations = np.array([-cap, -0.7 * cap, 0, 0.4, 1, 1 + 0.7 * cap * taper, 1 + cap * taper])
        self._spin(start, end, radii, stations, flatness)

    def sample(self, count: int) -> np.ndarray:
        """Points spread over the surface in proportion to area, in random order."""
        quads = np.concatenate([part.quads for part in self.parts])
        areas = np.linalg.norm(np.cross(quads[:, 3] - quads[:, 0], quads[:, 2] - quads[:, 1]), axis=1)
        shown = np.empty((0, 3))
        while len(shown) < count:
            repeats = self.rng.multinomial(count * (1 + self.scanned), areas / areas.sum())
            a, b, c, d = quads.transpose(1, 0, 2).repeat(repeats, axis=1)
            u, v = self.rng.random((2, len(a), 1))
            points = (a + u * (b - a)) * (1 - v) + (c + u * (d - c)) * v
            shown = np.concatenate([shown, self._outside(points) if self.scanned else points])
        return shown[self.rng.permutation(len(shown))[:count]]

    def _outside(self, points: np.ndarray) -> np.ndarray:
        inside = np.zeros(len(points), bool)
        for part in self.parts:
            if part.contains:
                inside |= part.contains(points)
        return points[~inside]

    def _spin(self, start, end, radii: np.ndarray, stations: np.ndarray, flatness: float = 1) -> None:
        """A solid with these radii at these shares of the way from `start` to `end`."""
        along = np.subtract(end, start, dtype=float)
        across = np.linalg.qr(np.array([along, (1, 1e-3, 0), (0, 1, 1e-3)]).T)[0].T
        axes = np.array([across[1], flatness * across[2], along])

        def contains(points: np.ndarray) -> np.ndarray:
            x, y, station = _coordinates(points, start + 0.5 * along, axes)
            reach = np.interp(station / _INSIDE + 0.5, stations, radii, left=0, right=0)
            return x * x + y * y < (_INSIDE * reach) ** 2

        rings = np.multiply.outer(radii, CIRCLE) + np.multiply.outer(stations, [(0, 0, 1)])
        self.sheet(rings @ axes + start, contains)


def outline(stretch: float, squareness: float) -> np.ndarray:
    """The unit circle, stretched along y, and made anything from round (0) to square (1)."""
    return CIRCLE / np.abs(CIRCLE).max(axis=1, keepdims=True) ** squareness * (1, stretch, 0)


def _coordinates(points: np.ndarray, origin, axes: np.ndarray) -> np.ndarray:
    """The (3, N) multiples of the rows of `axes` that lead from `origin` to (N, 3) points."""
    inverse = np.linalg.inv(axes).T
    return inverse @ points.T - (inverse @ origin)[:, None]


def _cube() -> np.ndarray:
    """The faces of a unit cube that stands on the origin, in the order of `FACES`."""
    square = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float)
    return np.array([np.insert(square, axis, end, axis=1) for axis in range(3) for end in (0, 1)]) - (0.5, 0.5, 0)


_CUBE = _cube()
CIRCLE = np.array([(np.cos(angle), np.sin(angle), 0) for angle in np.linspace(0, 2 * np.pi, 17)])
SPHERE = np.array([CIRCLE * np.sin(angle) + (0, 0, np.cos(angle)) for angle in np.linspace(0, np.pi, 13)])
