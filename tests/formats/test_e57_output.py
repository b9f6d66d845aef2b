"""E57 output, judged by libE57Format's own reading of the source and of the copy."""

import io

import numpy as np
import pye57
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pye57 import libe57
from pye57.utils import get_fields, get_node

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.formats.e57 import tree
from pcac_plugin.formats.e57.prototype import CARTESIAN, COLORS, NORMALS, SPHERICAL, Encoding
from pcac_plugin.model import crs
from pcac_plugin.model.cloud import Cloud

COUNT = 60
POSE = {"rotation": {"w": 0.5, "x": 0.1, "y": -0.7, "z": 0.5}, "translation": {"x": 5e5, "y": 4e6, "z": 90.5}}
PHOTOGRAPH = {
    "guid": "p",
    "associatedData3DGuid": "a",
    "pinholeRepresentation": {"jpegImage": b"\xff\xd8", "imageWidth": 2},
}


def dump(node):
    """Everything under a node, with the stored numbers and the prototypes of its tables."""
    if isinstance(node, libe57.StructureNode):
        return {name: dump(get_node(node, name)) for name in get_fields(node)}
    if isinstance(node, libe57.VectorNode):
        return [dump(get_node(node, at)) for at in range(node.childCount())]
    if isinstance(node, libe57.BlobNode):
        return node.read_buffer().tobytes()
    if not isinstance(node, libe57.CompressedVectorNode):
        return node.value()
    record, buffers, columns = libe57.StructureNode(node.prototype()), libe57.VectorSourceDestBuffer(), {}
    for name in get_fields(record):
        leaf, array = get_node(record, name), np.zeros(node.childCount() + 1)
        buffers.append(libe57.SourceDestBuffer(node.destImageFile(), name, array, len(array), True, False))
        columns[name] = ((type(leaf), leaf.minimum(), leaf.maximum()), array[:-1])
    if node.childCount():
        reader = node.reader(buffers)
        reader.read()
        reader.close()
    return columns


def contents(path):
    with pye57.E57(str(path)) as file:
        return dump(file.root)


