"""Seeded clouds of any size, shaped like those that users bring. All are patches of one endless textured terrain."""

from __future__ import annotations

import math

import numpy as np

from pcac_plugin import Cloud


def voxels(count: int) -> Cloud:
    """A voxelised surface with 8-bit colours, sorted by position."""
    x, y = _grid(count)
    return Cloud(np.column_stack([x, y, np.rint(_height(x, y))]).astype(np.float32), {"colors": _colors(x, y)})


def scan(count: int) -> Cloud:
    """Noisy float32 metres with 8-bit colours, line by line."""
    x, y = _grid(count)
    positions = 0.004 * (np.column_stack([x, y, _height(x, y)]) + _random().normal(0, 0.2, (count, 3)))
    return Cloud(positions.astype(np.float32), {"colors": _colors(x, y)})


def shuffled(count: int) -> Cloud:
    """The scan in a random order."""
    return scan(count).take(_random().permutation(count))


def with_normals(count: int) -> Cloud:
    cloud = scan(count)
    x, y = _grid(count)
    slopes = [_height(x, y) - _height(x + 1, y), _height(x, y) - _height(x, y + 1), np.ones(count)]
    normals = np.column_stack(slopes) + _random().normal(0, 0.03, (count, 3))
    cloud.attributes["normals"] = (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32)
    return cloud


def sweep(count: int) -> Cloud:
    """The scan with reflectance in hundredths, as KITTI has it."""
    cloud = scan(count)
    return Cloud(cloud.positions, {"intensity": np.round(cloud.attributes["colors"][:, 1] / 255, 2).astype(np.float32)})


def survey(count: int) -> Cloud:
    """An aerial tile: map coordinates in centimetres, and the usual fields of LAS."""
    x, y = _grid(count)
    random, colors = _random(), _colors(x, y).astype(np.uint16)
    canopy = random.random(count) < 0.3 * (np.sin(x / 31) * np.sin(y / 47) > 0.3)
    local = np.column_stack([x, y, 0.2 * _height(x, y) + canopy * random.uniform(0, 25, count)])
    centimetres = np.rint(40 * local + random.normal(0, 5, (count, 3)))
    attributes = {
        "intensity": (8 * colors[:, 1] + random.integers(0, 60, count)).astype(np.uint16),
        "return_number": np.ones(count, np.uint8),
        "number_of_returns": (1 + canopy).astype(np.uint8),
        "classification": np.where(canopy, 5, 2).astype(np.uint8),
        "gps_time": 3.1e8 + np.cumsum(random.integers(4, 7, count)) * 1e-6,
        "colors": 257 * colors,
    }
    grid = {"scale": [0.01, 0.01, 0.01], "offset": [636_000.0, 4_849_000.0, 0.0]}
    return Cloud(centimetres * grid["scale"] + grid["offset"], attributes, {"position_grid": grid})


def splats(count: int) -> Cloud:
    """Gaussian splats of degree 3, in no order. There are a tenth as many, as each holds 59 floats."""
    cloud, random = shuffled(max(count // 10, 1)), _random()
    shapes = {"f_rest": (15, 3), "opacity": (1,), "scale": (3,), "rot": (4,)}
    attributes = {"f_dc": 3.5 * (cloud.attributes["colors"] / np.float32(255) - 0.5)}
    attributes |= {name: random.standard_normal((len(cloud), *shape), np.float32) for name, shape in shapes.items()}
    attributes["f_dc"] += 0.02 * attributes["f_rest"][:, 0]
    return Cloud(cloud.positions, attributes, {"splat_scale": "log"})


def _random() -> np.random.Generator:
    return np.random.default_rng(7)


def _grid(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.divmod(np.arange(count, dtype=np.float64), math.isqrt(count))


def _height(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return 60 + 35 * np.sin(x / 83) * np.cos(y / 67) + 9 * np.sin((x + 2 * y) / 41)


def _colors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Fields with sharp edges, stripes and sensor noise."""
    random = _random()
    field = (np.floor(x / 57 + np.sin(y / 23)) * 17 + np.floor(y / 43 + np.sin(x / 37)) * 5).astype(int) % 64
    light = 14 * np.sin(x / 2.3 + field * y / 150) + random.normal(0, 3, len(x))
    rgb = random.uniform(50, 200, (64, 3))[field] + light[:, None] + random.normal(0, 1, (len(x), 3))
    return rgb.clip(0, 255).round().astype(np.uint8)
