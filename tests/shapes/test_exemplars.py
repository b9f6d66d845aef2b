"""A completion is a surface, from an exemplar or a mirror image, where one of those fits."""

import numpy as np
import pytest
from scipy.spatial import KDTree

from pcac_plugin import shapes
from pcac_plugin.shapes.exemplars import ShapeFitter, as_exemplars

RNG = np.random.default_rng(0)


def box(low, high, count):
    return RNG.uniform(low, high, (count, 3))


def chair(width=0.45, depth=0.45):
    """The points of the seat and the back, and those of the legs."""
    top = (
        box((-width, -depth, -0.04), (width, depth, 0.04), 900),
        box((-width, depth - 0.06, 0), (width, depth, 0.9), 800),
    )
    corners = [np.array([x, y, 0]) for x in (0.04 - width, width - 0.04) for y in (0.04 - depth, depth - 0.04)]
    return np.concatenate(top), np.concatenate([box((-0.03, -0.03, -0.8), (0.03, 0.03, 0), 90) + at for at in corners])


def ball(count=2048):
    points = RNG.normal(size=(count, 3))
    return points / np.linalg.norm(points, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def fitter():
    return ShapeFitter(as_exemplars(np.stack([ball(), RNG.permutation(np.concatenate(chair()))[:2048]])))


def test_a_haze_under_a_turned_and_wider_chair_becomes_its_legs(fitter):
    top, legs = (0.8 * points[:, [1, 0, 2]] for points in chair(width=0.55))
    added = fitter.missing_surface(top, box(legs.min(axis=0), legs.max(axis=0), 200))
    below = added[added[:, 2] < -0.1]
    assert np.mean(KDTree(legs).query(below)[0] < 0.07) > 0.7
    assert KDTree(added).query(legs[legs[:, 2] < -0.1])[0].mean() < 0.08


def test_half_of_an_unknown_shape_gets_its_mirror_image(fitter):
    angles, across = RNG.uniform(0, np.pi, 2000), RNG.uniform(-0.1, 0.1, 2000)
    half = np.column_stack([0.8 * np.sin(angles), across + 0.5 * np.cos(3 * angles), 0.7 * np.cos(angles)])
    other = half * [-1, 1, 1]
    added = fitter.missing_surface(half, other[:150] + RNG.normal(0, 0.06, (150, 3)))
    assert len(added) > 300
    assert np.median(KDTree(other).query(added)[0]) < 0.04


def test_a_few_stray_guesses_add_nothing(fitter):
    assert len(fitter.missing_surface(ball(), 1.3 * ball(5))) == 0


def test_the_default_model_gives_a_chair_legs_and_no_haze():
    top, legs = chair()
    added = shapes.complete(top).positions[len(top) :]
    below = added[added[:, 2] < -0.15]
    assert len(below) > 40
    assert np.mean(KDTree(legs).query(below)[0] < 0.15) > 0.6
