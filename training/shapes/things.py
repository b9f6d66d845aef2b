"""Random objects other than furniture and creatures."""

import numpy as np

from training.shapes.solids import BACK, BOTTOM, CIRCLE, FRONT, LEFT, RIGHT, SIDES, SPHERE, TOP, Assembly


def vessel(a: Assembly) -> None:
    """A vase, bottle, cup, lamp or column."""
    radii = a.rng.uniform(0.05, 0.5, a.rng.integers(2, 7))
    heights = np.linspace(0, a.between(0.5, 2.2), len(radii))
    a.lathe((0, 0, 0), [0, *radii, radii[-1] * a.chance(0.6)], [0, *heights, heights[-1]])
    if a.chance(0.2):
        a.box((radii.max() + 0.15, 0, heights[-1] / 4), (0.3, 0.08, heights[-1] / 2), without=(LEFT, FRONT, BACK))


def aircraft(a: Assembly) -> None:
    a.ball((0, 0, 0), (a.between(0.08, 0.2), 1, a.between(0.08, 0.2)))
    span, sweep = a.between(0.6, 1.2), a.between(0, 0.5)
    for y, scale in ((a.between(-0.4, 0), 1), (0.8, 0.35)):
        edge = np.array([(-span, sweep, 0), (0, 0, 0), (span, sweep, 0)])
        a.sheet(np.stack([edge, edge + np.outer([0.15, 0.5, 0.15], (0, 1, 0))]) * scale + (0, y, 0))
    a.box((0, 0.85, 0), (0.02, 0.2, 0.35), lean=0.4)


def car(a: Assembly) -> None:
    length, height, wheel = a.between(1.8, 3.5), a.between(0.3, 0.8), a.between(0.15, 0.28)
    a.box((0, 0, wheel), (1, length, height))
    a.box((0, length * a.between(-0.2, 0.2), wheel + height), (0.9, length * a.between(0.3, 0.6), 0.3), lean=0.3)
    for side in SIDES:
        for y in (-length / 3, length / 3):
            a.rod((side * 0.4, y, wheel), (side * 0.53, y, wheel), wheel)


def plant(a: Assembly) -> None:
    a.rod((0, 0, 0), (0, 0, 1), a.between(0.03, 0.1))
    if a.chance(0.3):
        a.rod((0, 0, a.between(0.2, 0.8)), (0, 0, 2), a.between(0.3, 0.7), 0)
        return
    for _ in range(a.rng.integers(1, 8)):
        a.ball(a.rng.normal((0, 0, 1.2), 0.25), a.rng.uniform(0.2, 0.5, 3))


def place(a: Assembly) -> None:
    """A room, or terrain with buildings."""
    width, indoors = a.between(1, 2.2), a.chance(0.4)
    if indoors:
        a.box(
            (0, 0, 0),
            (width, 1, a.between(0.25, 0.8)),
            without=a.rng.permutation([LEFT, RIGHT, FRONT, BACK, TOP])[: a.count(1, 4)],
        )
    else:
        ground = np.stack(np.meshgrid(*[np.linspace(-0.5, 0.5, 12)] * 2), axis=2) * (width, 1)
        waves = np.sin(ground @ a.rng.normal(0, 3, (2, 4)) + a.rng.uniform(0, 7, 4))
        a.sheet(np.dstack([ground, waves.sum(axis=2) * a.between(0, 0.25) ** 2]))
    for _ in range(a.rng.integers(0, 6)):
        a.box(a.rng.uniform(-0.35, 0.35, 3) * (width, 1, 0), a.rng.uniform(0.08, 0.4, 3), without=[BOTTOM])


def blob(a: Assembly) -> None:
    """A rock, fruit or bust, or a ring."""
    if a.chance(0.15):
        a.lathe((0, 0, 0), *(CIRCLE[:, :2] * a.rng.uniform(0.1, 0.5, 2) + (1, 0)).T)
        return
    waves = np.sin(SPHERE @ a.rng.normal(0, 2, (3, 5)) + a.rng.uniform(0, 7, 5)).sum(axis=2, keepdims=True)
    a.sheet(SPHERE * np.exp(waves * a.between(0, 0.2)) * a.rng.uniform(0.5, 1, 3))


def jumble(a: Assembly) -> None:
    """A few solids of no particular kind."""
    for _ in range(a.count(1, 12)):
        center, size, kind = a.rng.normal(0, 0.25, 3), np.exp(a.rng.uniform(-2.3, 0.2, 3)), a.rng.integers(3)
        if kind == 0:
            a.box(center, size)
        elif kind == 1:
            a.ball(center, size / 2)
        else:
            a.rod(center, a.rng.normal(0, 0.5, 3), size[0] / 3, a.between(0, 1))
