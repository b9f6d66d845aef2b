"""Clouds from a depth camera are stored as its image, and every bit comes back."""

import io
import subprocess
import sys

import numpy as np
import pytest
from depth_images import camera_cloud, in_gray, moved, pose
from hypothesis import Phase, given, settings, strategies as st
from lossless.exactness import assert_same_bits, round_trip, shell, walk

import pcac_plugin as pcac
from pcac_plugin.coders.camera.projection import project
from pcac_plugin.coders.camera.recognition import find_camera
from pcac_plugin.model.cloud import rows
from pcac_plugin.pipeline import chunking

DTYPES = [np.float32, np.float64]
EFFORTS = ["instant", "fast", "default"]


def image_of(cloud):
    return project(cloud.positions, find_camera(cloud.positions))


def bare(cloud):
    return pcac.Cloud(cloud.positions)


@settings(max_examples=60, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    st.sampled_from(DTYPES),
    st.tuples(*[st.floats(60, 2000)] * 2, st.floats(20, 52), st.floats(14, 34)),
    st.sampled_from([1, 1000, 5000, 999.99994, 6553.5]),
    st.integers(1, 7),
    st.booleans(),
    st.booleans(),
)
def test_any_upright_camera_is_recovered(dtype, intrinsics, scale, stride, keep_invalid, flip):
    intrinsics = np.multiply(intrinsics, stride)
    cloud = camera_cloud(dtype, intrinsics, scale, stride, keep_invalid, width=72 * stride, height=48 * stride)
    cloud = moved(cloud, np.diag([1, -1, -1, 1])) if flip else cloud
    image = image_of(cloud)
    assert len(image.strays) == np.isnan(cloud.positions[:, 0]).sum()
    assert image.corrections is None or np.count_nonzero(image.corrections) < len(cloud) / 20
    assert round_trip(bare(cloud), effort="instant") < 5


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("formula", [lambda a, z, f: a * z * (1 / f), lambda a, z, f: a / f * z])
def test_other_libraries_formulas(dtype, formula):
    z = camera_cloud(dtype, keep_invalid=True).positions[:, 2]
    v, u = np.array(np.divmod(np.arange(len(z)), 96), dtype)
    cloud = pcac.Cloud(
        np.stack([formula(u - dtype(47.5), z, dtype(105)), formula(v - dtype(35.5), z, dtype(99)), z], 1)
    )
    assert image_of(cloud).corrections is None
    assert round_trip(cloud) < 4


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(4))
def test_a_moved_cloud_needs_only_small_corrections(dtype, seed):
    matrix = pose(seed).round(4 if seed % 2 else 20)  # as in a text file, where it is not quite rigid
    cloud = moved(camera_cloud(dtype, keep_invalid=seed == 2), matrix)
    assert round_trip(bare(cloud), effort="instant") < 16


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("keep_order", [True, False])
@pytest.mark.parametrize("is_moved", [False, True])
def test_points_that_the_camera_did_not_make(effort, keep_order, is_moved):
    cloud, rng = camera_cloud(), np.random.default_rng(0)
    cloud = moved(cloud, pose()) if is_moved else cloud
    points, which = cloud.positions, rng.permutation(len(cloud))[:300].reshape(6, -1)
    points[which[0]] = rng.normal(size=(50, 3))
    points[which[1]] = np.nextafter(points[which[1]], 9)
    points[which[2]] = points[which[3]]
    points[which[4]] = 0
    points[which[5]] = rng.choice([np.nan, -np.nan, np.inf, -0.0, 1e308, 5e-324], (50, 3))
    assert 150 < len(image_of(cloud).strays) <= 250
    round_trip(cloud, effort=effort, keep_order=keep_order)


