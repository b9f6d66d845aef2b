"""Vectors, networks and graph kernels, each against a naive twin."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from pcac_plugin.numerics.graph.eigen import diagonalize
from pcac_plugin.numerics.graph.neighbors import DISTANCE_UNIT, FAR, NEIGHBORS, nearest
from pcac_plugin.numerics.graph.partition import BLOCK, partition
from pcac_plugin.numerics.jit import kernel
from pcac_plugin.numerics.networks.inference import evaluate, evaluate_one, pack, rows_for
from pcac_plugin.numerics.simd import (
    load16,
    maximum,
    minimum,
    rough_exp2,
    rough_log2,
    store,
    total,
    transpose,
    where_less,
)
from pcac_plugin.numerics.sorted_keys import bits_from, count_below
from pcac_plugin.numerics.voxels import on_grid, raster_order, typical_spacing

seeds = st.integers(0, 2**32)


@kernel
def mix(values):
    a, b = load16(values, 0), load16(values, 1)
    store(values, 2, minimum(a, b) - maximum(b, 0.1))
    store(values, 3, rough_exp2(rough_log2(abs(b) + 0.1) * 0.3) / (a - 7) + total(b))
    store(values, 4, where_less(a, b, -a, 0.7))


@given(seeds)
def test_compiled_vectors_give_the_bits_of_their_definitions(seed):
    values = np.random.default_rng(seed).normal(size=(5, 16)).astype(np.float32)
    plain = values.copy()
    mix(values)
    mix.py_func(plain)
    assert values.tobytes() == plain.tobytes()


@kernel
def turn(source, target, row, column):
    transpose(source, (row, column), target, (column, row))


@given(seeds, st.integers(0, 4), st.integers(0, 24))
def test_a_square_is_transposed_and_nothing_else_changes(seed, row, column):
    source = np.random.default_rng(seed).normal(size=(20, 40)).astype(np.float32)
    expected = np.zeros((40, 20), np.float32)
    expected[column : column + 16, row : row + 16] = source.T[column : column + 16, row : row + 16]
    for function in (turn, turn.py_func):
        function(source, target := np.zeros_like(expected), row, column)
        assert np.array_equal(target, expected)


@kernel
def search(keys, key):
    at = count_below(keys, 0, key)
    return at, bits_from(keys, at, key)


@given(st.sets(st.integers(-9, 20), max_size=8), st.integers(-9, 20))
def test_a_window_of_keys_is_searched_as_a_set_is(present, key):
    keys = np.array([*sorted(present), *[1 << 62] * 8])
    for function in (search, search.py_func):
        at, bits = function(keys, key)
        assert at == sum(each < key for each in present)
        assert bits & 255 == sum(1 << step for step in range(8) if key + step in present)


@kernel
def run(network, rows, one_by_one):
    return evaluate_one(network, rows, len(rows)) if one_by_one else evaluate(network, rows, len(rows))


@given(
    seeds, st.sampled_from([(16, 32), (48, 64, 32), (128, 32, 96, 32)]), st.sampled_from([300, 32767]), st.booleans()
)
def test_networks_are_exact_integer_arithmetic(seed, widths, peak, one_by_one):
    random = np.random.default_rng(seed)
    layers = [
        (random.integers(-peak, peak, (widths[i], outputs), np.int16), random.integers(-peak, peak, outputs, np.int16))
        for i, outputs in enumerate(widths[1:])
    ]
    network = pack(widths[0], layers)
    rows = rows_for([network], 8)
    rows[:, : widths[0]] = expected = random.integers(-peak, peak, (8, widths[0]))
    for depth, (weights, biases) in enumerate(layers, 1):
        wrapped = (expected @ weights + 1024).astype(np.int32).astype(np.int64)
        expected = np.clip((wrapped >> 11) + biases, 0 if depth < len(layers) else -32768, 32767)
    start = run(network, rows, one_by_one)
    assert np.array_equal(rows[:, start : start + widths[-1]], expected)


@given(seeds, st.integers(1, 24), st.integers(1, 40))
@settings(max_examples=40)
def test_eigenvectors_agree_with_lapack_and_not_with_their_batch(seed, size, count):
    matrices = np.random.default_rng(seed).normal(size=(count, size, size)).astype(np.float32)
    matrices = matrices + matrices.transpose(0, 2, 1)
    values, vectors = diagonalize(matrices)
    assert np.allclose(values, np.linalg.eigvalsh(matrices), atol=2e-3)
    assert np.allclose(matrices @ vectors, vectors * values[:, None], atol=1e-2)
    assert np.allclose(vectors.transpose(0, 2, 1) @ vectors, np.eye(size), atol=1e-4)
    assert np.array_equal(diagonalize(matrices[-1:])[1], vectors[-1:])


@given(seeds, st.integers(1, 200), st.booleans(), st.booleans())
@settings(max_examples=40)
def test_neighbours_are_the_nearest_in_the_cells_around(seed, count, whole, causal):
    points = np.random.default_rng(seed).uniform(0, 9, (3, count))
    found = nearest((np.floor(points) if whole else points).astype(np.float32), causal)
    placed = found.positions[:, :count].T
    for node in range(count):
        x, y, z = (placed - placed[node]).T
        distances = np.floor((x * x + y * y + z * z) * DISTANCE_UNIT)
        allowed = (abs(placed // 2 - placed[node] // 2) <= 1).all(axis=1)
        allowed &= np.arange(count) < node if causal else np.arange(count) != node
        expected = sorted(zip(distances[allowed], np.flatnonzero(allowed), strict=True)) + [(FAR, node)] * NEIGHBORS
        assert list(zip(found.distances[node], found.neighbors[node], strict=True)) == expected[:NEIGHBORS]


@given(seeds, st.integers(2, 3000), st.sampled_from([0, 3, 20, 500]), st.integers(1, 4))
@settings(max_examples=40)
def test_blocks_hold_every_node_once(seed, count, extent, passes):
    found = nearest(np.random.default_rng(seed).uniform(0, extent, (3, count)).astype(np.float32))
    members, starts, pass_of = partition(found, passes)
    sizes = np.diff(starts)
    assert sorted(members) == list(range(count)) and starts[-1] == count
    assert sizes.min() >= 1 and sizes.max() <= BLOCK
    assert np.array_equal(pass_of == 0, sizes == 1) and pass_of.max() <= passes


@given(seeds, st.sampled_from([1, 4, 2**20]))
def test_raster_order_is_stable_and_lexicographic(seed, extent):
    voxels = np.random.default_rng(seed).integers(0, extent, (300, 3))
    assert np.array_equal(raster_order(voxels), np.lexsort(voxels.T[::-1]))


@pytest.mark.parametrize("spacing", [1e-4, 1, 250])
def test_spacing_follows_the_surface_and_ignores_outliers_and_copies(spacing):
    plane = np.c_[np.indices((150, 150)).reshape(2, -1).T, np.zeros(150 * 150)]
    points = np.r_[plane + np.random.default_rng(0).uniform(0, 0.5, plane.shape), np.zeros((3000, 3)), [[-1e9] * 3]]
    found = typical_spacing(points * spacing)
    assert 0.8 < found / spacing < 1.6
    assert np.ptp(on_grid(points * spacing, found)[0, :-1]) == pytest.approx(149.5 * spacing / found, rel=0.01)
