"""The scores behind the published figures, and the commands that print them."""

import json
import os
import runpy
import sys

import numpy as np
import pytest

import pcac_plugin as pcac
from benchmarks import features, generated, gpcc, scores, voxels
from pcac_plugin.analysis.metrics import Psnr, color_psnr

needs_tmc3 = pytest.mark.skipif("TMC3" not in os.environ, reason="TMC3 does not name G-PCC's program")


@pytest.fixture(scope="module")
def yardstick(shared_data):
    """An independent scorer, and G-PCC's points as it measured them."""
    folder = shared_data.parent / "yardstick"
    return runpy.run_path(folder / "yardstick.py"), folder / "gpcc.json"


def test_a_curve_at_four_fifths_of_the_rate_saves_twenty_per_cent():
    anchor = [(0.1, 26), (0.3, 30), (1.1, 35), (2.5, 41)]
    assert scores.bd_rate(anchor, [(0.8 * rate, psnr) for rate, psnr in anchor[::-1]]) == pytest.approx(-20)
    with pytest.raises(ValueError, match="share 60%"):
        scores.bd_rate(anchor, anchor[:3])


def test_bd_rates_agree_with_the_yardstick(yardstick):
    scorer, points = yardstick
    recorded = json.loads(points.read_text())
    for name, sizes in gpcc.load_sizes(points).items():
        raht, lifting = recorded[name]["raht"], recorded[name]["plt"]
        tested = [scores.RatePoint(point["colour_bpp"], Psnr(*point["psnr"])) for point in lifting]
        assert scores.bd_rates(sizes.lossy, tested) == pytest.approx(scorer["bd_rates"](raht, lifting), abs=1e-9)


def test_psnr_agrees_with_the_yardstick(yardstick, shared_data):
    scorer, ply = yardstick[0], shared_data / "vox/test/rgbd_tum_vox10.ply"
    positions, rgb = scorer["load"](ply)
    coarse = rgb // 16 * 16 + 8
    assert color_psnr(rgb, coarse) == pytest.approx(scorer["psnr"](rgb, coarse))
    assert pcac.compare(ply, pcac.Cloud(positions, {"colors": coarse})).psnr == pytest.approx(
        scorer["psnr"](rgb, coarse)
    )


@needs_tmc3
def test_gpcc_runs_as_the_yardstick_ran_it(yardstick, shared_data):
    ply = shared_data / "vox/test/rgbd_tum_vox10.ply"
    expected = gpcc.load_sizes(yardstick[1])[ply.stem]
    found = gpcc.sizes(gpcc.run(ply), [gpcc.run(ply, 46)])
    assert found[:2] == pytest.approx(expected[:2], abs=1e-5)
    assert np.hstack(found.lossy[0]) == pytest.approx(np.hstack(expected.lossy[0]), abs=1e-4)


def test_voxels_scores_a_folder_against_recorded_points(tmp_path, monkeypatch, capsys):
    pcac.write(tmp_path / "loot.ply", generated.voxels(4000))
    ours = voxels.measure(tmp_path / "loot.ply", "fast", tmp_path).sizes
    (tmp_path / "decoded.ply").unlink()
    twice = gpcc.Sizes(2 * ours.geometry_bpp, 4 * ours.lossless_bpp, [p._replace(bpp=5 * p.bpp) for p in ours.lossy])
    gpcc.save_sizes(tmp_path / "points.json", {"loot": twice})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["voxels", ".", "--effort", "fast", "--sizes-only", "points.json"])
    voxels.main()
    expected = (
        f"| fast | **8i** | {ours.geometry_bpp:.3f} | -50.0% | {ours.lossless_bpp:.2f} | -75.0% | -80.0% | -80.0% |"
    )
    assert expected in capsys.readouterr().out
    assert (tmp_path / "rate-distortion.png").read_bytes().startswith(b"\x89PNG")


def test_features_marks_a_job_that_is_slow_or_grows_too_fast():
    job = features.Job("write", run=None)
    timings = [features.Timing(job, 1000, 15_000, 0.005, 1e7), features.Timing(job, 100_000, 1_500_000, 2.0, 1e9)]
    cells = features.row("floats", timings, pace=1e-7)
    assert cells == ["floats", "write", "5", "0.0", "2,000", "**13.3**", "1,000", "**20.0**", "10.0"]
