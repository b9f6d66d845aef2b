"""Reading a file into Open3D and writing it back must not quietly lose what Open3D cannot hold."""

import numpy as np
import pytest

import pcac_plugin as pcac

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
