import numpy as np
import pytest
from painted import painted_surface

from pcac_plugin.coders.paper.blocks import MAX_BLOCK_POINTS, find_blocks, fourier_bases
from pcac_plugin.coders.paper.references import close_gaps, find_references, morton_codes, seeded_order
from pcac_plugin.container.header import LossyColor
from pcac_plugin.numerics.graph.laplacian import learn_weights

RNG = np.random.default_rng(0)
SURFACE = painted_surface(40).positions.astype(np.float64)
CLOUDS = {
    "voxels, full of ties": (SURFACE, 2.0),
    "several batches": (SURFACE, 1.0),
    "volume": (RNG.random((900, 3)), 0.17),
    "duplicates": (RNG.integers(0, 5, (600, 3)).astype(np.float64), 1.5),
    "one point": (np.ones((1, 3)), 1.0),
    "one block": (SURFACE, 1e6),
    "far outliers": (np.concatenate([SURFACE, RNG.choice([-1e19, 1e19], (300, 3))]), 3.0),
}


def naive_references(points, r):
    """Section 3.1 by brute force: the references in the order chosen, and every point's distance to each."""
    distances = np.sqrt(np.square(points[:, None] - points).sum(axis=2))
    chosen = []
    for row in seeded_order(len(points)):
        if (distances[row, chosen] > r).all():
            chosen.append(row)
    return np.array(chosen), distances[:, chosen]


@pytest.mark.parametrize(("points", "r"), CLOUDS.values(), ids=CLOUDS)
def test_references_and_blocks_match_brute_force(points, r):
    chosen, distances = naive_references(points, r)
    closed = close_gaps(points, r)
    references = find_references(closed, r)
    assert sorted(references.rows) == sorted(chosen)
    owner = chosen[distances.argmin(axis=1)]
    assert np.array_equal(references.rows[references.nearest[:, 0]], owner)

    blocks = find_blocks(closed, references)
    assert sorted([*blocks.rows, *chosen]) == list(range(len(points)))
    assert ((blocks.sizes >= 1) & (blocks.sizes <= MAX_BLOCK_POINTS)).all()
    assert np.array_equal(owner[blocks.rows], np.repeat(owner[blocks.rows[blocks.starts]], blocks.sizes))
    assert len(blocks.sizes) == np.ceil(np.bincount(owner[blocks.rows]) / MAX_BLOCK_POINTS).sum()


def test_prediction_is_equation_1():
    colors = RNG.random((len(SURFACE), 3))
    chosen, distances = naive_references(SURFACE, 3.0)
    three = np.argsort(distances, axis=1, kind="stable")[:, :3]
    d1, d2, d3 = np.take_along_axis(distances, three, axis=1).T[:, :, None]
    a1, a2, a3 = colors[chosen[three]].transpose(1, 0, 2)
    expected = (d2 * d3 * a1 + d1 * d3 * a2 + d1 * d2 * a3) / (d2 * d3 + d1 * d3 + d1 * d2)
    references = find_references(close_gaps(SURFACE, 3.0), 3.0)
    in_reach = d3[:, 0] <= 6
    assert in_reach.mean() > 0.98
    assert references.predict(colors[references.rows])[in_reach] == pytest.approx(expected[in_reach])


def test_morton_codes_put_z_highest():
    assert morton_codes(np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [2, 0, 3]])).tolist() == [1, 2, 4, 0b101_100]


def test_the_seeded_order_is_fixed():
    assert seeded_order(8).tolist() == [3, 4, 7, 2, 0, 6, 5, 1]


@pytest.mark.parametrize("contrast", [0, 3, 30])
@pytest.mark.parametrize("size", [2, 7, 32])
def test_a_basis_is_the_learned_laplacians_eigenvectors_by_frequency(size, contrast):
    rng = np.random.default_rng(size)
    points, predictions = rng.normal(0, 2, (5, size, 3)), rng.normal(100, contrast, (5, size, 3))
    bases = fourier_bases(points, predictions, LossyColor("paper", 8.0, 4.0, 10.0, 5.0))
    for basis, weights in zip(bases, learn_weights(predictions / 32, 10, 5), strict=True):
        assert basis.T @ basis == pytest.approx(np.eye(size), abs=1e-4)
        assert np.abs(basis[:, 0]) == pytest.approx(size**-0.5, abs=2e-3)
        spectrum = basis.T @ (np.diag(weights.sum(axis=1)) - weights) @ basis
        assert spectrum == pytest.approx(np.diag(np.sort(np.diag(spectrum))), abs=0.02)
