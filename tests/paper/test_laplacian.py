import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from painted import painted_surface

import pcac_plugin as pcac
from pcac_plugin.coders.paper.blocks import SIGNAL_SCALE, find_blocks
from pcac_plugin.coders.paper.coder import to_ycbcr
from pcac_plugin.coders.paper.references import close_gaps, find_references
from pcac_plugin.coders.patches import sample_patches
from pcac_plugin.numerics.graph.laplacian import learn_weights


def eq_15(laplacian, y, alpha=10, beta=5):
    return alpha * np.trace(y.T @ laplacian @ y) + beta * np.linalg.norm(laplacian)


def eq_14(laplacian, x, alpha=10, beta=5):
    y = np.linalg.solve(np.eye(len(x)) + alpha * laplacian, x)
    return np.square(x - y).sum() + eq_15(laplacian, y, alpha, beta)


def assert_is_laplacian(laplacian):
    size = len(laplacian)
    assert np.array_equal(laplacian, laplacian.T)
    assert np.trace(laplacian) == pytest.approx(size)
    assert np.abs(laplacian.sum(axis=1)).max() < 1e-9
    assert (laplacian[~np.eye(size, dtype=bool)] <= 0).all()


def assert_matches_cvxpy(x, alpha=10, beta=5, max_rounds=1):
    pytest.importorskip("cvxpy")
    fast, exact = (pcac.learn_laplacian(x, alpha, beta, solver=s, max_rounds=max_rounds) for s in ("fast", "cvxpy"))
    assert_is_laplacian(fast)
    objective, x = eq_15 if max_rounds == 1 else eq_14, x - x.mean(axis=0)
    assert objective(fast, x, alpha, beta) == pytest.approx(objective(exact, x, alpha, beta), rel=1e-3)


def block_signals(cloud, r, count):
    """What the codec would learn from, in some blocks of the cloud."""
    points = cloud.positions.astype(np.float64)
    rows = sample_patches(points, 2, 2000)
    points = close_gaps(points[rows], r)
    references = find_references(points, r)
    prediction = references.predict(to_ycbcr(cloud.attributes["colors"][rows])[references.rows])
    blocks = find_blocks(points, references)
    signals = [x for x in np.split(prediction[blocks.rows] * SIGNAL_SCALE, blocks.starts[1:]) if len(x) > 1]
    return signals[:: len(signals) // count][:count]


@pytest.mark.parametrize("scale", [0.01, 0.1, 0.3, 1, 5, 40])
@pytest.mark.parametrize(("size", "channels"), [(2, 1), (3, 3), (9, 1), (20, 3), (32, 3)])
def test_the_fast_solver_matches_cvxpy_on_random_blocks(size, channels, scale):
    assert_matches_cvxpy(np.random.default_rng(size).normal(0, scale, (size, channels)))


@pytest.mark.parametrize(("alpha", "beta"), [(0.1, 5), (100, 1), (1, 100)])
def test_the_fast_solver_matches_cvxpy_for_other_weights(alpha, beta):
    assert_matches_cvxpy(np.random.default_rng(1).normal(0, 0.5, (14, 2)), alpha, beta)


def test_the_whole_alternation_matches_cvxpy():
    for x in block_signals(painted_surface(), 4.0, 5):
        assert_matches_cvxpy(x, max_rounds=8)


@pytest.mark.parametrize("frame", ["longdress_vox10_1300", "loot_vox10_1200"])
def test_the_fast_solver_matches_cvxpy_on_real_blocks(shared_data, frame):
    for x in block_signals(pcac.read(shared_data / "vox" / "test" / f"{frame}.ply"), 4.0, 12):
        assert_matches_cvxpy(x)
        assert_matches_cvxpy(x / SIGNAL_SCALE)


def test_more_rounds_lower_the_objective():
    x = np.random.default_rng(2).normal(0, 0.4, (24, 3))
    first, second, last = (eq_14(pcac.learn_laplacian(x, tolerance=0, max_rounds=n), x) for n in (1, 2, 8))
    assert first > second > last


def test_two_clusters_are_not_joined():
    laplacian = pcac.learn_laplacian([0, 0.1, 0.2, 9, 9.1, 9.2])
    assert not laplacian[:3, 3:].any()
    assert laplacian[0, 1] < 0 and laplacian[3, 4] < 0


def test_a_flat_signal_gives_the_complete_graph():
    assert pcac.learn_laplacian(np.full(5, 7)) == pytest.approx((5 * np.eye(5) - 1) / 4)


def test_a_block_does_not_depend_on_the_others_in_its_batch():
    signals = np.random.default_rng(3).normal(0, 1, (6, 10, 3))
    assert np.array_equal(learn_weights(signals, 10, 5)[4], learn_weights(signals[4:5], 10, 5)[0])


@settings(max_examples=200)
@given(
    arrays(np.float64, st.tuples(st.integers(2, 32), st.integers(1, 3)), elements=st.floats(-1e30, 1e30)),
    st.sampled_from([2.0**-20, 10, 2.0**20]),
    st.sampled_from([2.0**-20, 5, 2.0**20]),
)
def test_any_signal_gives_a_laplacian(signal, alpha, beta):
    assert_is_laplacian(pcac.learn_laplacian(signal, alpha, beta))


@pytest.mark.parametrize(
    ("signal", "options", "message"),
    [
        ([1.0], {}, "2 to 2048 nodes"),
        (np.zeros(300), {"solver": "cvxpy"}, "2 to 256 nodes"),
        ([1.0, np.nan], {}, "finite"),
        (np.zeros((2, 2, 2)), {}, "shape"),
        ([1, 2], {"solver": "scs"}, "solver"),
        ([1, 2], {"beta": 0}, "beta"),
        ([1, 2], {"max_rounds": 0}, "max_rounds"),
    ],
)
def test_bad_input_is_refused(signal, options, message):
    with pytest.raises(ValueError, match=message):
        pcac.learn_laplacian(signal, **options)
