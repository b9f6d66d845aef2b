import errno
import io
import struct

import laspy
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from pcac_plugin import formats
from pcac_plugin.model.cloud import Cloud
from pcac_plugin.model.errors import CorruptError, DataLossError

WKT = 'PROJCS["a long name ' + "x " * 1000 + '"]'


def read_with_laspy(path):
    return laspy.read(path, laz_backend=laspy.LazBackend.Lazrs)


@pytest.fixture
def survey(rng, save):
    """A file by laspy with random bits in every field, as its path."""

    def survey(point_format=3, suffix=".las", count=200):
        header = laspy.LasHeader(point_format=point_format)
        header.scales, header.offsets = [0.01, 0.001, 0.25], [5e5, 4e6, -3.3]
        header.add_extra_dim(laspy.ExtraBytesParams("echo width", "i2", scales=[0.1], offsets=[5.0]))
        header.add_extra_dim(laspy.ExtraBytesParams("triple", "3u1"))
        header.vlrs.append(laspy.vlrs.known.WktCoordinateSystemVlr(WKT))
        records = np.frombuffer(rng.bytes(count * header.point_format.size), header.point_format.dtype()).copy()
        data = io.BytesIO()
        las = laspy.LasData(header, laspy.PackedPointRecord(records, header.point_format))
        las.write(data, do_compress=suffix == ".laz", laz_backend=laspy.LazBackend.Lazrs)
        return save(data.getvalue(), suffix)

    return survey


@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format(point_format, survey, save):
    path = survey(point_format)
    cloud, las = formats.read(path), read_with_laspy(path)
    assert_array_equal(cloud.positions, las.xyz)
    for name in set(las.point_format.dimension_names) - {"X", "Y", "Z", "red", "green", "blue"}:
        assert_array_equal(cloud.attributes[name], np.asarray(las[name]))
    assert save(cloud, ".las").read_bytes() == path.read_bytes()
    if point_format >= 9:
        with pytest.raises(DataLossError, match="scanner_channel"):
            save(cloud, ".laz")
        las.scanner_channel = np.full(len(las), las.scanner_channel[0])
    assert read_with_laspy(save(cloud, ".laz", ["all"])).points.array.tobytes() == las.points.array.tobytes()


def test_a_changed_cloud_gets_a_true_header(survey, save):
    cloud = formats.read(survey(1))
    attributes = {name: values[:9] for name, values in cloud.attributes.items() if name != "echo width"}
    attributes |= {"colors": np.full((9, 3), 255, np.uint8), "height": np.arange(9) / 7}
    las = read_with_laspy(save(Cloud(cloud.positions[:9], attributes, cloud.metadata), ".laz"))
    assert (las.point_format.id, list(las.point_format.extra_dimension_names)) == (3, ["triple", "height"])
    assert_array_equal([las.header.mins, las.header.maxs], [las.xyz.min(axis=0), las.xyz.max(axis=0)])
    assert las.header.number_of_points_by_return[0] == (attributes["return_number"] == 1).sum()
    assert_array_equal(las["height"], attributes["height"])
    assert_array_equal(las["triple"], attributes["triple"])
    assert (las.red == 65535).all()


def test_a_class_too_large_for_its_bits_is_refused(survey, save):
    cloud = formats.read(survey(3))
    cloud.attributes["classification"][0] = 32
    with pytest.raises(DataLossError, match="'classification' in the 5 bits"):
        save(cloud, ".las")


@pytest.mark.parametrize("suffix", [".ply", ".pcd"])
def test_the_coordinate_system_survives_other_formats(suffix, survey, save, through):
    cloud = formats.read(survey(3))
    cloud.positions = np.round(cloud.positions / 1000, 2)
    other = through(cloud, suffix)
    assert other.metadata["crs"] == WKT
    las = read_with_laspy(save(other, ".las"))
    assert las.header.global_encoding.wkt
    assert las.header.vlrs.get("WktCoordinateSystemVlr")[0].string == WKT
    assert_array_equal(las.classification, cloud.attributes["classification"])
    assert not read_with_laspy(save(cloud, ".las", ["crs"])).header.vlrs.get("WktCoordinateSystemVlr")


def test_geotiff_keys_survive_ply(colored, save, through):
    keys = struct.pack("<8H", 1, 1, 0, 1, 3072, 0, 1, 2992)
    colored.metadata["crs"] = {"geotiff": {"34735": keys.hex()}}
    las = read_with_laspy(save(through(through(colored, ".las"), ".ply"), ".las"))
    assert (las.point_format.id, las.header.global_encoding.wkt) == (2, False)
    assert las.header.vlrs.get("GeoKeyDirectoryVlr")[0].geo_keys[0].value_offset == 2992


def test_decimal_positions_need_no_rounding(rng, save):
    positions = np.round(rng.uniform(0, 900, (500, 3)) + np.array([6e5, 5e6, 0]), 3)
    las = read_with_laspy(save(Cloud(positions), ".las"))
    assert las.header.scales.tolist() == [0.001] * 3
    assert_array_equal(np.round(las.xyz, 3), positions)


def test_other_positions_are_rounded_or_dropped_only_if_asked(rng, through):
    cloud = Cloud(np.vstack([rng.normal(size=(50, 3)), [np.nan] * 3]))
    with pytest.raises(DataLossError, match="'non-finite', 'rounding'"):
        through(cloud, ".las")
    found = through(cloud, ".las", ["rounding", "non-finite"])
    np.testing.assert_allclose(found.positions, cloud.positions[:50], 0, 1e-8)


def test_later_batches_may_lie_far_from_the_first(rng, save):
    batches = [Cloud(rng.uniform(0, 20, (50, 3)) + shift) for shift in (0, 9000)]
    formats.write_batches(file := io.BytesIO(), ".las", batches, 100, ["rounding"])
    found = read_with_laspy(save(file.getvalue(), ".las")).xyz
    np.testing.assert_allclose(found, np.vstack([batch.positions for batch in batches]), 0, 1e-5)


@pytest.mark.parametrize("suffix", [".las", ".laz"])
@pytest.mark.parametrize("claimed", [203, 2**32 - 1])
def test_a_false_count_raises(suffix, claimed, survey, save):
    data = bytearray(survey(3, suffix).read_bytes())
    data[107:111] = struct.pack("<I", claimed)
    with pytest.raises(CorruptError):
        formats.read(save(bytes(data), suffix))


def test_a_full_disk_is_reported_as_such(colored):
    class FullDisk(io.BytesIO):
        def write(self, data):
            if self.tell() + len(data) > 1000:
                raise OSError(errno.ENOSPC, "No space left on device")
            return super().write(data)

    with pytest.raises(OSError, match="No space"):
        formats.write(FullDisk(), ".laz", colored)
