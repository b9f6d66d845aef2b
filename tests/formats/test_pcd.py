import struct

import lzf
import numpy as np
import pypcd4
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError


def header(fields, size, kind, count, points, data):
    lines = f"VERSION 0.7\nFIELDS {fields}\nSIZE {size}\nTYPE {kind}\nCOUNT {count}\nWIDTH {points}\nHEIGHT 1\n"
    return f"{lines}VIEWPOINT 0.0 0.0 0.0 1.0 0.0 0.0 0.0\nPOINTS {points}\nDATA {data}\n".encode()


@pytest.mark.parametrize("encoding", ["ascii", "binary", "binary_compressed"])
def test_grid_viewpoint_and_alpha(encoding, colored, save, rng):
    colored.attributes["alpha"] = rng.integers(0, 256, 300, np.uint8)
    colored.metadata = {"pcd": {"encoding": encoding}, "grid": [20, 15], "viewpoint": [1, 2, 3e30, 0, 1, 0, 0]}
    path = save(colored, ".pcd")
    other, found = pypcd4.PointCloud.from_path(path), formats.read(path)
    assert (other.metadata.width, other.metadata.height, other.metadata.data) == (20, 15, encoding)
    assert_array_equal(other.pc_data["rgba"] >> 24, colored.attributes["alpha"])
    assert_array_equal(other.pc_data["rgba"] >> 16 & 255, colored.attributes["colors"][:, 0])
    assert all(found.metadata[key] == colored.metadata[key] for key in ("grid", "viewpoint"))
    assert_array_equal(found.attributes["colors"], colored.attributes["colors"], strict=True)


def test_a_stale_grid_is_not_written(colored, through):
    colored.metadata["grid"] = [640, 480]
    assert "grid" not in through(colored, ".pcd").metadata


def test_compressed_fields_of_several_numbers_lie_as_in_pcl(save):
    data = struct.pack("<6f4H", 1, 2, 3, 4, 5, 6, 10, 11, 20, 21)
    packed = lzf.compress(data, 100)
    head = header("x y z bins", "4 4 4 2", "F F F U", "1 1 1 2", 2, "binary_compressed")
    cloud = formats.read(save(content := head + struct.pack("<II", len(packed), len(data)) + packed, ".pcd"))
    assert cloud.positions.tolist() == [[1, 3, 5], [2, 4, 6]]
    assert cloud.attributes["bins"].tolist() == [[10, 11], [20, 21]]
    assert save(cloud, ".pcd").read_bytes() == content


def test_padding_and_colors_that_are_nan_as_floats(save):
    head = header("x y z _ rgb _", "4 4 4 1 4 1", "F F F U F U", "1 1 1 4 1 2", 1, "binary")
    cloud = formats.read(save(content := head + struct.pack("<3f4xI2x", 1, 2, 3, 0xFF800102), ".pcd"))
    assert {name: values.tolist() for name, values in cloud.attributes.items()} == {"colors": [[128, 1, 2]]}
    assert save(cloud, ".pcd").read_bytes() == content
    cloud.metadata["pcd"]["encoding"] = "ascii"
    assert formats.read(save(cloud, ".pcd")).attributes["colors"].tolist() == [[128, 1, 2]]


def test_fine_colors_are_packed_only_if_rounding_is_allowed(through):
    cloud = Cloud(np.zeros((1, 3)), {"colors": np.uint16([[1000, 2000, 65535]])})
    assert through(cloud, ".pcd").attributes["colors"].tolist() == [[1000, 2000, 65535]]
    assert through(cloud, ".pcd", ["rounding"]).attributes["colors"].tolist() == [[4, 8, 255]]


def test_only_padding_may_follow_the_points(save):
    content = header("x y z", "4 4 4", "F F F", "1 1 1", 1, "binary") + struct.pack("<3f", 1, 2, 3)
    assert len(formats.read(save(content + bytes(3960), ".pcd"))) == 1
    with pytest.raises(CorruptError, match="count is too low"):
        formats.read(save(content + struct.pack("<3f", 4, 5, 6), ".pcd"))


def test_points_decides_where_width_and_height_are_zero(save):
    head = header("x y z", "4 4 4", "F F F", "1 1 1", 1, "ascii").replace(b"H 1\nHEIGHT 1", b"H 0\nHEIGHT 0")
    assert formats.read(save(head + b"1 2 3\n", ".pcd")).positions.tolist() == [[1, 2, 3]]


def test_ascii_digits_beyond_float32_are_kept(save):
    content = header("x y z", "4 4 4", "F F F", "1 1 1", 1, "ascii") + b"512345.67 5412345.23 88.12\n"
    cloud = formats.read(save(content, ".pcd"))
    assert cloud.positions.tolist() == [[512345.67, 5412345.23, 88.12]]
    assert save(cloud, ".pcd").read_bytes().endswith(content)


def test_doubles_go_back_as_they_came_but_new_ones_get_stand_ins(save):
    content = header("x y z a", "8 8 8 1", "F F F U", "1 1 1 2", 1, "binary") + struct.pack("<3d2x", 0.1, 5412345.23, 3)
    cloud = formats.read(save(content, ".pcd"))
    assert save(cloud, ".pcd").read_bytes() == content
    del cloud.metadata["pcd"]["as_stored"], cloud.metadata["pcd"]["vectors"]  # as in a .pcac file of release 1.0
    assert save(cloud, ".pcd").read_bytes() == content
    cloud = formats.read(save(header("x y z", "4 4 4", "F F F", "1 1 1", 1, "binary") + bytes(12), ".pcd"))
    cloud.positions = cloud.positions + np.float64([0.1, 0, 0])
    assert pypcd4.PointCloud.from_path(save(cloud, ".pcd")).metadata.size == (4, 4, 4, 8, 8, 8)


def test_a_pose_matrix_is_the_viewpoint(colored, save):
    colored.metadata["viewpoint"] = np.float64([[1, 0, 0, 5], [0, -1, 0, 6], [0, 0, -1, 7], [0, 0, 0, 1]])
    path = save(colored, ".pcd")
    assert pypcd4.PointCloud.from_path(path).metadata.viewpoint == (5, 6, 7, 0, 1, 0, 0)
    assert_array_equal(formats.read(path).metadata["viewpoint"], colored.metadata["viewpoint"])
