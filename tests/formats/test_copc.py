"""COPC output, judged by laspy's reader and, where it is installed, by PDAL."""

import io
import json
import shutil
import subprocess

import laspy
import numpy as np
import pyproj
import pytest
from laspy.copc import Bounds, CopcReader, load_octree_for_query
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.formats.las import octree
from pcac_plugin.model.cloud import Cloud, rows

COUNT = 60_000
LOW, HIGH = np.array([500100.005, 4000200.005, 0]), np.array([500300.005, 4000250.005, 200])


@pytest.fixture(autouse=True)
def small_nodes(monkeypatch):
    """A deep tree, and temporary files, from few points."""
    monkeypatch.setattr(octree, "_LEAF_POINTS", 500)
    monkeypatch.setattr(octree, "_BUCKET_BYTES", 100_000)


@pytest.fixture
def terrain(rng):
    xy = rng.uniform(0, 1, (COUNT, 2)) ** 2 * [900, 400]
    positions = np.round(np.c_[xy + [5e5, 4e6], 100 + 9 * np.sin(xy[:, 0] / 50)], 2)  # noqa: RUF005
    attributes = {"gps_time": 3e8 + np.arange(COUNT), "colors": rng.integers(0, 256, (COUNT, 3), np.uint8)}
    return Cloud(positions, attributes | {"height": np.float32(xy[:, 1])}, {"crs": "EPSG:32610"})


def numbers(points):
    """Which of the terrain's points these are."""
    return np.sort(points.gps_time - 3e8).astype(int)


def inside(cloud):
    return np.flatnonzero(((cloud.positions >= LOW) & (cloud.positions <= HIGH)).all(axis=1))


def test_by_level_and_by_box(terrain, save):
    with CopcReader.open(save(terrain, ".copc.laz")) as reader:
        header, info = reader.header, reader.copc_info
        assert (str(header.version), header.point_format.id, header.parse_crs().to_epsg()) == ("1.4", 7, 32610)
        assert (info.gps_min, info.gps_max) == (3e8, 3e8 + COUNT - 1)
        assert_array_equal(numbers(reader.query(Bounds(LOW, HIGH))), inside(terrain))
        nodes = load_octree_for_query(reader.source, info, reader.root_page)
        levels = [reader.query(level=level) for level in range(1 + max(node.key.level for node in nodes))]
        assert len(levels) > 3
        assert_array_equal(np.sort(np.concatenate([numbers(points) for points in levels])), np.arange(COUNT))
        for node in nodes:
            points = reader._fetch_and_decompress_points_of_nodes([node])
            positions = np.c_[points.x, points.y, points.z]
            assert (node.bounds.mins - 1e-6 <= positions).all() and (positions <= node.bounds.maxs + 1e-6).all()
    cells = np.floor((terrain.positions - (info.center - info.halfsize)) / info.spacing)
    assert len(np.unique(cells[numbers(levels[0])], axis=0)) == len(levels[0]) == len(np.unique(cells, axis=0))


def test_copc_comes_back_as_copc(terrain, save):
    first = formats.read(save(terrain, ".copc.laz"))
    assert first.metadata["las"]["suffix"] == ".copc.laz"
    assert [formats.read(save(first, suffix)).metadata["las"]["suffix"] for suffix in (".las", ".laz")] == [
        ".las",
        ".laz",
    ]
    batches = [rows(first, slice(at, at + 7000)) for at in range(0, COUNT, 7000)]
    batches[0].metadata = first.metadata
    formats.write_batches(file := io.BytesIO(), ".copc.laz", batches, COUNT)
    points = CopcReader(io.BytesIO(file.getvalue())).query()
    order = np.argsort(points.gps_time)
    assert_array_equal(np.round(np.c_[points.x, points.y, points.z][order], 2), terrain.positions)
    assert_array_equal(points["height"][order], terrain.attributes["height"])
    assert_array_equal(points.red[order] // 257, terrain.attributes["colors"][:, 0])


@pytest.mark.parametrize("point_format", [0, 3, 5, 10])
def test_other_point_formats_are_converted(point_format, rng, save):
    header = laspy.LasHeader(point_format=point_format)
    header.add_crs(pyproj.CRS.from_epsg(2992))
    header.add_extra_dim(laspy.ExtraBytesParams("overlap" if point_format < 6 else "other", "u2"))
    records = np.frombuffer(rng.bytes(50 * header.point_format.size), header.point_format.dtype()).copy()
    laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format)).write(path := save(b"", ".las"))
    source, path = formats.read(path), save(formats.read(path), ".copc.laz")
    with CopcReader.open(path) as reader:
        assert reader.header.point_format.id in (6, 7, 8) and len(reader.query()) == 50
        assert reader.header.global_encoding.wkt and reader.header.parse_crs().to_epsg() == 2992
    found = formats.read(path)
    found.attributes["scan_angle_rank"] = np.rint(found.attributes["scan_angle"] * 0.006)
    assert_array_equal(found.positions, source.positions)
    for name, values in source.attributes.items():
        assert_array_equal(found.attributes.get(f"extra_{name}", found.attributes[name]), values)


@pytest.mark.parametrize(
    "positions", [np.empty((0, 3)), np.ones((1, 3)), np.r_[np.ones((3000, 3)), [[9e4, 0, 0]]]], ids=len
)
def test_none_one_or_many_copies(positions, save):
    with CopcReader.open(path := save(Cloud(positions), ".copc.laz")) as reader:
        assert len(reader.query()) == len(formats.read(path)) == len(positions)


@pytest.mark.skipif(not shutil.which("pdal"), reason="PDAL is not installed")
def test_pdal_reads_by_level_and_by_box(terrain, save):
    def read(**options):
        stages = [{"type": "readers.copc", "filename": str(path), **options}, str(output := save(b"", ".las"))]
        subprocess.run(["pdal", "pipeline", "--stdin"], input=json.dumps(stages), text=True, check=True)
        return numbers(laspy.read(output))

    with CopcReader.open(path := save(terrain, ".copc.laz")) as reader:
        assert_array_equal(read(resolution=reader.copc_info.spacing / 1.9), numbers(reader.query(level=range(2))))
    assert_array_equal(read(), np.arange(COUNT))
    assert_array_equal(
        read(bounds=f"({np.c_[LOW, HIGH].tolist()})".replace("[[", "[").replace("]]", "]")), inside(terrain)
    )
