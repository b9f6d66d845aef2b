"""`pcac.compare` against a naive twin, and against figures that MPEG's pc_error printed."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import pcac_plugin as pcac
from pcac_plugin.analysis import metrics
from pcac_plugin.analysis.pictures import figures, render

WIDENINGS = [
    lambda c: c / 255,
    lambda c: c / np.float32(255),
    lambda c: c * np.uint16(257),
    lambda c: c * np.uint16(256),
]


def crowded_cloud(seed, count, side):
    """On so small a grid, many points coincide and many are equally near."""
    random = np.random.default_rng(seed)
    positions = random.integers(0, side, (count, 3)).astype(np.float32)
    return pcac.Cloud(positions, {"colors": random.integers(0, 256, (count, 3), np.uint8)})


def naive_errors(source, target):
    """Mean squared distance, greatest distance and mean squared YUV error, in one direction."""

    def merged(cloud):
        places = np.unique(cloud.positions, axis=0).astype(float)
        colors = [cloud.attributes["colors"][(cloud.positions == place).all(1)].mean(0) for place in places]
        return places, np.floor(colors)

    (here, ours), (there, theirs) = merged(source), merged(target)
    squares = ((here[:, None] - there) ** 2).sum(2)
    nearest = np.floor([theirs[row == row.min()].mean(0) + 0.5 for row in squares])
    yuv = (((ours - nearest) @ metrics.RGB_TO_YUV.T) ** 2).mean(0)
    return [squares.min(1).mean(), math.sqrt(squares.min(1).max()), *yuv]


@given(st.integers(0, 1000), st.integers(1, 60), st.integers(1, 60), st.integers(1, 6))
def test_compare_matches_its_naive_twin(seed, first_count, second_count, side):
    first, second = crowded_cloud(seed, first_count, side), crowded_cloud(seed + 1, second_count, side)
    mse, greatest, *yuv = np.maximum(naive_errors(first, second), naive_errors(second, first))
    result = pcac.compare(first, second)
    assert (result.position_rms**2, result.position_max) == pytest.approx((mse, greatest))
    assert result.psnr == pytest.approx(10 * np.log10(255**2 / np.array(yuv)))


def test_compare_gives_the_figures_of_pc_error():
    result = pcac.compare(crowded_cloud(1, 3000, 16), crowded_cloud(2, 2000, 17))
    printed = 0.733897508, 11.6035644, 13.1872946, 12.263494  # by version 0.14.2, with --color=1
    assert (result.position_rms**2, *result.psnr) == pytest.approx(printed, abs=1e-6)


def test_order_does_not_matter_but_is_noticed():
    cloud = crowded_cloud(3, 500, 5)
    result = pcac.compare(cloud, cloud.take(np.arange(500)[::-1]))
    assert (result.identical, result.position_max, result.psnr) == (False, 0, (math.inf,) * 3)
    assert pcac.compare(cloud, cloud).identical


def test_a_change_in_any_attribute_is_not_identical():
    positions = np.zeros((2, 3))
    result = pcac.compare(pcac.Cloud(positions, {"t": [0.0, 1.0]}), pcac.Cloud(positions, {"t": [-0.0, 1.0]}))
    assert (result.identical, result.differing, result.psnr) == (False, ("t",), None)


@pytest.mark.parametrize("widen", WIDENINGS)
def test_each_cloud_has_its_own_color_range(widen):
    cloud = crowded_cloud(4, 300, 9)
    assert (
        pcac.compare(cloud, pcac.Cloud(cloud.positions, {"colors": widen(cloud.attributes["colors"])})).psnr.y
        == math.inf
    )


def test_a_stated_range_serves_a_dark_original_too():
    positions, dark = np.eye(3), np.full((3, 3), 200, np.uint16)
    decoded = pcac.Cloud(positions, {"colors": dark + 1}, color_range=65535)
    assert pcac.compare(pcac.Cloud(positions, {"colors": dark}), decoded).psnr.y == pytest.approx(
        20 * math.log10(65535)
    )


def test_rows_that_are_not_finite_take_no_part():
    positions = np.array([[0, 0, 0], [np.nan, 0, 0], [1, -0.0, 0], [2, 0, 0]])
    colors = np.array([[0.5] * 3, [1] * 3, [0.5] * 3, [np.nan] * 3])
    result = pcac.compare(
        pcac.Cloud(positions, {"colors": colors}), pcac.Cloud(abs(positions), {"colors": colors - 0.1})
    )
    assert (result.position_max, result.psnr.y) == pytest.approx((0, 20))


def test_empty_clouds_compare_only_with_each_other():
    empty = pcac.Cloud(np.empty((0, 3)))
    assert pcac.compare(empty, pcac.Cloud(np.empty((0, 3), np.float32))).position_max == 0
    with pytest.raises(pcac.PcacError, match="no finite points"):
        pcac.compare(empty, crowded_cloud(0, 5, 5))


def with_normals(cloud, seed):
    """pc_error takes normals from a cloud without repeated points."""
    positions = np.unique(cloud.positions, axis=0)
    normals = np.random.default_rng(seed).normal(size=positions.shape)
    return pcac.Cloud(positions, {"normals": (normals / np.linalg.norm(normals, axis=1)[:, None]).astype(np.float32)})


def test_d1_and_d2_are_those_of_pc_error():
    result = pcac.compare(with_normals(crowded_cloud(1, 3000, 16), 0), crowded_cloud(2, 2000, 17))
    printed = 15, 29.6366836, 34.8908769  # with --resolution=15
    assert (result.peak, result.d1_psnr, result.d2_psnr) == pytest.approx(printed, abs=1e-5)


def test_fitted_normals_see_only_the_error_across_a_surface():
    sheet = np.indices((30, 30, 1)).reshape(3, -1).T * 1.0
    result = pcac.compare(pcac.Cloud(sheet), pcac.Cloud(np.add(sheet, (0.5, 0, 0.1))), peak=100)
    assert (result.d1_psnr, result.d2_psnr) == pytest.approx(10 * np.log10(3e4 / np.array([0.26, 0.01])))


def test_other_attributes_have_their_errors_in_any_order():
    positions, labels = np.arange(12.0).reshape(4, 3), np.array([1, 2, 3, 4], np.uint8)
    first = pcac.Cloud(positions, {"label": labels, "t": [np.nan, 1, 2, 3], "own": labels})
    second = pcac.Cloud(positions[::-1], {"label": np.array([4, 3, 2, 7], np.uint8), "t": [3, 2, 1, np.nan]})
    assert pcac.compare(first, second).attributes == {"label": (3, 6, 0.25), "t": (0, 0, 0)}


@pytest.mark.parametrize("bits", [10, 12])
@pytest.mark.parametrize("brightest", [256, 200])
def test_colors_of_10_and_12_bits_are_measured_by_their_own_range(bits, brightest):
    positions, top = np.arange(900.0).reshape(-1, 3), 2**bits - 1
    narrow = np.random.default_rng(0).integers(0, brightest, (300, 3), np.uint8)
    wide = pcac.Cloud(positions, {"colors": np.rint(narrow * (top / 255)).astype(np.uint16)})
    assert pcac.compare(wide, pcac.Cloud(positions, {"colors": narrow})).psnr.y > 70
    darker = pcac.Cloud(positions, {"colors": wide.attributes["colors"] - 2.0})
    assert pcac.compare(wide, darker).psnr.y == pytest.approx(20 * math.log10(top / 2))


def test_a_copy_of_colors_times_256_is_on_their_scale():
    cloud = with_colors(crowded_cloud(5, 100, 1000), lambda c: c * np.uint16(256))
    assert pcac.compare(cloud, with_colors(cloud, lambda c: c + 3)).psnr.y == pytest.approx(20 * math.log10(65280 / 3))


def test_a_range_that_has_lapsed_hides_no_error():
    cloud = pcac.decode(pcac.encode(crowded_cloud(6, 300, 1000)))
    cloud.attributes["colors"] = cloud.attributes["colors"] / 255
    assert pcac.compare(cloud, with_colors(cloud, lambda c: c - 0.1)).psnr.y == pytest.approx(20)


def with_colors(cloud, change):
    return pcac.Cloud(cloud.positions, {"colors": change(cloud.attributes["colors"])})


@pytest.mark.parametrize("widen", WIDENINGS)
def test_pictures_show_the_same_colors_on_any_scale(widen):
    cloud = crowded_cloud(7, 300, 50)
    assert np.array_equal(render.render(with_colors(cloud, widen), 64), render.render(cloud, 64))


def test_a_coarse_copy_is_drawn_without_gaps():
    sheet = pcac.Cloud(np.indices((97, 97, 1)).reshape(3, -1).T * 1.0)
    coarse = sheet.take((sheet.positions % 6 == 0).all(axis=1))
    camera = render.aim_camera(sheet.positions, 200, render.View("y", 0, 0))
    assert figures.comparison_panels(sheet, coarse, "ab", camera)[1].image[20:-20, 20:-20, 3].all()
