"""Reading a file into Open3D and writing it back must not quietly lose what Open3D cannot hold."""

import numpy as np
import pytest

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.open3d_io import overwriting

POINTS = np.random.default_rng(6).normal(size=(6, 3))
WKT = 'PROJCS["NAD83 / UTM zone 10N"]'
LAS = {"vlrs": [{"user": "LASF_Projection", "id": 2112, "description": "", "data": WKT.encode()}]}
FACES = {"face": {"vertex_indices": np.array([[0, 1, 2]], np.int32)}}


@pytest.mark.parametrize(
    ("attributes", "metadata", "name"),
    [
        ({"intensity": np.arange(6)}, {}, "intensity"),
        ({"colors": np.zeros((6, 4), np.uint8)}, {}, "colors"),
        ({}, {"las": LAS}, "crs"),
        ({}, {"elements": FACES}, "face"),
        ({}, {"grid": [3, 2]}, "grid"),
        ({}, {"operator": "night shift"}, "operator"),
    ],
)
def test_a_loss_is_refused_by_name_until_asked_for(o3d, path, attributes, metadata, name):
    pcac.write(path, pcac.Cloud(POINTS, attributes, metadata))
    before, cloud = path.read_bytes(), o3d.io.read_point_cloud(path)
    for write in (o3d.io.write_point_cloud, pcac.write_point_cloud):
        with pytest.raises(pcac.PcacError, match=f"{path.name}.*lose '{name}'"):
            write(path, cloud, drop=["something else"])
    assert path.read_bytes() == before
    o3d.io.write_point_cloud(path, cloud, drop=[name])
    assert (pcac.read(path).attributes, pcac.read(path).metadata) == ({}, {})


def test_the_tensor_class_keeps_attributes_but_not_the_coordinate_system(o3d, path):
    pcac.write(path, pcac.Cloud(POINTS, {"intensity": np.arange(6)}, {"crs": WKT}))
    cloud = o3d.t.io.read_point_cloud(path)
    with pytest.raises(pcac.PcacError, match=r"lose 'crs'\."):
        o3d.t.io.write_point_cloud(path, cloud)
    o3d.t.io.write_point_cloud(path, cloud, drop="crs")
    with pytest.raises(pcac.PcacError, match=r"lose 'intensity'\."):
        o3d.t.io.write_point_cloud(path, type(cloud).from_legacy(cloud.to_legacy()))


def test_a_pipeline_can_be_allowed_to_lose_everything(o3d, path, legacy):
    pcac.write(path, pcac.Cloud(POINTS, {"intensity": np.arange(6)}, {"crs": WKT}))
    pcac.register(drop="all")
    o3d.io.write_point_cloud(path, legacy)
    assert pcac.info(path).count == 300


def test_the_file_is_guarded_under_any_name(o3d, path, legacy):
    pcac.write(path, pcac.Cloud(POINTS, {"intensity": np.arange(6)}))
    with pytest.raises(pcac.PcacError, match="intensity"):
        o3d.io.write_point_cloud(path.rename(path.with_suffix(".dat")), legacy, "pcac")


def test_what_open3d_can_hold_is_the_users_to_replace(o3d, path, legacy):
    pcac.write(path, pcac.Cloud(POINTS, {"normals": POINTS}, {"ply": {"comments": ["comment made by a scanner"]}}))
    legacy.normals.clear()
    o3d.io.write_point_cloud(path, legacy)
    assert "normals" not in pcac.info(path).attributes


@pytest.mark.parametrize("content", [b"", b"junk"])
def test_a_placeholder_is_simply_replaced(o3d, path, legacy, content):
    path.write_bytes(content)
    o3d.io.write_point_cloud(path, legacy)
    assert pcac.info(path).count == 300


@pytest.mark.parametrize("suffix", [".laz", ".las", ".ply", ".pcd", ".csv", ".bin", ".pts"])
def test_every_format_is_guarded(tmp_path, suffix):
    path, positions = tmp_path / f"tile{suffix}", POINTS.round(2).astype(np.float32)
    pcac.write(path, pcac.Cloud(positions, {"intensity": np.arange(6, dtype=np.uint16)}))
    before, cloud = path.read_bytes(), pcac.read_point_cloud(path, tensor=True)
    with pytest.raises(pcac.DataLossError, match=r"lose 'intensity'\."):
        pcac.write_point_cloud(path, cloud.to_legacy())
    assert path.read_bytes() == before
    pcac.write_point_cloud(path, cloud)
    for _ in range(2):  # as a script that is run again
        pcac.write_point_cloud(path, cloud.to_legacy(), drop="intensity")
    pcac.write_point_cloud(path, cloud.to_legacy())  # the fields that a format always has are empty now


@pytest.mark.parametrize("suffix", [".pcac", *(suffix for suffix in formats.WRITABLE if suffix != ".spz")])
def test_a_cloud_may_always_replace_its_own_file(tmp_path, tensor, suffix):
    tensor.point.intensity, tensor.point.Ring = np.linspace(0, 1, 300), np.arange(300)
    tensor.point.normals = np.eye(3)[np.arange(300) % 3]
    pcac.write_point_cloud(tmp_path / f"a{suffix}", tensor, drop="all")
    overwriting.refuse_losses(str(tmp_path / f"a{suffix}"), pcac.from_open3d(tensor), drop=[])


def test_a_field_that_is_used_only_late_in_a_file_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("pcac_plugin.api.foreign.BATCH_POINTS", 2)
    path = tmp_path / "tile.laz"
    pcac.write(path, pcac.Cloud(POINTS.round(2), {"classification": np.uint8([0, 0, 0, 0, 0, 2])}, {"crs": WKT}))
    with pytest.raises(pcac.DataLossError, match=r"lose 'classification', 'crs'\."):
        pcac.write_point_cloud(path, pcac.read_point_cloud(path))


def test_a_table_that_needs_columns_is_guarded_too(tmp_path):
    path = tmp_path / "trees.txt"
    path.write_text("1 2 3 oak\n4 5 6 elm\n")
    with pytest.raises(pcac.DataLossError, match="unknown"):
        pcac.write_point_cloud(path, pcac.read_point_cloud(path, columns="x,y,z,_"))


def test_metadata_that_is_passed_is_stored_and_so_not_lost(o3d, path, legacy, tensor):
    pcac.write(path, pcac.Cloud(POINTS, metadata={"crs": WKT}))
    box = o3d.geometry.TriangleMesh.create_box()
    writes = [
        (o3d.io.write_point_cloud, legacy),
        (o3d.io.write_triangle_mesh, box),
        (o3d.t.io.write_point_cloud, tensor),
    ]
    for write, geometry in writes:
        write(path, geometry, metadata={"crs": WKT}, drop="face" if geometry is tensor else ())
        assert pcac.read(path).metadata["crs"] == WKT
    pcac.register(metadata={"site": 7})
    assert pcac.decode(o3d.io.write_point_cloud_to_bytes(legacy, "mem::pcac")).metadata == {"site": 7}


def test_a_misspelt_drop_does_not_let_an_attribute_through(o3d, path, tensor):
    with pytest.raises(ValueError, match="to leave out 'intensity'"):
        o3d.t.io.write_point_cloud(path, tensor, drop="intensty")
    assert not path.exists()
