"""Every real file goes to its own format and back, directly and through .pcac, judged by other readers."""

import laspy
import numpy as np
import pye57
import pypcd4
import pytest
import trimesh
from numpy.testing import assert_array_equal

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.model.colors import white_level


@pytest.fixture(params=["directly", "through pcac"])
def copies(request, shared_data, save):
    """Pairs of a real file that matches a pattern, and its copy."""

    def copies(*patterns):
        paths = [path for pattern in patterns for path in sorted((shared_data / "raw").glob(pattern))]
        assert paths
        for path in paths:
            cloud = formats.read(path)
            if request.param == "through pcac":
                cloud = pcac.decode(pcac.encode(cloud, effort="fast"))
            yield path, save(cloud, formats.suffix_of(path))

    return copies


def ply_arrays(path):
    with path.open("rb") as file:
        elements = trimesh.exchange.ply.load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]
    return {(name, key): element["data"][key] for name, element in elements.items() for key in element["properties"]}


def test_ply(copies):
    for original, copy in copies("*.ply"):
        header = original.read_bytes().partition(b"end_header")[0]
        assert copy.read_bytes().startswith(header + b"end_header")
        if b"format ascii" in header:
            expected, found = ply_arrays(original), ply_arrays(copy)
            for key, values in expected.items():
                assert_array_equal(np.concatenate(found[key]), np.concatenate(values), strict=True)
        else:
            assert copy.read_bytes() == original.read_bytes()


def test_pcd(copies):
    for original, copy in copies("*.pcd"):
        expected, found = pypcd4.PointCloud.from_path(original), pypcd4.PointCloud.from_path(copy)
        assert found.metadata == expected.metadata
        assert found.pc_data.tobytes() == expected.pc_data.tobytes()


def test_las_and_sweeps_come_back_byte_for_byte(copies):
    for original, copy in copies("*.las", "*.bin"):
        assert copy.read_bytes() == original.read_bytes()


def las_facts(las):
    header = las.header
    records = [one for one in [*header.vlrs, *(header.evlrs or ())] if one.user_id != "copc"]
    names = [
        "version",
        "file_source_id",
        "uuid",
        "system_identifier",
        "generating_software",
        "creation_date",
        "point_count",
    ]
    arrays = header.scales, header.offsets, header.mins, header.maxs, header.number_of_points_by_return
    return (
        [getattr(header, name) for name in names] + [header.global_encoding.value, las.points.array.dtype],
        [array.tolist() for array in arrays],
        [(one.user_id, one.record_id, one.description, one.record_data_bytes()) for one in records],
    )


def test_laz(copies):
    for paths in copies("*.laz"):
        expected, found = (laspy.read(path, laz_backend=laspy.LazBackend.Lazrs) for path in paths)
        assert las_facts(found) == las_facts(expected)
        assert found.points.array.tobytes() == expected.points.array.tobytes()


def test_text(copies):
    for paths in copies("*.xyz", "*.pts", "*.csv", "*.txt"):
        expected, found = (path.read_text().replace(",", " ").splitlines() for path in paths)
        has_head = len(expected[0].split()) == 1 or expected[0][0].isalpha()
        assert found[:has_head] == expected[:has_head]
        assert_array_equal(np.loadtxt(found[has_head:]), np.loadtxt(expected[has_head:]))


def test_las_values_are_those_that_laspy_reads(shared_data):
    for path in sorted((shared_data / "raw").glob("*.las")):
        cloud, las = formats.read(path), laspy.read(path)
        assert_array_equal(cloud.positions, las.xyz)
        for name in set(las.point_format.dimension_names) - {"X", "Y", "Z", "red", "green", "blue"}:
            assert_array_equal(cloud.attributes[name], np.asarray(las[name]))


def test_packed_colors_are_those_that_pypcd4_reads(shared_data):
    path = shared_data / "raw" / "open3d_fragment.pcd"
    expected = pypcd4.PointCloud.decode_rgb(pypcd4.PointCloud.from_path(path).pc_data["rgb"].copy())
    assert_array_equal(formats.read(path).attributes["colors"], expected)


def test_e57_values_are_those_that_pye57_reads(shared_data):
    path = shared_data / "raw" / "ColouredCubeFloat.e57"
    with pye57.E57(str(path)) as file:
        scan = file.read_scan_raw(0)
    cloud = formats.read(path)
    assert_array_equal(cloud.positions.T, [scan[f"cartesian{axis}"] for axis in "XYZ"])
    assert_array_equal(cloud.attributes["colors"].T, [scan[f"color{name}"] for name in ("Red", "Green", "Blue")])


def white_of(cloud):
    return white_level(cloud.attributes["colors"], cloud.full_color())


@pytest.mark.parametrize("suffix", [".ply", ".pcd", ".las", ".csv"])
def test_small_files_convert(shared_data, through, suffix):
    for path in sorted((shared_data / "raw").iterdir()):
        if path.stat().st_size < 300_000:
            cloud = formats.read(path)
            other = through(cloud, suffix, ["all"])
            np.testing.assert_allclose(other.positions, cloud.positions, *[1e-7 * (suffix == ".las")] * 2)
            if "colors" in cloud.attributes:
                expected, found = (one.attributes["colors"] / white_of(one) for one in (cloud, other))
                np.testing.assert_allclose(found, expected, atol=1e-6)
            assert len(other.attributes) >= len(cloud.attributes)


@pytest.mark.parametrize(
    ("name", "wrong"), [("nuscenes_lidar_top.pcd.bin", [3, 4, 6, 8, 10]), ("kitti_000000.bin", [3, 5, 6, 8])]
)
def test_sweeps_refuse_a_wrong_count(shared_data, save, name, wrong):
    path = save((shared_data / "raw" / name).read_bytes()[: 480 * 1000], ".bin")  # a size that every count divides
    for count in wrong:
        with pytest.raises(pcac.PcacError, match=f"columns={5 if 4 in wrong else 4}"):
            formats.read(path, count)
