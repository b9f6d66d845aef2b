"""Generated surfaces, voxelised by the different rules that capture systems use."""

from __future__ import annotations

import numpy as np
from scipy import fft, ndimage
from scipy.spatial.transform import Rotation

from training.crops import voxelize


def _relief(shape: tuple[int, ...], random: np.random.Generator) -> np.ndarray:
    """Noise of unit slope whose spectrum falls as a random power, with creases now and then."""
    frequency = np.sqrt(sum(axis**2 for axis in np.meshgrid(*map(fft.fftfreq, shape), indexing="ij", sparse=True)))
    power = len(shape) / 2 + random.uniform(1.3, 2.8)
    gain = (frequency**2 + (random.uniform(0.5, 2) / shape[0]) ** 2) ** (-power / 2)
    gain *= np.exp(-((frequency / random.uniform(0.1, 0.6)) ** 2)) * (frequency > 0)
    field, other = (
        (part := fft.ifftn(fft.fftn(random.normal(size=shape) + 1j * random.normal(size=shape)) * gain)).real,
        part.imag,
    )
    field = field + np.abs(other) * random.choice([0, 0.5, -0.5])
    return (field - np.median(field)) / np.diff(field).std()


def sampled(random: np.random.Generator) -> np.ndarray:
    """The voxels that hold samples of a relief, taken on a lattice or at random."""
    cell, step = random.uniform(1.5, 4), random.uniform(0.3, 0.75)
    heights = _relief((64, 64), random) * cell * random.uniform(0.15, 0.7)
    plane = np.mgrid[0:110:step, 0:110:step].reshape(2, -1)
    plane += random.uniform(0, step, plane.shape) * random.choice([0, 1])
    height = ndimage.map_coordinates(heights, plane / cell, order=random.choice([1, 3]), mode="grid-wrap")
    points = Rotation.random(rng=random).apply(np.c_[plane.T, height])
    return voxelize(points, points[:, :1])[0]


def shell(random: np.random.Generator) -> np.ndarray:
    """The voxels within some distance of a level set, measured by a ball, a cube or something between."""
    field = _relief((40, 40, 40), random).astype(np.float32)
    zoom = random.uniform(2.2, 5)
    stretch = np.stack([np.interp(np.arange(84) / zoom, np.arange(40), row) for row in np.eye(40)]).astype(np.float32)
    stretch = ndimage.gaussian_filter1d(stretch, random.uniform(0.1, 0.6) * zoom, axis=1)
    for _ in range(3):
        field = np.tensordot(field, stretch, (0, 0))
    field -= np.median(field[::4, ::4, ::4])
    slope = np.abs(np.gradient(field))
    norms = slope.sum(0), np.sqrt((slope**2).sum(0)) * 1.5, slope.max(0) * 1.8
    reach = np.tensordot(random.dirichlet([1, 0.6, 0.3]).astype(np.float32), norms, 1) * random.uniform(0.38, 0.53)
    reach *= 1 - random.choice([0, 0.15, 0.3]) * random.random(field.shape, np.float32) ** 2
    return np.argwhere(np.abs(field) < reach)
