"""`pcac compare`, `curve`, `view` and `demo`, and the pictures that they draw."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pcac_plugin as pcac
from pcac_plugin.analysis import demo
from pcac_plugin.analysis.pictures import figures, render

FRONT = render.View("y", 0, 0)


def colorful_share(path):
    """How much of a picture is neither white, grey nor black."""
    return np.mean(np.ptp(np.asarray(Image.open(path).convert("RGB")), axis=2) > 20)


def test_compare_reports_and_draws(run, cloud):
    run("encode a.ply -q 32 --any-order")
    psnr = pcac.compare(cloud, "a.pcac").psnr
    assert f"position error 0; PSNR Y {psnr.y:.2f}, U {psnr.u:.2f}" in run("compare a.ply a.pcac --png x.png").stdout
    assert colorful_share("x.png") > 0.1
    assert json.loads(run("compare a.ply a.pcac --json").stdout)["psnr"]["v"] == psnr.v
    assert "--force" in run("compare a.ply a.pcac --png x.png", code=1).stderr


def test_compare_says_when_nothing_differs(run, cloud):
    assert run("compare a.ply a.ply").stdout.endswith("2,500 points, identical\n")
    assert json.loads(run("compare a.ply a.ply --json").stdout)["psnr"]["y"] == "Infinity"


def test_compare_names_other_attributes_that_differ(run, cloud):
    pcac.write("b.ply", pcac.Cloud(cloud.positions, {"label": np.zeros(2500, np.uint8)}))
    assert run("compare a.ply b.ply").stdout.splitlines()[0].endswith("position error 0; differences in colors, label")


def test_the_error_map_is_bright_where_the_error_is(cloud):
    colors = cloud.attributes["colors"].copy()
    colors[cloud.positions[:, 0] >= 25] ^= 16
    camera = render.aim_camera(cloud.positions, 100, FRONT)
    *_, errors = figures.comparison_panels(cloud, pcac.Cloud(cloud.positions, {"colors": colors}), "ab", camera)
    assert errors.key.norm.vmax == 16
    assert errors.image[20:80, 10:45, 0].max() < 10 and errors.image[20:80, 55:90, 0].min() > 200


def test_curve_lists_falling_sizes_and_plots_them(run, cloud):
    points = [json.loads(line) for line in run("curve a.ply -q 64,8 -q 16 --json").stdout.splitlines()]
    assert [point["q"] for point in points] == [8, 16, 64]
    assert points[0]["color_bpp"] > points[1]["color_bpp"] > points[2]["color_bpp"]
    assert points[0]["psnr"]["y"] > points[1]["psnr"]["y"] > points[2]["psnr"]["y"]
    assert points[1]["size_bytes"] == len(pcac.encode(pcac.read("a.ply"), q=16))
    assert colorful_share("a-curve.png") > 0.002


def test_curve_needs_colors(run, cloud):
    pcac.write("bare.ply", pcac.Cloud(cloud.positions))
    assert "bare.ply: the cloud has no RGB colours" in run("curve bare.ply", code=1).stderr


def test_view_draws_without_a_display(run, cloud, monkeypatch):
    run("view a.ply --png a.png --size 300 --up -y --azimuth 10")
    assert max(Image.open("a.png").size) == 300 and colorful_share("a.png") > 0.2
    assert "must end in .png" in run("view a.ply --png a.doc", code=2).stderr
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    assert "--png" in run("view a.ply", code=1).stderr


def test_the_nearer_point_hides_the_farther_and_up_is_up():
    positions = [[0, 0, 0], [0, 0, 1], [0, 9, 0], [9, 0, 0]]
    image = render.render(pcac.Cloud(positions, {"colors": [[0, 0, 0], *(255 * np.eye(3))]}), 100, FRONT)
    corners = image[96, 3], image[3, 3], image[96, 96]
    assert [tuple(pixel[:3] > 128) for pixel in corners] == [tuple(row) for row in np.eye(3, dtype=bool)]
    assert image[50, 50, 3] == 0


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "positions",
    [
        np.zeros((1, 3)),
        np.ones((500, 3), np.uint8),
        np.arange(300).reshape(100, 3),
        np.vstack([np.random.default_rng(0).random((500, 3)), [[1e300, 0, 0], [np.nan] * 3, [np.inf, 0, 0]]]),
    ],
)
def test_odd_clouds_are_drawn(positions):
    assert (render.render(pcac.Cloud(positions), 200)[..., 3] > 0).sum() >= min(len(np.unique(positions, axis=0)), 100)


def test_demo_runs_twice_without_overwriting(run, monkeypatch):
    flag = demo.draped_photograph()
    assert len(np.unique(flag.positions, axis=0)) == len(flag) == 427 * 640
    monkeypatch.setattr(demo, "draped_photograph", lambda: flag.take(np.flatnonzero(flag.positions[:, 0] < 12)))
    output = run("demo").stdout
    assert "identical" in output and "PSNR Y" in output
    assert colorful_share("pcac-demo/demo.png") > 0.01
    assert "--force" in run("demo pcac-demo", code=1).stderr
    run("demo")
    assert sorted(os.listdir("pcac-demo-2")) == ["demo.png", "exact.pcac", "flag.ply", "lossy.pcac"]
    assert Path("pcac-demo-2/lossy.pcac").read_bytes() == Path("pcac-demo/lossy.pcac").read_bytes()
