"""The encoder finds each kind of structure: sizes are near what the data's own randomness needs."""

import itertools
import math

import numpy as np
import pytest
from lossless.exactness import assert_same_bits, round_trip, shell, walk
from painted import color_bpp, painted_surface

import pcac_plugin as pcac
from pcac_plugin.coders.columns.field import ColumnStreamReader, decode_array, encode_array
from pcac_plugin.coders.columns.nearby import chain_order, nearest_earlier
from pcac_plugin.coders.exact import attributes as exact
from pcac_plugin.numerics.morton import morton_keys

COUNT = 8000
WALK_BITS = math.log2(41)


def bits_a_row(values):
    data = encode_array(values)
    assert_same_bits(decode_array(data, values.shape, values.dtype), values)
    return 8 * len(data) / len(values)


def attribute_bits(positions, **attributes):
    """What the last attribute adds."""
    others = dict(list(attributes.items())[:-1])
    return round_trip(pcac.Cloud(positions, attributes)) - round_trip(pcac.Cloud(positions, others))


@pytest.mark.parametrize(
    ("disguise", "extra_bits"),
    [
        (lambda k: k.astype(np.float32), 0),
        (lambda k: k / 1000, 0),
        (lambda k: k * 0.01, 0),
        (lambda k: (k / 1000).astype(np.float32).astype(np.float64), 0),
        (lambda k: k / 5000, 0),
        (lambda k: k * 0.003, 0),
        (lambda k: k * 256 + 7, 0),
        (lambda k: k + 1_700_000_000_000_000_000, 0),
        (lambda k: k * 0.01 + 674521.9200134, 1.5),
    ],
)
def test_grids_cost_what_their_integers_do(disguise, extra_bits):
    assert bits_a_row(disguise(walk(COUNT, 1)[:, 0])) < WALK_BITS + 0.4 + extra_bits


def test_widened_floats_cost_what_float32_does():
    values = np.random.default_rng(0).normal(size=COUNT).astype(np.float32)
    assert bits_a_row(values.astype(np.float64)) < bits_a_row(values) + 0.05 < 27.2


def test_significant_digits():
    values = np.char.mod("%.4g", np.random.default_rng(0).normal(size=COUNT)).astype(float)
    assert bits_a_row(values) < 15


def test_a_table_of_arbitrary_values():
    rng = np.random.default_rng(0)
    table = np.sort(rng.random(100))
    assert bits_a_row(table[np.abs(walk(COUNT, 1, step=1)[:, 0]) % 100]) < math.log2(3) + 1.2


def test_time_stamps():
    steps = np.random.default_rng(0).choice([1e-5, 1e-5, 1e-5, 2e-5], COUNT)
    assert bits_a_row(245379.0 + steps.cumsum()) < 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unit_normals_cost_little_more_than_two_components(dtype):
    vectors = np.random.default_rng(0).normal(size=(COUNT, 3))
    normals = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(dtype)
    assert bits_a_row(normals) < bits_a_row(normals[:, :2]) + 8


def test_a_depth_camera_costs_little_more_than_its_depths():
    rng, (v, u) = np.random.default_rng(0), np.indices((100, 160))
    z = ((1500 + 2 * u + rng.integers(0, 8, u.shape)) / 1000).astype(np.float32)
    positions = np.stack([(u - 79.5) * z / 525, (v - 49.5) * z / 525, z], axis=-1).astype(np.float32).reshape(-1, 3)
    positions[rng.random(len(positions)) < 0.02] = np.nan
    assert round_trip(pcac.Cloud(positions)) < 14  # depth takes 3 bits; two unrelated floats would take 45


@pytest.mark.parametrize(
    "form",
    [
        lambda k: k / 255.0,
        lambda k: k * (1 / 255),
        lambda k: k.astype(np.float32) / np.float32(255),
        lambda k: (k.astype(np.float32) * np.float32(1 / 255)).astype(np.float64),
        lambda k: k.astype(np.uint16) * 257,
        lambda k: k.astype(np.uint16) << 8,
    ],
)
def test_the_forms_of_8_bit_colour_cost_the_same(form):
    voxels = shell()
    colors = (voxels * 4 + np.random.default_rng(0).integers(0, 8, voxels.shape)).astype(np.uint8)
    plain = round_trip(pcac.Cloud(voxels, {"colors": colors}))
    assert round_trip(pcac.Cloud(voxels.astype(float), {"colors": form(colors)})) < plain * 1.01


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_sorted_orders_are_free(axes):
    voxels = shell(16)
    free = round_trip(pcac.Cloud(voxels), keep_order=False)
    for order in (np.lexsort(voxels.T[list(axes)]), np.argsort(morton_keys(voxels[:, axes]))):
        assert round_trip(pcac.Cloud(voxels[order])) < free + 0.03


