"""The examples that the default model is trained on."""

import numpy as np
import pytest

from training.shapes.examples import EXAMPLE_POINTS, KINDS, generated, make_examples
from training.shapes.solids import Assembly


@pytest.mark.parametrize("build", KINDS, ids=lambda build: build.__name__)
def test_every_kind_of_object_has_points_in_all_three_directions(build):
    for seed in range(8):
        points = generated(build, np.random.default_rng(seed))
        assert points.shape == (EXAMPLE_POINTS, 3)
        assert (np.ptp(points, axis=0) > 0).all()


def test_a_scanned_object_has_no_surface_inside():
    assembly = Assembly(np.random.default_rng(0))
    assembly.scanned = True
    assembly.box((0, 0, -1), (2, 2, 2))
    assembly.limb((0, 0, 0), (0, 0, 3), 0.5)
    reach = np.abs(assembly.sample(2000)).max(axis=1)
    assert 0.95 < reach.min() < 3 < reach.max()


def test_examples_are_seeded_and_fill_the_unit_ball():
    scans = np.random.default_rng(0).normal(size=(2, 2 * EXAMPLE_POINTS, 3))
    (clouds, kinds), (again, _) = (make_examples(20, scans, np.ones(2), seed=1) for _ in range(2))
    assert np.array_equal(clouds, again)
    assert np.allclose(np.linalg.norm(clouds.astype(float), axis=2).max(axis=1), 1, atol=1e-2)
    assert {kind.startswith("scan") for kind in kinds} == {False, True}
