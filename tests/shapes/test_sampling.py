import numpy as np
import pytest
import trimesh
from hypothesis import given, settings as hypothesis_settings, strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

import pcac_plugin as pcac
from pcac_plugin import shapes
from pcac_plugin.shapes.inputs import shape_of, to_cloud
from pcac_plugin.shapes.sampling import POINTS, to_shape, tree_order


@hypothesis_settings(max_examples=30)
@given(count=st.integers(2, 6000), seed=st.integers(0, 99), on_grid=st.booleans())
def test_any_cloud_becomes_the_same_unit_shape_in_any_order(count, seed, on_grid):
    rng = np.random.default_rng(seed)
    points = rng.integers(0, 30, (count, 3)) if on_grid else rng.random((count, 3))
    shape, frame = to_shape(points)
    assert np.array_equal(shape, to_shape(rng.permutation(points))[0])
    assert shape.shape == (POINTS, 3)
    assert np.linalg.norm(shape, axis=1).max() == pytest.approx(1)
    assert KDTree(points).query(frame.restore(shape))[0].max() < np.ptp(points) / 256


@pytest.mark.parametrize(("scale", "shift"), [(1e-6, 0), (1000, -5), (3, 6e6), (1e200, 0)])
def test_position_and_scale_go_into_the_frame(make, scale, shift):
    points = make("chair", count=5000)
    (shape, frame), (moved, moved_frame) = to_shape(points), to_shape(points * scale + shift)
    assert np.allclose(shape, moved, atol=1e-6)
    assert np.allclose((moved_frame.restore(moved) - shift) / scale, frame.restore(shape), atol=1e-5)


def test_strays_and_holes_are_ignored(make):
    points = make("table", count=5000)
    spoiled = np.concatenate([points, [[np.nan, 0, 0], [0, np.inf, 0], [500, 0, 0]]])
    assert np.array_equal(to_shape(spoiled)[0], to_shape(points)[0])


def test_a_densely_scanned_patch_does_not_take_over():
    rng = np.random.default_rng(0)
    floor, patch = rng.random((50_000, 3)) * (1, 1, 0), rng.random((100_000, 3)) * (0.2, 0.2, 0)
    assert to_shape(np.concatenate([floor, patch]))[1].center[:2] == pytest.approx([0.5, 0.5], abs=0.06)


@pytest.mark.parametrize("points", [np.empty((0, 3)), np.ones((9, 3)), np.full((9, 3), np.nan), np.eye(2)])
def test_what_has_no_shape_is_refused(points):
    with pytest.raises(ValueError, match="shape"):
        to_shape(points)


def test_tree_order_splits_each_cell_at_its_median():
    points = np.random.default_rng(0).random((2, POINTS, 3))
    ordered = tree_order(points)
    assert np.array_equal(np.sort(ordered, axis=1), np.sort(points, axis=1))
    for depth, axis in enumerate([2, 0, 1, 2]):
        halves = ordered[..., axis].reshape(2 << depth, 2, -1)
        assert (halves[:, 0].max(axis=1) <= halves[:, 1].min(axis=1)).all()


def test_a_cloud_with_y_up_has_the_shape_of_its_upright_copy(make):
    upright = make("chair") + np.array([5, 6, 7])
    lying = Rotation.from_euler("x", -90, degrees=True).apply(upright)
    shape, frame = to_shape(lying, up="y")
    assert np.allclose(shape, to_shape(upright)[0], atol=1e-6)
    assert KDTree(lying).query(frame.restore(shape))[0].max() < 1e-3
    assert np.allclose(frame.normalize(frame.restore(shape)), shape, atol=1e-6)
    with pytest.raises(ValueError, match="up must be"):
        to_shape(lying, up="x")


@pytest.mark.parametrize("suffix", [".obj", ".OFF", ".stl", ".glb", ".ply"])
def test_a_mesh_is_sampled_by_area(tmp_path, suffix):
    path = tmp_path / f"box{suffix}"
    trimesh.creation.box((1, 2, 4)).export(path, suffix[1:].lower())
    on_face = np.isclose(np.abs(to_cloud(path).positions), (0.5, 1, 2), atol=1e-9)
    assert on_face.mean(axis=0) == pytest.approx(np.array([8, 4, 2]) / 14, abs=0.02)


def test_polygons_are_cut_into_triangles():
    corners = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1)]
    faces = {"counts": np.array([4, 3]), "values": np.array([0, 1, 2, 3, 0, 1, 4])}
    points = to_cloud(pcac.Cloud(corners, metadata={"elements": {"face": {"vertex_indices": faces}}})).positions
    assert np.mean(points[:, 2] == 0) == pytest.approx(2 / 3, abs=0.02)


@pytest.mark.parametrize("name", ["bad.obj", "bad.off", "bad.stl", "bad.glb", "bad.ply"])
def test_a_bad_mesh_is_named(tmp_path, name):
    (tmp_path / name).write_bytes(b"no mesh")
    with pytest.raises((pcac.PcacError, ValueError), match=name):
        shape_of(tmp_path / name)


def test_a_folder_is_grouped_by_subfolder_and_bad_files_are_reported(folder):
    (folder / "broken.ply").write_text("ply")
    found = shapes.collect(folder)
    assert (found.names, found.groups) == (["TABLE.PCAC", "chair.pcac", "deep/plant.pcac"], [".", ".", "deep"])
    assert ["broken.ply" in reason for reason in found.skipped] == [True]


def test_training_never_sees_an_archives_test_split(tmp_path):
    points = np.random.default_rng(0).integers(-99, 99, (3, 50, 3), np.int16)
    np.savez(tmp_path / "a.npz", points=points, labels=[1, 0, 0], class_names=["x", "y"], is_test=[False, True, False])
    assert shapes.collect(tmp_path / "a.npz").groups == ["y", "x", "x"]
    assert shapes.collect(tmp_path / "a.npz", training=True).names == ["0", "2"]


@pytest.mark.parametrize(
    "arrays", [{"a": np.eye(3), "b": 1}, {"points": np.ones((2, 9, 3)), "labels": [1]}, {"points": [{}]}]
)
def test_a_wrong_archive_is_named(tmp_path, arrays):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises((pcac.PcacError, ValueError), match=r"a\.npz"):
        shapes.collect(tmp_path / "a.npz")