def test_a_random_order_costs_its_permutation():
    voxels = np.random.default_rng(0).permutation(shell())
    permutation = math.lgamma(len(voxels) + 1) / math.log(2) / len(voxels)
    assert round_trip(pcac.Cloud(voxels)) < round_trip(pcac.Cloud(voxels), keep_order=False) + permutation + 0.05


def test_sparse_points_in_any_order_are_near_their_entropy():
    positions = np.random.default_rng(0).integers(0, 2**22, (COUNT, 3))
    assert round_trip(pcac.Cloud(positions), keep_order=False) < 66 - math.log2(COUNT / math.e) + 2.2


def test_an_order_that_time_stamps_follow_is_kept_though_free():
    positions = np.random.default_rng(0).integers(0, 2**16, (COUNT, 3))
    cloud = pcac.Cloud(positions, {"time": np.arange(COUNT) / 1e5, "index": np.arange(COUNT)})
    assert_same_bits(pcac.decode(pcac.encode(cloud, keep_order=False)).positions, positions)


def test_neighbours_in_space_predict_attributes_in_a_random_order():
    positions = np.random.default_rng(0).integers(0, 10_000, (COUNT, 3)) * [1, 1, 0]
    waves = np.rint(500 * np.sin(positions[:, 0] / 900) * np.cos(positions[:, 1] / 700)).astype(np.int16)
    assert attribute_bits(positions, intensity=waves) < 6.5  # alone, 9.5


def test_a_field_that_another_determines_is_cheap():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 12, COUNT).astype(np.uint8)
    assert attribute_bits(walk(COUNT), labels=labels, copy=labels * 3) < 0.3


def test_a_subset_decodes_only_the_fields_that_it_needs(monkeypatch):
    rng = np.random.default_rng(0)
    red = walk(COUNT, 1, seed=1)[:, 0]
    attributes = {"red": red, "noise": rng.integers(0, 99, COUNT), "nir": red + rng.integers(0, 2, COUNT)}
    data, decoded, read_columns = pcac.encode(pcac.Cloud(walk(COUNT), attributes)), [], ColumnStreamReader.read_columns
    monkeypatch.setattr(
        ColumnStreamReader, "read_columns", lambda *given: decoded.append(given[2:]) or read_columns(*given)
    )
    found = pcac.decode(data, attributes=["nir"])
    assert decoded == [(), (1,), (3,)]
    assert list(found.attributes) == ["nir"]
    assert_same_bits(found.attributes["nir"], attributes["nir"])


def test_the_search_finds_nearly_the_nearest_earlier_point():
    points, lanes = np.random.default_rng(0).random((1500, 3)), 4
    found = nearest_earlier(points, lanes).slots[:6, lanes : len(points)]
    slots = np.arange(lanes, len(points))
    assert (found // lanes < slots // lanes).all()
    nearest = [np.square(points[: slot - slot % lanes] - points[slot]).sum(axis=1).argmin() for slot in slots]
    assert np.mean(found[0] == nearest) > 0.95


def test_a_chain_visits_every_point_once():
    points = np.random.default_rng(0).integers(0, 9, (2000, 3)).astype(float)
    assert np.array_equal(np.sort(chain_order(points)), np.arange(len(points)))


def test_labels_of_sorted_voxels_are_predicted_from_all_around():
    voxels = np.unique(shell(40), axis=0)
    labels = (np.sin(voxels / 9).sum(axis=1) * 2 + 6).astype(np.uint8)
    fast, default = (
        round_trip(pcac.Cloud(voxels, {"label": labels}), effort=effort) - round_trip(pcac.Cloud(voxels), effort=effort)
        for effort in ("fast", "default")
    )
    assert default < 0.9 * fast


def test_a_palette_on_voxels_costs_about_what_its_indices_do():
    voxels, rng = np.unique(shell(40), axis=0), np.random.default_rng(0)
    palette, indices = rng.integers(0, 256, (4, 3), np.uint8), rng.integers(0, 4, len(voxels))
    assert attribute_bits(voxels, colors=palette[indices]) < 2.5


@pytest.mark.parametrize("effort", ["fast", "default"])
@pytest.mark.parametrize("count", [10_000, 20_000])
def test_the_colours_of_sparse_sorted_points_are_predicted_from_all_around(count, effort, monkeypatch):
    cloud = painted_surface(600)
    cloud = cloud.take(np.sort(np.random.default_rng(0).choice(len(cloud), count, replace=False)))
    found = color_bpp(pcac.encode(cloud, effort=effort))
    monkeypatch.setattr(exact, "_networks_may_win", lambda *_: False)
    assert found < 0.95 * color_bpp(pcac.encode(cloud, effort="fast"))
