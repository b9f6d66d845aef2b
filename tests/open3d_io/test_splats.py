"""Gaussian splats, which Open3D 0.19 and 0.20 hold differently. Open3D's own PLY reader is the oracle."""

import numpy as np
import open3d
import pytest
from open3d_io.open3d_arrays import arrays, bits

import pcac_plugin as pcac

SHAPES = {"f_dc": (3,), "f_rest": (15, 3), "opacity": (1,), "scale": (3,), "rot": (4,)}


@pytest.fixture
def ply(tmp_path):
    counts = {"f_dc": 3, "f_rest": 45, "scale": 3, "rot": 4}
    names = ["x", "y", "z", "opacity", *(f"{stem}_{i}" for stem, count in counts.items() for i in range(count))]
    header = ["ply", "format binary_little_endian 1.0", "element vertex 50", *map("property float {}".format, names)]
    values = np.random.default_rng(5).normal(size=(50, len(names))).astype("<f4")
    file = tmp_path / "splats.ply"
    file.write_bytes("\n".join([*header, "end_header\n"]).encode() + values.tobytes())
    return file


def assert_close(actual, expected):
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(actual[name], values, rtol=3e-7, atol=2e-7, err_msg=name, strict=True)


@pytest.mark.parametrize("convention", ["log", "linear"])
def test_either_convention_opens_as_the_ply_does(o3d, path, ply, convention):
    cloud = pcac.read(ply)
    if convention == "linear":
        cloud.attributes["scale"], cloud.metadata["splat_scale"] = np.exp(cloud.attributes["scale"]), "linear"
    pcac.write(path, cloud)
    assert_close(arrays(o3d.t.io.read_point_cloud(path)), arrays(o3d.t.io.read_point_cloud(ply)))
    assert bits(o3d.io.read_point_cloud(path)) == bits(o3d.io.read_point_cloud(ply))
    flags = 1 if open3d.__version__.startswith("0.19") else 9
    assert int(o3d.io.read_file_geometry_type(str(path))) == flags


def test_splats_from_open3d_come_back_bit_for_bit_and_record_their_convention(o3d, path, ply):
    splats = o3d.t.io.read_point_cloud(ply)
    o3d.t.io.write_point_cloud(path, splats)
    assert bits(o3d.t.io.read_point_cloud(path)) == bits(splats)
    stored = pcac.read(path)
    assert {name: values.shape[1:] for name, values in stored.attributes.items()} == SHAPES
    assert stored.metadata == {"splat_scale": "log" if open3d.__version__.startswith("0.19") else "linear"}
    pcac.write(path.with_suffix(".ply"), stored)
    assert_close(pcac.read(path.with_suffix(".ply")).attributes, pcac.read(ply).attributes)


def test_splats_can_be_edited_in_place_by_the_tensor_class_only(o3d, path, ply):
    pcac.write(path, pcac.read(ply))
    assert o3d.t.io.write_point_cloud(path, o3d.t.io.read_point_cloud(path))
    with pytest.raises(pcac.PcacError, match="f_rest"):
        o3d.io.write_point_cloud(path, o3d.io.read_point_cloud(path))
