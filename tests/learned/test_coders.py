"""The octree, exact colour and multiscale coders on their own, at every effort."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from painted import painted_surface

from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders import learned_color, multiscale
from pcac_plugin.coders.octree import coder as octree
from pcac_plugin.container.header import LossyColor
from pcac_plugin.model.efforts import LEARNED_EFFORTS
from pcac_plugin.model.errors import CorruptError, UnsupportedError
from pcac_plugin.numerics.networks import models

seeds, efforts = st.integers(0, 2**32), st.sampled_from(list(LEARNED_EFFORTS))
extents = st.sampled_from([1, 2, 9, 100, 2**20])


def surface(side):
    cloud = painted_surface(side)
    return cloud.positions.astype(np.float64), cloud.attributes["colors"]


@given(seeds, st.integers(1, 400), extents, efforts)
@settings(max_examples=50)
def test_octree_round_trips(seed, count, extent, effort):
    voxels = np.unique(np.random.default_rng(seed).integers(0, extent, (count, 3)), axis=0)
    model = models.model_for(effort)
    assert np.array_equal(octree.decode(octree.encode(voxels, model), len(voxels), model), voxels)


def test_octree_rejects_a_wrong_count():
    voxels, model = np.argwhere(np.ones((3, 3, 3))), models.model_for("fast")
    for count in (26, 28):
        with pytest.raises(CorruptError, match="points"):
            octree.decode(octree.encode(voxels, model), count, model)


@given(seeds, st.integers(1, 400), extents, st.sampled_from([(7,), (0, 255), range(256)]), efforts)
@settings(max_examples=50)
def test_exact_colour_round_trips(seed, count, extent, levels, effort):
    random, model = np.random.default_rng(seed), models.model_for(effort)
    points, rgb = random.integers(0, extent, (count, 3)), random.choice(levels, (count, 3)).astype(np.uint8)
    assert np.array_equal(learned_color.decode(learned_color.encode(points, rgb, model), points, model), rgb)


@given(seeds, st.integers(1, 600), extents, st.sampled_from([1 / 256, 1, 16, 4096]), efforts)
@settings(max_examples=60)
def test_multiscale_decodes_what_the_encoder_saw_within_a_step(seed, count, extent, q, effort):
    random, model = np.random.default_rng(seed), models.model_for(effort)
    points = random.integers(0, extent, (count, 3)).astype(np.float64)
    rgb = random.uniform(0, 255, (count, 3)).astype(np.float32)
    lossy = LossyColor("multiscale", q, multiscale.first_radius(points))
    data, expected = multiscale.encode(points, rgb, lossy, model)
    assert multiscale.decode(data, points, lossy, model).tobytes() == expected.tobytes()
    assert np.sqrt(np.mean((expected - rgb) ** 2)) < 1.5 * q + 0.05


@pytest.mark.parametrize("effort", LEARNED_EFFORTS)
def test_rate_and_quality_fall_steadily_with_the_step(effort):
    points, rgb = surface(128)
    curve = []
    for q in 2.0 ** np.arange(10):
        lossy = LossyColor("multiscale", q, 2.0)
        data, decoded = multiscale.encode(points, rgb.astype(np.float32), lossy, models.model_for(effort))
        curve.append((len(data), color_psnr(rgb, decoded, 255).y))
        assert np.abs((decoded - rgb).mean(axis=0)).max() < 0.01 * q + 0.05, "colours drift"
    assert all(finer[0] > coarser[0] and finer[1] > coarser[1] for finer, coarser in pairwise(curve))


@pytest.mark.parametrize("effort", LEARNED_EFFORTS)
def test_a_smooth_surface_costs_little(effort):
    points, rgb = surface(128)
    model, voxels = models.model_for(effort), np.unique(points - points.min(axis=0), axis=0).astype(np.int32)
    assert 8 * len(octree.encode(voxels, model)) < 0.8 * len(points)
    counts = [np.unique(steps, return_counts=True)[1] for steps in np.diff(rgb, axis=0).T]
    bits_of_plain_differences = sum(-(each * np.log2(each / each.sum())).sum() for each in counts)
    assert 8 * len(learned_color.encode(points, rgb, model)) < bits_of_plain_differences


@pytest.mark.parametrize("effort", LEARNED_EFFORTS)
def test_tuning_learns_a_pattern_that_training_never_showed(effort, monkeypatch):
    points, rgb = surface(160)
    rgb = rgb // 2 + (points[:, :1] % 2 * [60, 20, 90]).astype(np.uint8)
    tuned = models.load(models.model_for(effort))
    untuned = {name: array for name, array in tuned.items() if not name.endswith(".tuning")}
    monkeypatch.setattr(models, "load", {f"{effort} tuned": tuned, f"{effort} untuned": untuned}.__getitem__)
    with_tuning, without = (len(learned_color.encode(points, rgb, f"{effort} {x}")) for x in ("tuned", "untuned"))
    assert with_tuning < 0.98 * without


def test_a_bad_prediction_cannot_feed_on_itself(monkeypatch):
    """The model gives a gain of -8 to the signal that the earlier residuals of V set."""
    points, rgb = surface(128)
    model = {name: array.copy() for name, array in models.load(models.model_for("fast")).items()}
    model["multiscale.v.weights1"][:, 15], model["multiscale.v.biases1"][15] = 0, -4000
    del model["multiscale.v.tuning"]
    lossy = LossyColor("multiscale", 4, 2.0)
    sound, _ = multiscale.encode(points, rgb.astype(np.float32), lossy, models.model_for("fast"))
    monkeypatch.setattr(models, "load", {"misled": model}.__getitem__)
    data, decoded = multiscale.encode(points, rgb.astype(np.float32), lossy, "misled")
    assert len(data) < 2.2 * len(sound)
    assert np.abs(decoded - rgb).max() < 20


def test_models_are_named_by_their_content_and_stay_small():
    files = list(models.FOLDER.glob("*.npz"))
    assert {models.model_for(effort).hex() for effort in LEARNED_EFFORTS} <= {file.stem for file in files}
    assert all(models.name_of(file.read_bytes()).hex() == file.stem for file in files)
    assert sum(file.stat().st_size for file in files) < 5_000_000


def test_an_unknown_model_is_named():
    with pytest.raises(UnsupportedError, match="0102030405060708"):
        models.load(bytes(range(1, 9)))
