"""What people see of lossy colour: lines, specks, the seams between chunks, and clouds that are coded many times."""

import io

import numpy as np
import pytest
from hypothesis import given, strategies as st
from painted import color_bpp, painted_surface

import pcac_plugin as pcac
from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders import multiscale
from pcac_plugin.coders.multiscale.model import Settings
from pcac_plugin.container.header import LossyColor
from pcac_plugin.model.efforts import LEARNED_EFFORTS
from pcac_plugin.numerics.networks import models
from pcac_plugin.pipeline import chunking

every_effort = pytest.mark.parametrize("effort", LEARNED_EFFORTS)


def blotchy(side, seed=0):
    """A hill whose colours have detail at every scale."""
    rng, cloud = np.random.default_rng(seed), painted_surface(side)
    lengths = np.geomspace(2, 30, 40)
    waves = np.sin(cloud.positions @ (rng.normal(size=(3, 40)) / lengths) + rng.uniform(0, 7, 40))
    rgb = 128 + waves @ (rng.normal(size=(40, 1)) * 5 + rng.normal(size=(40, 3)) * 2) + rng.normal(0, 2, (side**2, 3))
    return pcac.Cloud(cloud.positions, {"colors": np.rint(rgb).clip(0, 255).astype(np.uint8)})


def colors_of(cloud):
    """In raster order."""
    return cloud.attributes["colors"][np.lexsort(cloud.positions.T[::-1])]


@every_effort
def test_steering_makes_slanted_stripes_cheaper_and_better(effort, monkeypatch):
    points = painted_surface(96).positions.astype(np.float64)
    rgb = np.repeat(128 + 70 * np.sign(np.sin(points @ [[0.3], [0.17], [0]])), 3, axis=1).astype(np.float32)
    steered = dict(models.load(models.model_for(effort)))
    settings = Settings(*steered["multiscale.settings"])._replace(steered_passes=0, direction_sweeps=0)
    plain = steered | {"multiscale.settings": np.array(settings)}
    monkeypatch.setattr(models, "load", {f"{effort} steered": steered, f"{effort} plain": plain}.__getitem__)
    lossy = LossyColor("multiscale", 64, 2.0)
    (data, colors), (plain_data, plain_colors) = (
        multiscale.encode(points, rgb, lossy, f"{effort} {name}") for name in ("steered", "plain")
    )
    assert len(data) < 0.95 * len(plain_data)
    assert np.square(colors - rgb).mean() < np.square(plain_colors - rgb).mean()


@every_effort
def test_a_speck_that_leaves_no_trace_on_the_coarser_levels_is_kept(effort):
    cloud = painted_surface(96)
    colors = cloud.attributes["colors"]
    colors[:] = 120
    colors[[4000, 4001]] = [[180], [60]]
    points, lossy = cloud.positions.astype(np.float64), LossyColor("multiscale", 16, 2.0)
    _, decoded = multiscale.encode(points, colors.astype(np.float32), lossy, models.model_for(effort))
    assert np.abs(decoded - colors).max() < 25


@every_effort
@pytest.mark.parametrize("keep_order", [True, False])
def test_the_step_across_a_cut_is_near_that_elsewhere(effort, keep_order, monkeypatch):
    monkeypatch.setattr(chunking, "SPLIT_POINTS", 1000)
    side = 151  # odd, so that half of the points ends inside a plane
    data = pcac.encode(blotchy(side), q=128, effort=effort, keep_order=keep_order)
    assert pcac.info(io.BytesIO(data)).chunks == 2
    image = colors_of(pcac.decode(data)).mean(axis=1).reshape(side, side)
    for axis in range(2):
        steps = np.abs(np.diff(image, axis=axis)).mean(axis=1 - axis)
        assert steps.max() < 2.5 * np.median(steps) + 1


def test_a_chunk_with_a_seam_decodes_alone_as_in_the_whole(monkeypatch):
    monkeypatch.setattr(chunking, "SPLIT_POINTS", 1000)
    data = pcac.encode(blotchy(64), q=128)
    whole, corner = pcac.decode(data), pcac.read(io.BytesIO(data), bounds=((0, 0, -9), (31, 63, 9)))
    assert np.array_equal(corner.attributes["colors"], whole.attributes["colors"][whole.positions[:, 0] <= 31])


@every_effort
def test_coding_again_and_again_loses_little_and_keeps_the_brightness(effort, monkeypatch):
    monkeypatch.setattr(chunking, "SPLIT_POINTS", 1000)
    cloud = original = blotchy(100)
    history = []
    for _ in range(8):
        cloud = pcac.decode(data := pcac.encode(cloud, q=16, effort=effort, keep_order=False))
        history.append((color_psnr(colors_of(original), colors_of(cloud), 255).y, color_bpp(data)))
    (first_psnr, first_bpp), (last_psnr, last_bpp) = history[0], history[-1]
    assert last_psnr > first_psnr - 1
    assert last_bpp < 1.15 * first_bpp
    assert abs(colors_of(cloud).mean() - colors_of(original).mean()) < 0.06


@given(st.integers(0, 2**32), st.integers(8, 3000), st.integers(1, 8), st.integers(1, 400), st.booleans())
def test_runs_of_planes_cover_the_points_in_near_equal_runs(seed, count, chunks, extent, is_sorted):
    positions = np.random.default_rng(seed).integers(0, extent, (count, 3))
    positions = positions[positions[:, 0].argsort()] if is_sorted else positions
    runs = chunking.runs_of_planes(positions, chunks)
    assert np.array_equal(np.concatenate([np.arange(count)[run] for run in runs]), np.arange(count))
    assert all(0 < run.stop - run.start <= count / chunks * 1.04 + 1 for run in runs)


def test_repeatable_regions_do_not_depend_on_the_order():
    rng = np.random.default_rng(0)
    positions, order = rng.random((20_000, 3)) * [9, 3, 1], rng.permutation(20_000)
    first, second = (chunking.regions(points, 4, repeatable=True) for points in (positions, positions[order]))
    assert [indices.tolist() for indices in first] == [sorted(order[indices]) for indices in second]
