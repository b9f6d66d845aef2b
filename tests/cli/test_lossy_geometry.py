"""`--resample` and `--size`, and what `compare` and `curve` say of them."""

import json
from pathlib import Path

import numpy as np
import pytest
from painted import painted_ball

import pcac_plugin as pcac
from pcac_plugin.analysis.bjontegaard import read_curves
from pcac_plugin.analysis.pictures import figures, render


@pytest.fixture
def ball(tmp_path):
    cloud = painted_ball(20)
    cloud.attributes["label"] = (cloud.positions[:, 0] > 20).astype(np.uint8)
    pcac.write(tmp_path / "ball.ply", cloud)
    return pcac.read(tmp_path / "ball.ply")


def test_the_flags_are_the_options(run, ball):
    run("encode ball.ply --resample 3 --no-upsample")
    assert Path("ball.pcac").read_bytes() == pcac.encode(ball, resample=3, upsample=False)
    assert "steps of 3" in run("info ball.pcac").stdout
    line, info = run("encode ball.ply small.pcac --size 1.2k").stdout, pcac.info("small.pcac")
    assert 1140 <= info.size_bytes <= 1200 and line.endswith(f"; resample = {info.resample:g}, q = {info.q:g}\n")
    assert "no further loss" in run("encode ball.ply exact.pcac --size 1M").stdout
    assert "give only one" in run("encode ball.ply x.pcac --resample 2 --precision 1", code=2).stderr
    assert "ball.ply: resample=99 is too coarse" in run("encode ball.ply x.pcac --resample 99", code=1).stderr


def test_compare_prints_d1_d2_and_each_attribute(run, ball):
    run("encode ball.ply --resample 4")
    result, lines = pcac.compare(ball, "ball.pcac", peak=1023), run("compare ball.ply ball.pcac --peak 1023").stdout
    assert f"D1 {result.d1_psnr:.2f}, D2 {result.d2_psnr:.2f} dB for a peak of 1023" in lines
    assert f"\n  label: error {result.attributes['label'].rms:.4g} RMS, 1 at most" in lines


def test_curve_sweeps_geometry_and_gives_bd_rates(run, ball):
    lines = run("curve ball.ply --resample 2,4,8 --json").stdout.splitlines()
    points = [(point["geometry_bpp"], point["d1_psnr"]) for point in map(json.loads, lines)]
    assert len(points) == 3 and points == sorted(points, reverse=True)
    Path("other.csv").write_text("name,bpp,dB\n" + "".join(f"twice,{2 * rate},{psnr}\n" for rate, psnr in points))
    printed = run("curve ball.ply --resample 2,4,8 --effort default,instant --points other.csv --force").stdout
    assert "pcac default against twice: -50.0%" in printed and "pcac instant against pcac default: +" in printed
    assert "one length" in run("curve ball.ply --resample 2,4,8 -q 8,16 --force", code=1).stderr


def test_given_points_may_be_listed_by_cloud(tmp_path):
    (path := tmp_path / "points.json").write_text('{"a": {"ball": [[1, 30]]}, "b": [[2, 40]], "c": {"cube": [[3, 5]]}}')
    assert read_curves(str(path), "ball") == {"a": [(1, 30)], "b": [(2, 40)]}
    path.write_text('{"a": [[0, 30]]}')
    with pytest.raises(pcac.PcacError, match=r"points.json: .*cannot be plotted"):
        read_curves(str(path), "ball")


@pytest.mark.parametrize("options", [{"precision": 8}, {"resample": 8, "upsample": False}])
def test_a_coarse_cloud_is_drawn_without_stripes(options):
    sheet = pcac.Cloud(np.indices((200, 200, 1), "f4").reshape(3, -1).T, {"colors": np.zeros((40_000, 3), np.uint8)})
    camera = render.aim_camera(sheet.positions, 400, render.View("y", 0, 0))
    panels = figures.comparison_panels(sheet, pcac.decode(pcac.encode(sheet, **options)), "ab", camera)
    assert panels[1].image[40:-40, 40:-40, 3].all()
