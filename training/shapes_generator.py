"""Random everyday objects built from boxes and round solids, z up and facing -y: the default model's training data."""

import numpy as np
from scipy.spatial.transform import Rotation

from pcac_plugin.shapes.sampling import POINTS

SIDES = (-1, 1)


class Builder:
    """Collects the quadrilaterals of one object."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.quads = rng, []

    def between(self, low: float, high: float) -> float:
        return self.rng.uniform(low, high)

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def sheet(self, grid: np.ndarray) -> None:
        """A surface through a (rows, columns, 3) grid of points."""
        corners = [grid[:-1, :-1], grid[1:, :-1], grid[:-1, 1:], grid[1:, 1:]]
        self.quads.append(np.stack(corners, axis=2).reshape(-1, 4, 3))

    def box(self, base, size, *, lean: float = 0, faces=range(6)) -> None:
        """A box standing on the point `base`, its top sheared along y by `lean` times its height."""
        corners = _CUBE[list(faces)] * size
        corners[..., 1] += lean * corners[..., 2]
        self.quads.append(corners + base)

    def lathe(self, base, radii, heights, stretch: float = 1) -> None:
        """A profile spun about an upright axis through `base`, and stretched along y."""
        rings = np.multiply.outer(radii, _CIRCLE * (1, stretch, 0)) + np.multiply.outer(heights, [(0, 0, 1)])
        self.sheet(rings + base)

    def ball(self, center, radii) -> None:
        self.sheet(_SPHERE * radii + center)

    def rod(self, start, end, radius: float, taper: float = 1) -> None:
        """A closed cylinder, or a cone whose radius at `end` is `taper` times that at `start`."""
        axis = np.subtract(end, start)
        plane = np.linalg.svd(axis[None])[2][1:]
        rings = np.multiply.outer([0, radius, radius * taper, 0], _CIRCLE[:, :2] @ plane)
        self.sheet(rings + np.array([start, start, end, end])[:, None])

    def sample(self, count: int = POINTS) -> np.ndarray:
        """Points spread over the surface in proportion to area."""
        quads = np.concatenate(self.quads)
        areas = np.linalg.norm(np.cross(quads[:, 3] - quads[:, 0], quads[:, 2] - quads[:, 1]), axis=1)
        a, b, c, d = quads[self.rng.choice(len(quads), count, p=areas / areas.sum())].transpose(1, 0, 2)
        u, v = self.rng.random((2, count, 1))
        return (a + u * (b - a)) * (1 - v) + (c + u * (d - c)) * v


def legs(b: Builder, width: float, depth: float, height: float) -> None:
    """Four legs, two panels or a pedestal."""
    style, thickness = b.rng.random(), b.between(0.03, 0.1)
    if style < 0.6:
        x, y = np.array([width, depth]) / 2 * b.between(0.75, 1) - thickness / 2
        for side in SIDES:
            for end in SIDES:
                b.box((side * x, end * y, 0), (thickness, thickness, height))
        if b.chance(0.25):
            level = height * b.between(0.15, 0.5)
            for side in SIDES:
                b.box((side * x, 0, level), (thickness / 2, 2 * y, thickness / 2))
    elif style < 0.8:
        for side in SIDES:
            b.box((side * (width - thickness) / 2, 0, 0), (thickness, depth, height))
    else:
        foot = min(width, depth) * b.between(0.25, 0.55)
        b.rod((0, 0, 0), (0, 0, height), thickness)
        if b.chance(0.5):
            b.rod((0, 0, 0), (0, 0, 0.03), foot)
        else:
            for angle in np.linspace(0, 2 * np.pi, b.rng.integers(3, 6), endpoint=False):
                b.rod((0, 0, 0.08), (foot * np.sin(angle), foot * np.cos(angle), 0), 0.025)


def table(b: Builder) -> None:
    width, depth, height, top = b.between(0.8, 2.6), b.between(0.6, 1.2), b.between(0.4, 1), b.between(0.02, 0.12)
    if b.chance(0.2):
        b.lathe((0, 0, height), [0, width / 2, width / 2, 0], [0, 0, top, top])
        legs(b, 0.7 * width, 0.7 * width, height)
        return
    b.box((0, 0, height), (width, depth, top))
    legs(b, width, depth, height)
    if b.chance(0.4):  # drawers
        unit, clearance = width * b.between(0.2, 0.33), height * b.between(0, 0.5)
        for side in SIDES[: b.rng.integers(1, 3)]:
            b.box((side * (width - unit) / 2, 0, clearance), (unit, depth, height - clearance))
    if b.chance(0.2):  # a panel or shelves at the back
        b.box((0, depth * 0.4, height * b.between(0.3, 1)), (width, depth * b.between(0.03, 0.3), height * 0.7))
    if b.chance(0.12):  # a return
        b.box((width / 2 - 0.3, -depth, height), (0.6, depth, top))
        b.box((width / 2 - 0.3, -1.5 * depth, 0), (0.6, 0.05, height))
    elif b.chance(0.2):
        b.box((0, 0, height * b.between(0.1, 0.5)), (0.9 * width, 0.9 * depth, 0.03))


def seat(b: Builder) -> None:
    """A stool, chair, armchair, bench or sofa."""
    soft = b.chance(0.5)
    width = b.between(1.3, 3.2) if b.chance(0.75 if soft else 0.1) else b.between(0.8, 1.2)
    pad, clearance = (
        (b.between(0.2, 0.45), b.between(0.01, 0.2)) if soft else (b.between(0.04, 0.2), b.between(0.5, 1.1))
    )
    level, back, lean = pad + clearance, b.between(0.3, 0.7) if soft else b.between(0.6, 1.3), b.between(0, 0.3)
    b.box((0, 0, clearance), (width, 1, pad))
    legs(b, width, 1, clearance)
    if soft or b.chance(0.6):
        b.box((0, 0.5 - pad / 3, level), (width, pad * 0.7, back), lean=lean)
    elif b.chance(0.85):
        for x in np.linspace(-0.45, 0.45, b.rng.integers(2, 7)) * width:
            b.box((x, 0.47, level), (0.06, 0.05, back), lean=lean)
        b.box((0, 0.47 + 0.7 * lean * back, level + 0.7 * back), (width, 0.05, 0.3 * back), lean=lean)
    if b.chance(0.8 if soft else 0.35):
        rise, arm = b.between(0.15, 0.4), b.between(0.1, 0.3)
        for side in SIDES:
            if soft:
                b.box((side * width / 2, 0, clearance), (arm, 1, pad + rise))
            else:
                b.box((side * width / 2, 0, level + rise), (0.08, 0.9, 0.05))
                b.box((side * width / 2, -0.4, level), (0.05, 0.05, rise))
    if soft and width > 2 and b.chance(0.25):
        b.box((width / 2 - 0.45, -0.9, clearance), (0.9, 0.8, pad))


def bed(b: Builder) -> None:
    width, clearance, mattress = b.between(0.9, 2), b.between(0.01, 0.3), b.between(0.15, 0.5)
    level = clearance + mattress
    b.box((0, 0, clearance), (width, 2, mattress))
    if b.chance(0.4):
        b.box((0, 0, clearance), (width, 2, mattress / 2))
    for end, probability, rise in ((1, 0.9, 0.8), (-1, 0.4, 0.3)):
        if b.chance(probability):
            b.box((0, end, 0), (width, b.between(0.03, 0.15), level + b.between(0.1, rise)))
    if b.chance(0.6):
        for side in SIDES:
            b.ball((side * width / 4, 0.7, level + 0.05), (width / 5, 0.2, 0.08))


def cabinet(b: Builder) -> None:
    """A chest, cupboard or set of shelves."""
    width, depth, height = b.between(0.5, 2), b.between(0.35, 0.8), b.between(0.5, 1.7)
    clearance = b.between(0.05, 0.5) if b.chance(0.4) else 0
    b.box((0, 0, clearance), (width, depth, height), faces=range(6) if b.chance(0.75) else (0, 1, 3, 4, 5))
    if clearance:
        legs(b, width, depth, clearance)
    if b.chance(0.55):
        for level in np.linspace(0, height, b.rng.integers(2, 6), endpoint=False)[1:]:
            b.box((0, 0, clearance + level), (width, depth, 0.02))
    if b.chance(0.4):
        b.box((0, 0, clearance + height), (width * 1.06, depth * 1.1, 0.04))


def screen(b: Builder) -> None:
    """A display or sign on its stand, or a laptop."""
    width, lean = b.between(1, 1.9), b.between(0, 0.25)
    if b.chance(0.25):
        b.box((0, -0.5, 0), (width, 1, 0.05))
        b.box((0, 0, 0), (width, 0.03, 1), lean=2 * lean)
        return
    neck = b.between(0.03, 0.4)
    b.box((0, 0, neck), (width, b.between(0.03, 0.2), 1), lean=lean)
    b.box((0, 0.1, 0), (b.between(0.08, 0.3), 0.06, neck + 0.3))
    b.box((0, 0.05, 0), (width * b.between(0.3, 0.7), b.between(0.3, 0.6), 0.03))


def basin(b: Builder) -> None:
    """A bowl, boat, trough or bath, or a bowl on a foot with a tank behind it."""
    angles = np.linspace(0, np.pi / 2, 6)
    radii, heights = 0.5 * np.sin(angles) ** b.between(0.3, 1), (1 - np.cos(angles)) * b.between(0.35, 0.8)
    rim = heights[-1]
    if b.chance(0.4):
        foot = b.between(0.2, 0.6)
        b.lathe((0, 0, foot), [*radii, 0.35 * b.chance(0.5)], [*heights, rim], b.between(1.1, 1.5))
        b.lathe((0, 0.2, 0), [0, 0.33, 0.28], [0, 0, foot + 0.2], 1.7)
        b.box((0, 0.85, (foot + rim) * b.between(0.5, 1)), (b.between(0.9, 1.3), 0.45, b.between(0.6, 1.1)))
        return
    stretch = b.between(1, 2.4)
    if b.chance(0.65):
        b.lathe((0, 0, 0), [*radii, 0.56], [*heights, rim], stretch)
    else:
        b.box((0, 0, 0.05), (0.95, 0.95 * stretch, rim - 0.05), faces=range(5))
    if b.chance(0.5):
        b.box((0, 0, 0), (1.1, 1.1 * stretch, rim), faces=range(5))


def vessel(b: Builder) -> None:
    """A vase, bottle, cup, lamp or column."""
    radii = b.rng.uniform(0.05, 0.5, b.rng.integers(2, 7))
    heights = np.linspace(0, b.between(0.5, 2.2), len(radii))
    b.lathe((0, 0, 0), [0, *radii, radii[-1] * b.chance(0.6)], [0, *heights, heights[-1]])
    if b.chance(0.2):
        b.box((radii.max() + 0.15, 0, heights[-1] / 4), (0.3, 0.08, heights[-1] / 2), faces=(1, 4, 5))


def figure(b: Builder) -> None:
    """A person, or an animal on four legs."""
    girth, upright = b.between(0.8, 1.5), b.chance(0.65)
    hips, chest = np.array([(0, 0, 0.9), (0, 0, 1.42)] if upright else [(0, 0.5, 0.9), (0, -0.5, 1)])
    b.ball((hips + chest) / 2, np.abs(chest - hips) * 0.45 + girth * np.array([0.18, 0.13, 0.12]))
    b.ball(chest + np.array([0, 0, 0.24] if upright else [0, -0.35, b.between(0, 0.4)]), (0.1, 0.12, 0.13))
    for side in SIDES:
        for root, offset, length, freedom in (
            (hips, 0.1, 0.45, 0.15),
            (chest, 0.2, 0.3 if upright else 0.48, 0.15 + 0.5 * upright),
        ):
            joint = root + np.array([side * offset, 0, 0])
            for radius in (0.18 * length * girth, 0.13 * length * girth):
                direction = b.rng.normal((side * freedom / 2, 0, -1), freedom)
                start, joint = joint, joint + length * direction / np.linalg.norm(direction)
                b.rod(start, joint, radius, 0.75)
    if upright and b.chance(0.2):
        b.lathe((0, 0, 0), [b.between(0.25, 0.45), 0.17], [b.between(0, 0.5), 1])


def vehicle(b: Builder) -> None:
    if b.chance(0.5):  # an aircraft
        b.ball((0, 0, 0), (b.between(0.08, 0.2), 1, b.between(0.08, 0.2)))
        span, sweep = b.between(0.6, 1.2), b.between(0, 0.5)
        for y, scale in ((b.between(-0.4, 0), 1), (0.8, 0.35)):
            edge = np.array([(-span, sweep, 0), (0, 0, 0), (span, sweep, 0)])
            b.sheet(np.stack([edge, edge + np.outer([0.15, 0.5, 0.15], (0, 1, 0))]) * scale + (0, y, 0))
        b.box((0, 0.85, 0), (0.02, 0.2, 0.35), lean=0.4)
        return
    length, height, wheel = b.between(1.8, 3.5), b.between(0.3, 0.8), b.between(0.15, 0.28)
    b.box((0, 0, wheel), (1, length, height))
    b.box((0, length * b.between(-0.2, 0.2), wheel + height), (0.9, length * b.between(0.3, 0.6), 0.3), lean=0.3)
    for side in SIDES:
        for y in (-length / 3, length / 3):
            b.rod((side * 0.4, y, wheel), (side * 0.53, y, wheel), wheel)


def plant(b: Builder) -> None:
    b.rod((0, 0, 0), (0, 0, 1), b.between(0.03, 0.1))
    if b.chance(0.3):
        b.rod((0, 0, b.between(0.2, 0.8)), (0, 0, 2), b.between(0.3, 0.7), 0)
        return
    for _ in range(b.rng.integers(1, 8)):
        b.ball(b.rng.normal((0, 0, 1.2), 0.25), b.rng.uniform(0.2, 0.5, 3))


def place(b: Builder) -> None:
    """A room, or terrain with buildings."""
    width, indoors = b.between(1, 2.2), b.chance(0.4)
    if indoors:
        b.box((0, 0, 0), (width, 1, b.between(0.25, 0.8)), faces=[4, *b.rng.permutation(6)[: b.rng.integers(1, 6)]])
    else:
        ground = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 12)] * 2), axis=2) * (width, 1)
        waves = np.sin(ground @ b.rng.normal(0, 3, (2, 4)) + b.rng.uniform(0, 7, 4))
        b.sheet(np.dstack([ground, waves.sum(axis=2) * b.between(0, 0.25) ** 2]))
    for _ in range(b.rng.integers(0, 6)):
        b.box(b.rng.uniform(-0.35, 0.35, 3) * (width, 1, 0), b.rng.uniform(0.08, 0.4, 3), faces=(0, 1, 2, 3, 5))


def blob(b: Builder) -> None:
    """A rock, fruit or bust, or a ring."""
    if b.chance(0.15):
        b.lathe((0, 0, 0), *(_CIRCLE[:, :2] * b.rng.uniform(0.1, 0.5, 2) + (1, 0)).T)
        return
    waves = np.sin(_SPHERE @ b.rng.normal(0, 2, (3, 5)) + b.rng.uniform(0, 7, 5)).sum(axis=2, keepdims=True)
    b.sheet(_SPHERE * np.exp(waves * b.between(0, 0.2)) * b.rng.uniform(0.5, 1, 3))


def assembly(b: Builder) -> None:
    """A few solids of no particular kind."""
    for _ in range(b.rng.integers(1, 6)):
        center, size, kind = b.rng.normal(0, 0.25, 3), np.exp(b.rng.uniform(-2.3, 0.2, 3)), b.rng.integers(3)
        if kind == 0:
            b.box(center, size)
        elif kind == 1:
            b.ball(center, size / 2)
        else:
            b.rod(center, b.rng.normal(0, 0.5, 3), size[0] / 3, b.between(0, 1))


FAMILIES = (
    *(table, table, seat, seat, seat, bed, cabinet, cabinet, screen, basin, basin),
    *(vessel, figure, figure, vehicle, plant, place, place, blob, assembly),
)


def generate(rng: np.random.Generator) -> np.ndarray:
    """2,048 points on a random object."""
    builder = Builder(rng)
    FAMILIES[rng.integers(len(FAMILIES))](builder)
    return builder.sample() * rng.uniform(0.88, 1.12, 3) * (rng.choice(SIDES), 1, 1)


def pose(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The points as a file might hold them: mostly square to the axes, sometimes turned, y up or anyhow."""
    kind = rng.choice(4, p=(0.66, 0.18, 0.12, 0.04))
    heading = rng.uniform(0, 360) if kind == 1 else 90 * rng.integers(4)
    rotation = Rotation.from_euler("zx", (heading, -90 * (kind == 2)), degrees=True)
    return (Rotation.from_quat(rng.normal(size=4)) if kind == 3 else rotation).apply(points)


def _cube() -> np.ndarray:
    """The faces -x, +x, -y, +y, -z, +z of a unit cube that stands on the origin."""
    square = np.array([(0, 0), (1, 0), (0, 1), (1, 1)], float)
    return np.array([np.insert(square, axis, end, axis=1) for axis in range(3) for end in (0, 1)]) - (0.5, 0.5, 0)


_CUBE = _cube()
_CIRCLE = np.array([(np.cos(angle), np.sin(angle), 0) for angle in np.linspace(0, 2 * np.pi, 17)])
_SPHERE = np.array([_CIRCLE * np.sin(angle) + (0, 0, np.cos(angle)) for angle in np.linspace(0, np.pi, 10)])
