"""What we write, as Open3D's two classes, pypcd4 and laspy read it."""

import laspy
import numpy as np
import open3d as o3d
import pypcd4
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import DataLossError

KINDS = [".ply", "ascii.ply", "binary_big_endian.ply", ".pcd", "ascii.pcd", "binary_compressed.pcd"]
COLOR_FORMS = [("u1", 255), ("i8", 255), ("u2", 255), ("u2", 4095), ("u2", 65535), ("f4", 1), ("f8", 1), ("f8", 255)]


@pytest.fixture
def save_as(save):
    """Write a cloud as a kind of file such as "ascii.pcd"."""

    def save_as(cloud, kind, drop=()):
        encoding, suffix = kind.split(".")
        metadata = cloud.metadata | ({suffix: {"encoding": encoding}} if encoding else {})
        return save(Cloud(cloud.positions, cloud.attributes, metadata, cloud.color_range), f".{suffix}", drop)

    return save_as


def in_open3d(path):
    """The file as a legacy cloud, by way of each class."""
    tensor = o3d.t.io.read_point_cloud(str(path)).to_legacy()
    return [tensor] if path.suffix == ".npz" else [tensor, o3d.io.read_point_cloud(str(path))]


def assert_same(found, cloud):
    assert_array_equal(found.positions, cloud.positions, strict=True)
    assert found.attributes.keys() == cloud.attributes.keys()
    for name, values in cloud.attributes.items():
        assert_array_equal(found.attributes[name], values, strict=True)


def unit_vectors(rng, count):
    vectors = rng.normal(size=(count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


@pytest.mark.parametrize("kind", [*KINDS, ".npz"])
@pytest.mark.parametrize(("dtype", "full"), COLOR_FORMS)
def test_open3d_sees_positions_colors_and_normals(kind, dtype, full, rng, save_as):
    colors = (rng.random((200, 3)) * full).astype(dtype)
    cloud = Cloud(rng.normal(size=(200, 3)), {"colors": colors, "normals": unit_vectors(rng, 200)})
    path = save_as(cloud, kind)
    for other in in_open3d(path):
        assert_allclose(other.points, cloud.positions, 1e-7)
        assert_allclose(other.normals, cloud.attributes["normals"], 1e-7)
        assert_allclose(other.colors, colors / full, atol=0.501 / 255)
    if full != 255 or dtype in ("u1", "f8"):
        assert_same(formats.read(path), cloud)
    assert save_as(formats.read(path), path.suffix).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("suffix", [".xyz", ".xyzn", ".xyzrgb", ".pts"])
@pytest.mark.parametrize("is_primary", [False, True])
def test_open3d_reads_text(suffix, is_primary, colored, save, rng):
    if is_primary:  # which could be normals
        colored.attributes["colors"] = np.eye(3, dtype=np.uint8)[rng.integers(0, 3, 300)]
    if suffix == ".xyzn":
        colored.attributes = {"normals": rng.normal(size=(300, 3))}
    path = save(colored, suffix)
    assert formats.read(path).attributes.keys() == colored.attributes.keys()
    for other in in_open3d(path):
        assert_array_equal(other.points, colored.positions)
        if suffix in (".xyzrgb", ".pts"):
            assert_allclose(other.colors, colored.attributes["colors"] / 255, atol=1e-6)


@pytest.mark.parametrize("kind", [".ply", ".pcd"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f4", "f8"])
def test_the_tensor_class_sees_every_type(kind, dtype, save_as):
    values = np.array([0, 1, min(np.iinfo(dtype).max, 2**40) if dtype[0] != "f" else 0.1], dtype)
    attributes = {"value": values, "scale_x": values, "pair": np.c_[values, values[::-1]]}
    cloud = Cloud(np.arange(9).reshape(3, 3).astype(dtype), attributes)
    path = save_as(cloud, kind)
    point = o3d.t.io.read_point_cloud(str(path)).point
    assert point["value"].numpy().ravel().tolist() == values.tolist()
    assert point["pair__1"].numpy().ravel().tolist() == values[::-1].tolist()
    for other in in_open3d(path):
        assert_array_equal(other.points, cloud.positions)
    assert_same(formats.read(path), cloud)


def test_a_pcd_has_the_types_of_pcls_points(rng, save):
    attributes = {"colors": rng.random((50, 3)), "normals": unit_vectors(rng, 50), "intensity": np.arange(50)}
    cloud = Cloud(rng.random((50, 3)), attributes)
    other = pypcd4.PointCloud.from_path(save(cloud, ".pcd")).pc_data
    usual = ["x", "y", "z", "rgb", "normal_x", "normal_y", "normal_z", "intensity"]
    assert {other.dtype[name] for name in usual} == {np.dtype(np.float32)}
    assert_array_equal(other["intensity"], attributes["intensity"])
    assert_array_equal(other["exact_positions__2"], cloud.positions[:, 2])
    assert list(pypcd4.PointCloud.from_path(save(cloud, ".pcd", ["rounding"])).fields) == usual


@pytest.mark.parametrize(("origin", "size"), [([512345, 5412345, 88], 900), ([-122.3, 47.6, 20], [0.01, 0.01, 50])])
def test_map_coordinates_do_not_fit_a_pcd_unasked(origin, size, rng, save):
    cloud = Cloud(origin + rng.random((50, 3)) * size)
    with pytest.raises(DataLossError, match=r"\.ply and \.laz hold them.*rounding"):
        save(cloud, ".pcd")
    path = save(cloud, ".pcd", ["rounding"])
    assert_same(formats.read(path), cloud)
    for other in in_open3d(path):
        assert_allclose(other.points, cloud.positions, 1e-7)


def test_a_point_that_another_program_moved_stays_moved(rng, save):
    cloud = Cloud(rng.random((4, 3)))
    content = save(cloud, ".pcd").read_bytes()
    moved = content.replace(np.float32(cloud.positions[2, 0]).tobytes(), np.float32(8.5).tobytes())
    cloud.positions[2, 0] = 8.5
    assert_same(formats.read(save(moved, ".pcd")), cloud)


@pytest.mark.parametrize(("dtype", "full"), COLOR_FORMS)
def test_laspy_sees_the_colors(dtype, full, colored, save, rng):
    colors = (rng.random((300, 3)) * full).astype(dtype)
    las = laspy.read(save(Cloud(colored.positions, {"colors": colors}), ".las", ["rounding"]))
    assert_array_equal(las.xyz, colored.positions)
    assert_allclose(np.c_[las.red, las.green, las.blue] / 65535, colors / full, atol=1e-5)
