"""Splats are drawn as splats, and judged and sized by their pictures."""

import io
import json
import shlex

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from splat_scenes import splat_ball, with_linear_scales

import pcac_plugin as pcac
from pcac_plugin import cli
from pcac_plugin.model.splats import DC_TO_COLOR, Splats
from pcac_plugin.numerics.splatting import Pinhole, draw

BALL = splat_ball(600)
CAMERA = Pinhole(np.array([0.1, 0.2, -3]), np.eye(3), 30.0, 37, 29, 0.1)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pcac.write("a.ply", BALL)

    def run(line):
        result = CliRunner().invoke(cli.pcac, shlex.split(line), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


def naive_draw(splats, camera):
    """Every splat at every pixel, with the harmonics of degree 1."""
    image, light = np.zeros((camera.height, camera.width, 3)), np.ones((camera.height, camera.width))
    pixels = np.dstack(np.indices(light.shape)[::-1]) - (np.array(light.shape[::-1]) - 1) / 2
    for i in np.argsort(splats.positions[:, 2]):
        x, y, z = ray = splats.positions[i] - camera.eye
        jacobian = np.array([[1, 0, -x / z], [0, 1, -y / z]]) * camera.focal_pixels / z
        flat = jacobian @ splats.axes()[i].T * np.exp(splats.log_scales[i])
        offsets = pixels - np.array([x, y]) / z * camera.focal_pixels
        squares = np.einsum("hwi,ij,hwj->hw", offsets, np.linalg.inv(flat @ flat.T + 0.3 * np.eye(2)), offsets)
        cover = np.minimum(splats.alphas()[i] * np.exp(-squares / 2), 0.99)
        cover[cover < 1 / 255] = 0
        weights = DC_TO_COLOR * np.r_[1, 3**0.5 * np.array([-y, z, -x]) / np.linalg.norm(ray)]
        image += (light * cover)[..., None] * np.maximum(0.5 + weights @ splats.harmonics[i], 0)
        light *= 1 - cover
    return np.dstack([image, 1 - light]).clip(0, 1)


def test_the_renderer_agrees_with_a_naive_one():
    splats = Splats.of(splat_ball(80))
    assert np.abs(draw(splats, CAMERA) - naive_draw(splats, CAMERA)).max() < 0.01


def test_render_psnr_ignores_order_and_how_a_splat_is_spelled():
    turned = with_linear_scales(BALL.take(slice(None, None, -1)))
    turned.attributes["rot"] = turned.attributes["rot"] * -2
    assert pcac.compare(BALL, turned).render_psnr > 80
    assert pcac.compare(BALL, BALL).render_psnr == np.inf
    assert pcac.compare(BALL, BALL.take(slice(300))).render_psnr < 20
    assert pcac.compare(BALL, pcac.Cloud(BALL.positions)).render_psnr is None


@pytest.mark.parametrize("size_bytes", [3000, 8000, 15_000])
def test_a_size_is_met_by_splat_q(size_bytes):
    data = pcac.encode(BALL, size_bytes=size_bytes)
    info = pcac.info(io.BytesIO(data))
    assert 0.95 * size_bytes <= len(data) <= size_bytes
    assert (info.resample, data) == (None, pcac.encode(BALL, splat_q=info.splat_q))


def test_a_generous_size_is_exact_and_a_tiny_one_is_refused():
    assert pcac.compare(BALL, pcac.decode(pcac.encode(BALL, size_bytes=1e6))).identical
    with pytest.raises(ValueError, match="out of reach"):
        pcac.encode(BALL, size_bytes=100)


def test_the_commands(run):
    assert "splat_q = " in run("encode a.ply a.pcac --size 6k")
    assert "splat_q = " in run("info a.pcac")
    assert 30 < json.loads(run("compare a.ply a.pcac --json --png both.png"))["render_psnr"] < 60
    run("view a.pcac --png a.png --size 200")
    image = np.asarray(Image.open("a.png").convert("RGB"))
    assert image.shape == (150, 200, 3)
    assert image[55:95, 80:120].max(axis=2).min() > 10  # a closed surface, where points would leave gaps
    assert not image[:, :20].any()
    points = [json.loads(line) for line in run("curve a.ply --splat-q 2,8 --json").splitlines()]
    assert [point["splat_q"] for point in points] == [2, 8]
    assert points[0]["render_psnr"] > points[1]["render_psnr"] + 5
    assert Image.open("a-curve.png").height > 1000


def test_open3d_gets_lossy_splats_as_it_would_from_their_ply(tmp_path):
    open3d = pytest.importorskip("open3d")
    pcac.write(tmp_path / "a.ply", BALL)
    pcac.write_point_cloud(tmp_path / "a.pcac", open3d.t.io.read_point_cloud(str(tmp_path / "a.ply")), splat_q=2)
    pcac.convert(tmp_path / "a.pcac", tmp_path / "b.ply")
    ours, theirs = (
        pcac.to_open3d(pcac.read(tmp_path / "a.pcac"), tensor=True),
        open3d.t.io.read_point_cloud(str(tmp_path / "b.ply")),
    )
    for name in theirs.point:
        assert np.allclose(ours.point[name].numpy(), theirs.point[name].numpy(), rtol=1e-5)
    assert pcac.compare(BALL, tmp_path / "a.pcac").render_psnr > 42
