"""`pcac.compare` against a naive twin, and against figures that MPEG's pc_error printed."""

import math

import numpy as np
import pytest
from hypothesis import given, strategies as st

import pcac_plugin as pcac
from pcac_plugin.analysis import metrics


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


@pytest.mark.parametrize("widen", [lambda c: c / 255, lambda c: c / np.float32(255), lambda c: c * np.uint16(257)])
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