@pytest.fixture
def site(rng, tmp_path):
    """Three scans that are stored in different ways, and a photograph."""

    def whole(low, high):
        return Encoding("integer", low, high), rng.integers(low, high + 1, COUNT)

    def real(kind, low, high):
        return Encoding(kind), rng.uniform(low, high, COUNT).astype("f4" if kind == "single" else "f8")

    def scaled(low, high, scale):
        return Encoding("scaled", low, high, scale), rng.integers(low, high, COUNT) * scale

    limits = {f"{name}{end}": at for name in COLORS for end, at in (("Minimum", 10), ("Maximum", 1000))}
    lines = {
        "idElementValue": np.arange(6, dtype="u1"),
        "startPointIndex": np.arange(6) * 10,
        "pointCount": np.full(6, 10),
    }
    grouping = {"groupingByLine": {"idElementName": "columnIndex", "groups": {tree.RECORDS: lines}}}
    first = {name: scaled(-90000, 90000, 1e-4) for name in CARTESIAN} | {name: whole(10, 1000) for name in COLORS}
    first |= {name: real("single", -1, 1) for name in NORMALS} | {"cartesianInvalidState": whole(0, 2)}
    first |= {"columnIndex": (Encoding("integer", 0, 5), np.arange(COUNT) // 10), "acme:echoWidth": whole(-5, 5)}
    second = dict(zip(SPHERICAL, [scaled(1, 9999, 1e-3), scaled(0, 6283, 1e-3), real("single", -1, 1)], strict=True))
    second |= {"sphericalInvalidState": whole(0, 2), "intensity": whole(-2048, 2047)} | {
        one: whole(0, 255) for one in COLORS
    }
    third = {name: real("double", -9, 9) for name in CARTESIAN} | {"intensity": real("single", 0, 1)}
    headers = [
        {"guid": "a", "name": "Süd <1> ]]>", "pose": POSE, "colorLimits": limits, "pointGroupingSchemes": grouping},
        {"guid": "b", "pose": POSE, "acme:log": {tree.RECORDS: {"acme:tilt": np.array([0.5, 0.25])}}},
        {
            "guid": "c",
            "intensityLimits": {"intensityMinimum": 0.0, "intensityMaximum": 1.0},
            "cartesianBounds": {f"{a}{end}": at for a in "xyz" for end, at in (("Minimum", -9.0), ("Maximum", 9.0))},
        },
    ]
    with pye57.E57(str(path := tmp_path / "site.e57"), "w") as file:
        file.image_file.extensionsAdd("acme", "urn:acme")
        tree.add(get_node(file.root, "images2D"), None, PHOTOGRAPH)
        for header, columns in zip(headers, [first, second, third], strict=True):
            prototype, block = ({name: pair[at] for name, pair in columns.items()} for at in (0, 1))
            tree.add_table(tree.add(file.data3d, None, header), "points", prototype, [block])
    return path


@pytest.mark.parametrize("way", ["whole", "through pcac", "in batches"])
def test_an_e57_comes_back_as_it_was(way, site, save):
    if way == "in batches":
        formats.write_batches(file := io.BytesIO(), ".e57", formats.read_batches(site, 25), 3 * COUNT)
        copy = save(file.getvalue(), ".e57")
    else:
        cloud = formats.read(site)
        copy = save(cloud if way == "whole" else pcac.decode(pcac.encode(cloud, effort="fast")), ".e57")
    found, expected = contents(copy), contents(site)
    del expected["coordinateMetadata"]  # which is empty
    for root in (found, expected):
        elevation = root["data3D"][1]["points"].pop("sphericalElevation")
        root["elevation"] = np.round(elevation[1], 5)
    np.testing.assert_equal(found, expected)
    with pye57.E57(str(copy)) as file:
        assert "urn:acme" in map(file.image_file.extensionsUri, range(file.image_file.extensionsCount()))


def test_an_edited_e57_is_true_to_its_points(site, rng, save):
    cloud = formats.read(site)
    cloud = cloud.take(rng.permutation(np.flatnonzero((cloud.attributes["scan"] != 1) & (cloud.positions[:, 0] > 0))))
    cloud.positions[:, 2] += 1e-5 + 50
    cloud.attributes["intensity"] *= 3
    cloud.attributes["colors"] //= 7
    found = formats.read(path := save(cloud, ".e57"))
    cloud = cloud.take(np.argsort(cloud.attributes["scan"], kind="stable"))
    assert_allclose(found.positions, cloud.positions, 0, 1e-8)
    for name in cloud.attributes.keys() - {"invalid_coordinates"}:
        assert_allclose(found.attributes[name], cloud.attributes[name], 0, 1e-12)
    first, second, third = contents(path)["data3D"]
    assert "pointGroupingSchemes" not in first and len(second["points"]["sphericalRange"][1]) == 0
    assert third["cartesianBounds"]["zMinimum"] == third["points"]["cartesianZ"][1].min() > 40
    assert third["intensityLimits"]["intensityMaximum"] == third["points"]["intensity"][1].max() > 1


def test_an_e57_as_release_1_0_0_kept_it(site, through):
    cloud = formats.read(site)
    del cloud.metadata["e57"]["scans"], cloud.metadata["e57"]["extensions"], cloud.attributes["invalid_coordinates"]
    found = through(cloud, ".e57")
    assert_allclose(found.positions, cloud.positions, 0, 1e-8)
    assert_array_equal(found.attributes["colors"], cloud.attributes["colors"])
    assert (found.metadata["images"], found.metadata["e57"]["data3D"][0]["pose"]) == ([PHOTOGRAPH], POSE)


def test_any_cloud_can_be_an_e57(colored, rng, save):
    colored.positions[7] = np.nan
    colored.attributes |= {"intensity": rng.random(300, "f4"), "normals": rng.random((300, 3)), "scan": np.arange(300)}
    colored.attributes |= {"2 a.b%é": rng.integers(0, 9, (300, 2, 2), "i2"), "_Time": rng.integers(0, 2**63, 300, "u8")}
    colored.attributes["intensity"][:2] = np.nan, np.inf
    colored.metadata = {"crs": "EPSG:32610", "operator": "night shift"}
    found = formats.read(path := save(colored, ".e57"))
    assert_array_equal(found.positions, colored.positions, strict=True)
    for name, values in colored.attributes.items():
        assert_array_equal(found.attributes[name], values, strict=True)
    assert (crs.describe(found.metadata)["epsg"], found.metadata["operator"]) == (32610, "night shift")
    with pye57.E57(str(path)) as file:
        scan = file.read_scan(0, colors=True, intensity=True, transform=False)
    assert_array_equal(scan["colorGreen"], np.delete(colored.attributes["colors"][:, 1], 7))


@pytest.mark.parametrize(("factor", "top"), [(1 / 255, 255), (256, 255), (257, 255), (255, 65535)])
def test_colors_are_8_bit_if_that_is_exact(factor, top, colored, through):
    levels = colored.attributes["colors"].astype(np.uint16)
    found = through(Cloud(colored.positions, {"colors": levels * factor}), ".e57")
    assert_array_equal(found.attributes["colors"], levels if top == 255 else levels * factor)
    assert found.color_range == top


def test_las_keeps_its_grid(colored, through):
    las = through(colored, ".las")
    found = through(las, ".e57")
    assert_allclose(found.positions, las.positions, 1e-15)
    assert found.metadata["e57"]["scans"][0]["prototype"]["cartesianX"]["kind"] == "scaled"


def test_what_e57_cannot_hold_is_refused(save):
    with pytest.raises(pcac.DataLossError, match="'id'"):
        save(Cloud([[0, 0, 0]], {"id": np.uint64([2**64 - 1])}), ".e57")
    with pytest.raises(pcac.DataLossError, match="'positions'"):
        save(Cloud([[0, 0, 2**60 + 1]]), ".e57")


def test_no_points(through):
    assert through(Cloud(np.empty((0, 3)), {"intensity": np.empty(0)}), ".e57").attributes["intensity"].shape == (0,)


@pytest.mark.parametrize("scan_count", [1, 2])
def test_ptx_comes_back_as_e57(scan_count, save):
    frame = "0 0 0\n1 0 0\n0 1 0\n0 0 1\n0.866025 0.5 0 0\n-0.5 0.866025 0 0\n0 0 1 0\n10 20 30 1\n"
    points = "1 2 3 0.25 9 8 7\n0 0 0 0.5 0 0 0\n" + "4 5 6 0.75 1 2 3\n" * 4
    cloud = formats.read(save(f"3\n2\n{frame}{points}" * scan_count, ".ptx"))
    assert_allclose(formats.read(path := save(cloud, ".e57")).positions, cloud.positions, 1e-14)
    scans = contents(path)["data3D"]
    assert len(scans) == scan_count
    assert_allclose(
        list(scans[-1]["pose"]["rotation"].values()), [np.cos(np.pi / 12), 0, 0, np.sin(np.pi / 12)], 0, 1e-6
    )
    stored = {name: values.tolist() for name, (_, values) in scans[-1]["points"].items()}
    assert_allclose(stored["cartesianX"], [1, 0, 4, 4, 4, 4], 0, 1e-5)
    assert (stored["rowIndex"], stored["columnIndex"]) == ([0, 1] * 3, [0, 0, 1, 1, 2, 2])
    assert (stored["cartesianInvalidState"][:2], stored["colorRed"][0], stored["intensity"][0]) == ([0, 2], 9, 0.25)