@pytest.mark.parametrize("effort", EFFORTS)
def test_the_order_of_racing_threads(effort):
    """Open3D's tensor class lets each thread append the points of its own band."""
    cloud = camera_cloud(np.float32)
    threads = np.random.default_rng(0).permutation(np.arange(len(cloud)) * 8 // len(cloud))
    raced = rows(cloud, threads.argsort(kind="stable").argsort())
    in_order = round_trip(cloud, effort=effort)
    assert round_trip(raced, effort=effort) < in_order + 6
    assert round_trip(raced, effort=effort, keep_order=False) == pytest.approx(in_order, rel=0.06)


@pytest.mark.parametrize("effort", EFFORTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_gray_costs_little_more_than_its_colors(effort, dtype):
    cloud = camera_cloud(dtype, keep_invalid=True)
    cloud.attributes["colors"][:200] = np.repeat([[0], [255]], 100, axis=0)
    gray = in_gray(cloud)
    gray.attributes["colors"][300:306] = [[1, 0, 0], [-0.0] * 3, [0.123456789] * 3, [7] * 3, [np.inf] * 3, [1e-40] * 3]
    assert round_trip(gray, effort=effort) < round_trip(cloud, effort=effort) + 3
    round_trip(rows(gray, np.random.default_rng(0).permutation(len(gray))[:2500]), effort=effort)  # too empty to spread


def test_depth_without_steps():
    cloud = camera_cloud(np.float32)
    z = cloud.positions[:, 2] + np.random.default_rng(0).random(len(cloud), np.float32) / 100
    v, u = np.array(np.divmod(image_of(cloud).pixels, 96), np.float32)
    cloud = pcac.Cloud(np.stack([(u - 48) * z / 100, (v - 36) * z / 100, z], axis=1))
    assert image_of(cloud).levels is None
    assert round_trip(cloud) < 20


def test_chunks_boxes_subsets_and_streaming(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 3500)
    cloud = camera_cloud(width=128, height=108)
    cloud.attributes["heat"] = cloud.attributes["colors"][:, 0] * np.int16(3)
    cloud.attributes["nothing"] = np.empty((len(cloud), 0))
    with pcac.open(file := io.BytesIO(), "w") as writer:
        for start in range(0, len(cloud), 1000):
            writer.write(rows(cloud, slice(start, start + 1000)))
    assert 8 * len(file.getvalue()) < 18 * len(cloud)
    low, high = np.array([-0.3, 0, 0]), np.array([0.5, 0.4, 2.4])
    found = pcac.decode(file.getvalue(), bounds=(low, high), attributes=["heat"])
    inside = ((low <= cloud.positions) & (cloud.positions <= high)).all(axis=1)
    assert_same_bits(found.positions, cloud.positions[inside])
    assert_same_bits(found.attributes["heat"], cloud.attributes["heat"][inside])


@pytest.mark.parametrize("effort", ["instant", "fast"])
def test_lossy_colors_follow_their_points(effort):
    cloud = camera_cloud(keep_invalid=False)
    cloud = rows(cloud, np.roll(np.arange(len(cloud)), 999))
    found = pcac.decode(pcac.encode(cloud, q=4, effort=effort))
    assert_same_bits(found.positions, cloud.positions)
    assert np.abs(found.attributes["colors"] - cloud.attributes["colors"].astype(int)).mean() < 2


@pytest.mark.parametrize("effort", ["instant", "default"])
def test_frames_of_a_camera_at_rest(tmp_path, effort):
    clouds = [camera_cloud(keep_invalid=True, seed=seed) for seed in (0, 0, 1)]
    with pcac.open_frames(tmp_path / "frames.pcac", "w", effort=effort) as frames:
        for cloud in clouds:
            frames.append(cloud)
    assert 8 * (tmp_path / "frames.pcac").stat().st_size < 18 * sum(map(len, clouds))
    with pcac.open_frames(tmp_path / "frames.pcac") as frames:
        for found, cloud in zip(frames, clouds, strict=True):
            assert_same_bits(found.positions, cloud.positions)
            assert_same_bits(found.attributes["colors"], cloud.attributes["colors"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", DTYPES)
def test_other_clouds_have_no_camera(dtype):
    count, grid = 4096, np.indices((64, 64, 1)).reshape(3, -1).T
    line = np.arange(count)[:, None] ** 1.01 * [1, 2, 3]
    clouds = [walk(count) / 1000, shell(), shell() * 0.01, line, np.zeros((count, 3)), np.full((count, 3), np.nan)]
    clouds += [camera_cloud().positions.round(5), walk(count) * float(np.finfo(dtype).max / 4000), grid * [0.1, 0.1, 0]]
    assert [find_camera(points.astype(dtype)) for points in clouds] == [None] * len(clouds)


def test_instant_needs_no_numba(tmp_path):
    np.save(tmp_path / "points.npy", moved(camera_cloud(), pose()).positions)
    program = (
        "import sys, numpy, pcac_plugin as pcac; pcac.decode(pcac.encode(numpy.load(sys.argv[1]), effort='instant'));"
        "assert 'pcac_plugin.coders.camera.coder' in sys.modules and 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path / "points.npy"], check=True)
