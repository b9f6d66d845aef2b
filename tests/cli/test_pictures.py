"""What a picture of a cloud shows: its colours and their key, its scale, and from where."""

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose
from PIL import Image

import pcac_plugin as pcac
from pcac_plugin.analysis.pictures import animation, coloring, figures, render, still, viewpoint

FRONT = render.View("y", 0, 0)


def wall(depths=0.0):
    x, y = np.mgrid[:100, :60].reshape(2, -1) / 2
    return np.column_stack([x, y, np.broadcast_to(depths, x.shape)])


def test_las_classes_have_their_colors_and_names():
    cloud = pcac.Cloud(wall(), {"classification": np.resize(np.uint8([2, 6, 77]), 6000)})
    found = coloring.color_points(cloud, "Classification")
    assert [caption for caption, _ in found.swatches] == ["2 ground", "6 building", "77"]
    assert_allclose(found.rgb[:2], [to_rgb("#aa5500"), to_rgb("#ff5555")])
    legend = still.cloud_figure(cloud, 400, color_by="classification").legends[0]
    assert [text.get_text() for text in legend.get_texts()] == ["2 ground", "6 building", "77"]
    with pytest.raises(ValueError, match="no 'clas' to colour by; the cloud has classification, x, y, z"):
        coloring.color_points(cloud, "clas")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [16, 300])
def test_any_attribute_can_be_shown(size, tmp_path):
    ramp = np.arange(6000)
    attributes = {
        "$time$": 3e8 + ramp,
        "label": ramp,
        "flag": ramp > 9,
        "none": ramp * np.nan,
        "one": np.full(6000, 0.5),
    }
    attributes |= {"normals": np.resize(np.eye(3), (6000, 3)), "tensor": np.ones((6000, 2, 2)) * ramp[:, None, None]}
    for name in ["x", *attributes]:
        figure = still.cloud_figure(pcac.Cloud(wall(), attributes), size, color_by=name)
        figures.save_figure(figure, tmp_path / "a.png")
        with Image.open(tmp_path / "a.png") as image:
            assert max(image.size) == size
    assert coloring.color_points(pcac.Cloud(wall(), attributes), "$time$").ramp.get_clim() == pytest.approx(
        (3e8 + 120, 3e8 + 5879), abs=1
    )


@pytest.mark.parametrize(("crs", "scale", "label"), [(None, 1, "10"), (2992, 1, "10 ft"), (4326, 1 / 111_320, "10 m")])
def test_the_scale_bar_is_as_long_as_it_says(crs, scale, label):
    figure = still.cloud_figure(pcac.Cloud(wall() * scale, metadata={"crs": crs}), 600, FRONT)
    [bar], [text] = figure.artists, figure.texts
    drawn = np.flatnonzero(figure.images[0].get_array()[..., 3].any(axis=0))
    assert text.get_text() == label
    assert np.ptp(bar.get_xdata()) * figure.dpi / np.ptp(drawn) == pytest.approx(10 / 49.5, rel=0.03)


@pytest.mark.parametrize("source", ["las", "e57"])
def test_what_stands_in_a_survey_is_seen_from_the_side(source):
    statue = np.random.default_rng(0).random((500, 3)) * [1, 1.1, 1]
    view = viewpoint.view_of(pcac.Cloud(statue, metadata={source: {}}))
    down = viewpoint.view_axes(view, statue)[:, 1]
    assert view.up == "z" and down[2] < -0.9
    assert viewpoint.view_axes(view, statue * [50, 50, 1])[2, 1] > -0.8


def test_a_value_has_one_color_in_every_frame():
    frames = [
        pcac.Cloud(wall(), {"intensity": np.linspace(0, top, 6000), "label": np.arange(6000) % 2 + top})
        for top in (1, 2)
    ]
    by_intensity, by_label = (animation.Staging(frames, 300, FRONT, name) for name in ("intensity", "label"))
    assert np.array_equal(by_intensity.coloring(frames[0]).rgb[3000], by_intensity.coloring(frames[1]).rgb[1500])
    assert np.array_equal(by_label.coloring(frames[0]).rgb[1], by_label.coloring(frames[1]).rgb[0])
    first, second = by_intensity.images(frames)
    band = np.s_[by_intensity.camera.height :]
    assert max(first.shape) <= 300 and first[band].min() < 255 and np.array_equal(first[band], second[band])


@pytest.mark.parametrize(("frame_id", "up"), [("base_link", "z"), ("camera_depth_optical_frame", "-y")])
def test_a_ros_frame_tells_what_is_up(frame_id, up):
    assert viewpoint.view_of(pcac.Cloud(np.eye(3), metadata={"ros": {"frame_id": frame_id}})).up == up


@pytest.mark.parametrize("has_colors", [True, False])
def test_a_depth_cameras_steps_leave_no_contours_on_a_wall(has_colors):
    positions = wall()
    positions[:, 2] = 0.5 * np.floor(positions[:, 0] / 8 + np.sin(positions[:, 1] / 3))
    cloud = pcac.Cloud(positions, {"colors": np.full((6000, 3), 200, np.uint8), "flat": np.zeros(6000)})
    camera = render.aim_camera(positions, 400, FRONT)
    image = render.photograph(cloud, camera, coloring.color_points(cloud, None if has_colors else "flat"))
    assert len(np.unique(image[30:-30, 30:-30].reshape(-1, 4), axis=0)) == 1
    cloud.positions[2000:3000, 2] += 9
    image = render.photograph(cloud, camera, coloring.color_points(cloud, None if has_colors else "flat"))
    assert len(np.unique(image[30:-30, 30:-30].reshape(-1, 4), axis=0)) > 1
