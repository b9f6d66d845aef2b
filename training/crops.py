"""Training crops: pieces of the given clouds, varied in the ways that users' scans differ from them."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.spatial.transform import Rotation

from pcac_plugin import formats
from pcac_plugin.numerics.voxels import raster_keys
from training.data.sources import SET_ASIDE

PHOTOGRAPHS_FOLDER = "photographs"
_PATCH = 320  # pixels a side: the part of a photograph that is draped, with mirrored repeats if need be

Crop = tuple[np.ndarray, np.ndarray]  # distinct voxels in raster order, and their uint8 colours


class Corpus(NamedTuple):
    kinds: list[list[Crop]]  # the clouds, by kind of scan
    photographs: list[np.ndarray]


def load(folder: Path) -> Corpus:
    """What `training.data` wrote, without the scans that are set aside."""
    kinds = []
    for kind in sorted({path.parent for path in folder.glob("*/*.ply")} - {folder / SET_ASIDE}):
        clouds = map(formats.read, sorted(kind.glob("*.ply")))
        kinds.append([(cloud.positions.astype(np.float32), cloud.attributes["colors"]) for cloud in clouds])
    photographs = [np.asarray(Image.open(path)) for path in sorted((folder / PHOTOGRAPHS_FOLDER).glob("*.png"))]
    if not kinds or not photographs:
        raise SystemExit(f"{folder} lacks scans or photographs; make it with `python -m training.data`")
    return Corpus(kinds, photographs)


def crops(corpus: Corpus, random: np.random.Generator, size: int) -> Iterator[Crop]:
    """Endless crops of about `size` voxels, from each kind in turn."""
    while True:
        for clouds in corpus.kinds:
            voxels, colors = _reshaped(*clouds[random.integers(len(clouds))], random, size)
            yield voxels, _repainted(voxels, colors, corpus.photographs, random)


def voxelize(points: np.ndarray, colors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The voxels that hold points, and the mean colour in each."""
    voxels = np.floor(points).astype(np.int32)
    voxels -= voxels.min(axis=0)
    _, first, inverse, counts = np.unique(raster_keys(voxels)[0], True, True, True)
    return voxels[first], np.stack([np.bincount(inverse, channel) / counts for channel in colors.T], axis=1)


def turned(points: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """The points under one of the cube's 48 symmetries."""
    return points[:, random.permutation(3)] * random.choice([-1, 1], 3)


def around(points: np.ndarray, random: np.random.Generator, size: int) -> np.ndarray:
    """The `size` points nearest a random one."""
    offsets = points - points[random.integers(len(points))]
    return np.argpartition(np.einsum("ij,ij->i", offsets, offsets), min(size, len(points) - 1))[:size]


def _reshaped(points: np.ndarray, colors: np.ndarray, random: np.random.Generator, size: int) -> Crop:
    if random.random() < 0.03:
        voxels = _solid(random, size)
        return voxels, _mapped(voxels, random)
    shrink = random.choice([1, random.uniform(1.3, 2.5)], p=[0.6, 0.4])
    kept = random.choice([1, random.uniform(0.8, 1), random.uniform(0.08, 0.8)], p=[0.6, 0.28, 0.12])
    chosen = around(points, random, int(size * shrink**2 / kept))
    points = turned(points[chosen], random)
    if shrink > 1:
        points = Rotation.random(rng=random).apply(points) / shrink
    colors = colors[chosen]
    if random.random() < 0.06:
        points, colors = _thickened(points, colors, random)
    voxels, colors = voxelize(points, colors)
    chosen = random.random(len(voxels)) < kept
    return voxels[chosen], colors[chosen]


def _repainted(
    voxels: np.ndarray, colors: np.ndarray, photographs: list[np.ndarray], random: np.random.Generator
) -> np.ndarray:
    if (paint := random.random()) < 0.33:
        colors = _draped(voxels, photographs[random.integers(len(photographs))], random)
    elif paint < 0.38:
        colors = _mapped(voxels, random)
    if random.random() < 0.5:
        grey = colors.mean(axis=1, keepdims=True)
        tint = Rotation.from_rotvec(np.full(3, random.uniform(0, 3.7))).apply(colors - grey)
        colors = grey * random.uniform(0.6, 1.1) + tint * random.uniform(0.4, 1.5)
    if random.random() < 0.3:
        colors = colors + _noise(voxels, colors, random)
    return np.clip(np.rint(colors), 0, 255).astype(np.uint8, order="C")


def _solid(random: np.random.Generator, size: int) -> np.ndarray:
    """A filled box or ball."""
    sides = np.cbrt(size) * random.uniform(0.8, 1.5, 3)
    voxels = np.argwhere(np.ones(sides.astype(int), bool)).astype(np.int32)
    return voxels[np.linalg.norm(2 * voxels / sides - 1, axis=1) < random.choice([1, 2])]


def _thickened(points: np.ndarray, colors: np.ndarray, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Points that fill a volume, as those of foliage and of simulations do."""
    depth = 2 ** random.uniform(-0.5, 3)
    rows = random.choice(around(points, random, int(len(points) / (1 + 3 * depth))), 2 * len(points))
    return points[rows] + random.normal(size=(len(rows), 3)) * depth, colors[rows]


def _mapped(voxels: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Colours that a program gave: smooth functions of position, at times cut into flat bands."""
    waves = np.sin(voxels @ random.normal(size=(3, 4)) * 2 ** random.uniform(-7, -3) + random.uniform(0, 7, 4))
    if random.random() < 0.3:
        waves = np.rint(waves * random.uniform(0.7, 2))
    return 128 + waves @ (random.normal(size=(4, 3)) + random.normal(size=(4, 1))) * 25


def _draped(voxels: np.ndarray, photograph: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A photograph projected onto the voxels from a direction near their mean normal."""
    top, left = (random.integers(max(side - _PATCH, 1)) for side in photograph.shape[:2])
    zoom = 2 ** random.uniform(-0.8, 1.3)
    image = photograph[top : top + _PATCH, left : left + _PATCH].astype(np.float32)
    image = ndimage.gaussian_filter(image, (0.3 * zoom, 0.3 * zoom, 0))
    axes = np.linalg.eigh(np.cov(voxels.T))[1][:, 1:]
    wobble = random.normal(size=voxels.shape) * random.choice([0, 0, 0.25])
    pixels = Rotation.from_rotvec(random.normal(size=3) * 0.3).apply(voxels + wobble) @ axes * zoom + random.uniform(
        0, 999, 2
    )
    channels = [ndimage.map_coordinates(image[..., c], pixels.T, order=1, mode="mirror") for c in range(3)]
    return np.stack(channels, axis=1)


def _noise(voxels: np.ndarray, colors: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Sensor noise, or the disagreement of overlapping scans, in which each point is from one of a few."""
    if random.random() < 0.6:
        noise = random.standard_t(random.choice([4, 30]), (len(voxels), 4)) * 2 ** random.uniform(-1, 3.3)
        noise = noise[:, :1] * random.uniform(0.8, 1.2, 3) + noise[:, 1:] * 2 ** random.uniform(-3, 0)
        return noise * (1 + random.random() * np.sin(voxels @ random.normal(size=(3, 1)) * 0.05))
    scans = random.integers(0, 3, len(voxels))
    gains = 1 + (random.normal(size=(3, 1)) + 0.25 * random.normal(size=(3, 3))) * random.uniform(0.02, 0.15)
    return colors * (gains[scans] - 1)
