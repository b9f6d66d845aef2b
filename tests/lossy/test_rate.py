import numpy as np
import pytest
from painted import color_bpp, painted_surface

import pcac_plugin as pcac
from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders.lossy_color.coder import LossyColorCoder

CLOUD = painted_surface(90)
COLORS = CLOUD.attributes["colors"]


def luma_psnr(cloud, data):
    return color_psnr(cloud.attributes["colors"], pcac.decode(data).attributes["colors"], cloud.full_color()).y


@pytest.mark.parametrize("profile", ["multiscale", "paper"])
@pytest.mark.parametrize("psnr", [30, 41.5, 55])
def test_psnr_is_met(psnr, profile):
    assert luma_psnr(CLOUD, pcac.encode(CLOUD, psnr=psnr, profile=profile)) == pytest.approx(psnr, abs=0.1)


@pytest.mark.parametrize("profile", ["multiscale", "paper"])
@pytest.mark.parametrize("bpp", [0.4, 2, 9])
def test_bpp_is_met(bpp, profile):
    assert color_bpp(pcac.encode(CLOUD, bpp=bpp, profile=profile)) == pytest.approx(bpp, rel=0.02)


def test_psnr_is_met_with_deep_colors_and_missing_values():
    positions, colors = CLOUD.positions.copy(), COLORS * 250.3
    positions[:2000], colors[3000:5000, 1] = np.nan, np.nan
    cloud = pcac.Cloud(positions, {"colors": colors})
    assert luma_psnr(cloud, pcac.encode(cloud, psnr=39)) == pytest.approx(39, abs=0.1)


def test_a_target_holds_over_reordered_chunks_in_few_passes(monkeypatch):
    cloud, coded, encode = painted_surface(300), [], LossyColorCoder.encode
    monkeypatch.setattr(LossyColorCoder, "encode", lambda self, *a: coded.append(self.count) or encode(self, *a))
    decoded = pcac.decode(pcac.encode(cloud, psnr=38, keep_order=False))
    assert pcac.compare(cloud, decoded).psnr.y == pytest.approx(38, abs=0.1)
    assert 1 <= sum(coded) / len(cloud) < 3


def test_a_target_that_every_q_beats_gives_the_safe_side():
    grey = pcac.Cloud(CLOUD.positions, {"colors": np.full_like(COLORS, 128)})
    assert luma_psnr(grey, pcac.encode(grey, psnr=3)) > 3
    assert color_bpp(pcac.encode(grey, bpp=100)) < 100
    assert luma_psnr(CLOUD, pcac.encode(CLOUD, psnr=150)) == np.inf


@pytest.mark.parametrize("target", [{"psnr": 150}, {"bpp": 1e-5}])
def test_a_target_out_of_reach_is_an_error(target):
    cloud = pcac.Cloud(CLOUD.positions, {"colors": COLORS / 256.3})
    with pytest.raises(ValueError, match=r"out of reach.*the nearest is"):
        pcac.encode(cloud, **target)


def test_coarse_targets_are_met_where_psnr_is_ragged_in_q():
    """For a rare target no trial is within the tolerance, and the result is then a little better than asked."""
    cloud = painted_surface(96)
    misses = np.sort([luma_psnr(cloud, pcac.encode(cloud, psnr=psnr)) - psnr for psnr in np.arange(25, 29, 0.25)])
    assert misses[:-1] == pytest.approx(0, abs=0.1)
    assert misses[-1] < 0.2
