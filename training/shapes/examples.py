"""The default model's training examples: generated objects and varied copies of real scans, in many poses."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcac_plugin.shapes.exemplars import MOST_EXEMPLARS
from pcac_plugin.shapes.sampling import POINTS, ShapeFrame
from training.shapes import creatures, furniture, things
from training.shapes.solids import SIDES, Assembly

EXAMPLE_POINTS = 2 * POINTS  # so that half of an example is still a whole input

# How often each kind of object is generated, relative to the others.
KINDS = {
    furniture.chair: 10,
    furniture.sofa: 5,
    furniture.table: 6,
    furniture.desk: 6,
    furniture.bed: 5,
    furniture.dresser: 4,
    furniture.nightstand: 4,
    furniture.bookcase: 1,
    furniture.screen: 4,
    furniture.bathtub: 4,
    furniture.toilet: 4,
    creatures.person: 8,
    creatures.animal: 6,
    things.vessel: 3,
    things.aircraft: 1,
    things.car: 1,
    things.plant: 1,
    things.place: 3,
    things.blob: 2,
    things.jumble: 4,
}
SCAN_SHARE = 0.2

_UNNAMED = (things.blob, things.jumble)  # two of these are not alike


def make_examples(count: int, scans: np.ndarray, weights: np.ndarray, *, seed: int) -> tuple[np.ndarray, list[str]]:
    """(count, EXAMPLE_POINTS, 3) clouds in the unit ball, and the name of each one's kind."""
    examples = [_example(number, scans, weights / weights.sum(), seed) for number in range(count)]
    return np.stack([cloud for cloud, _ in examples]), [kind for _, kind in examples]


def make_exemplars(seed: int) -> np.ndarray:
    """Generated objects that stand square to the axes."""
    rng = np.random.default_rng(seed)
    return np.stack([generated(_random_kind(rng), rng) for _ in range(MOST_EXEMPLARS)])


def generated(build, rng: np.random.Generator) -> np.ndarray:
    """Points on a random object of one kind, now and then a little bent."""
    assembly = Assembly(rng)
    build(assembly)
    points = assembly.sample(EXAMPLE_POINTS)
    return _warped(points, 0.04, rng) if rng.random() < 0.2 else points


def varied(scan: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Points of a scan, bent and sometimes cropped."""
    points = scan.astype(np.float64)
    if rng.random() < 0.25:
        distances = np.square(points - rng.choice(points)).sum(axis=1)
        points = points[distances.argsort()[: rng.integers(EXAMPLE_POINTS, len(points))]]
    return _warped(rng.choice(points, EXAMPLE_POINTS, replace=False), rng.uniform(0, 0.14), rng)


def pose(points: np.ndarray, rng: np.random.Generator, *, tidy: bool) -> np.ndarray:
    """The points as a file might hold them: square to the axes, turned, y up or anyhow. Tidy ones are mostly square."""
    square, turned, y_up, anyhow = range(4)
    manner = rng.choice(4, p=(0.8, 0.11, 0.07, 0.02) if tidy else (0.25, 0.35, 0.25, 0.15))
    if manner == anyhow:
        return Rotation.from_quat(rng.normal(size=4)).apply(points)
    is_square = manner == square or (manner != turned and rng.random() < 0.6)
    heading = 90 * rng.integers(4) if is_square else rng.uniform(0, 360)
    return Rotation.from_euler("zx", (heading, -90 * (manner == y_up)), degrees=True).apply(points)


def _example(number: int, scans: np.ndarray, probabilities: np.ndarray, seed: int) -> tuple[np.ndarray, str]:
    rng = np.random.default_rng([seed, number])
    if rng.random() < SCAN_SHARE:
        chosen = rng.choice(len(scans), p=probabilities)
        points, kind, tidy = varied(scans[chosen], rng), f"scan {chosen}", False
    else:
        build = _random_kind(rng)
        points, tidy = generated(build, rng), build.__module__ == furniture.__name__
        kind = f"object {number}" if build in _UNNAMED else build.__name__
    points = points * rng.uniform(0.88, 1.12, 3) * (rng.choice(SIDES), 1, 1)
    points = pose(points, rng, tidy=tidy)
    return ShapeFrame.around(points).normalize(points).astype(np.float16), kind


def _random_kind(rng: np.random.Generator):
    return rng.choice(list(KINDS), p=np.divide(list(KINDS.values()), sum(KINDS.values())))


def _warped(points: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    """The points, scaled to the unit ball and moved by a few long waves."""
    points = ShapeFrame.around(points).normalize(points)
    waves = np.sin(points @ rng.normal(0, 1.5, (3, 4)) + rng.uniform(0, 2 * np.pi, 4))
    return points + waves @ rng.normal(0, strength, (4, 3))
