"""The instant effort's lossy colour: a plain step."""

import numpy as np
import pytest
from lossless.exactness import assert_same_bits, walk

import pcac_plugin as pcac
from pcac_plugin.model.colors import RGB_TO_YUV


def painted(count=20_000):
    levels = np.abs(walk(count, 3, 12, seed=1) % 510 - 255).astype(np.uint8)
    return pcac.Cloud(walk(count).astype(np.float32), {"colors": levels})


@pytest.mark.parametrize(
    ("dtype", "scale"), [("u1", 1), ("f4", 1 / 255), (">f8", 1 / 255), ("u2", 256), ("u2", 257), ("f4", 1 / 256.3)]
)
@pytest.mark.parametrize("q", [2, 7.3, 40])
def test_each_channel_moves_by_half_a_step_at_most(dtype, scale, q):
    cloud = painted()
    colors = cloud.attributes["colors"] = (cloud.attributes["colors"] * np.float64(scale)).astype(dtype)
    data = pcac.encode(cloud, effort="instant", q=q)
    found = pcac.decode(data)
    assert_same_bits(found.positions, cloud.positions)
    assert found.attributes["colors"].dtype == colors.dtype
    errors = np.abs(found.attributes["colors"] - colors.astype(float)) / scale
    assert q / 4 < errors.max() <= q / 2 + 0.6
    assert 8 * (len(pcac.encode(cloud, effort="instant")) - len(data)) / len(cloud) > 3 * min(np.log2(q) - 0.5, 2)
    info = pcac.info(data)
    assert (info.profile, info.q, info.r) == ("rounded", q, None)


def test_a_fourth_channel_and_values_outside_the_range_stay_exact():
    cloud = painted(3000)
    colors = np.column_stack([cloud.attributes["colors"] / 255, np.linspace(0, 1, 3000)])
    colors[5, :3] = np.nan, -0.3, np.inf
    found = pcac.decode(pcac.encode(pcac.Cloud(cloud.positions, {"colors": colors}), effort="instant", q=20))
    assert_same_bits(found.attributes["colors"][:, 3], colors[:, 3])
    assert_same_bits(found.attributes["colors"][5], colors[5])
    assert not np.array_equal(found.attributes["colors"][6], colors[6])


@pytest.mark.parametrize("psnr", [28, 37, 48])
def test_a_psnr_is_met(psnr):
    cloud = painted()
    found = pcac.decode(pcac.encode(cloud, effort="instant", psnr=psnr))
    errors = (found.attributes["colors"] - cloud.attributes["colors"].astype(float)) @ RGB_TO_YUV[0]
    assert -0.1 < 10 * np.log10(255**2 / np.mean(errors**2)) - psnr < 0.5


@pytest.mark.parametrize("bpp", [2, 8])
def test_a_rate_is_met(bpp):
    cloud = painted()
    streams = pcac.info(pcac.encode(cloud, effort="instant", bpp=bpp)).streams
    assert 8 * streams[-1].size_bytes / len(cloud) == pytest.approx(bpp, rel=0.03)


def test_colours_stay_exact_where_that_is_smaller():
    ramp = np.repeat(np.arange(5000, dtype=np.uint16)[:, None] * 13, 3, axis=1)
    found = pcac.decode(pcac.encode(pcac.Cloud(walk(5000), {"colors": ramp}), effort="instant", q=1.7))
    assert_same_bits(found.attributes["colors"], ramp)


def test_r_is_refused():
    with pytest.raises(ValueError, match="no use for r"):
        pcac.encode(painted(10), effort="instant", q=8, r=2)
