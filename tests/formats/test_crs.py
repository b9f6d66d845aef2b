"""Coordinate systems: how they are understood, and what becomes of them in LAS."""

import struct

import laspy
import numpy as np
import pyproj
import pytest

from pcac_plugin import formats
from pcac_plugin.model import crs, geotiff

UTM_10N = pyproj.CRS.from_epsg(32610)
SPELLINGS = [
    "EPSG:32610",
    "epsg:32610",
    32610,
    "32610",
    UTM_10N,
    UTM_10N.to_wkt(),
    UTM_10N.to_json_dict(),
    UTM_10N.name,
]


def keys(values):
    """GeoTIFF keys as metadata holds them."""
    doubles = [value for value in values.values() if isinstance(value, float)]
    directory = struct.pack("<4H", 1, 1, 0, len(values))
    for key, value in values.items():
        place = (34736, 1, doubles.index(value)) if isinstance(value, float) else (0, 1, value)
        directory += struct.pack("<4H", key, *place)
    return geotiff.from_tags({34735: directory, 34736: np.array(doubles, "<f8").tobytes()})


@pytest.mark.parametrize("stated", [*SPELLINGS, keys({3072: 32610, 3076: 9001})], ids=lambda one: str(one)[:12])
def test_every_spelling_is_described(stated):
    found = crs.describe({"crs": stated})
    assert (found["name"], found["epsg"]) == ("WGS 84 / UTM zone 10N", 32610)
    assert pyproj.CRS(found["wkt"]).to_epsg() == 32610
    assert crs.same({"crs": stated}, {"crs": "EPSG:32610"})
    assert not crs.same({"crs": stated}, {"crs": "EPSG:32611"})
    assert not crs.same({"crs": stated}, {})


@pytest.mark.parametrize(("stated", "name"), [("foo", "foo"), ('PROJCS["site"]', "site"), (keys({1024: 1}), "unnamed")])
def test_an_unknown_system_has_only_its_name(stated, name):
    assert crs.parse({"crs": stated}) is None
    assert (crs.describe({"crs": stated})["name"], crs.describe({"crs": stated})["epsg"]) == (name, None)


OREGON_FEET = {3075: 8, 3076: 9002, 3078: 43.0, 3079: 45.5, 3084: -120.5, 3085: 41.75, 3086: 400000 / 0.3048, 3087: 0.0}


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ({1024: 1, 2048: 4269, 3072: 32767} | OREGON_FEET, 2992),
        ({3072: 2991, 3076: 9002}, 2992),
        ({1024: 1, 2050: 6326, 3072: 32767, 3074: 16010}, 32610),
        ({1024: 1, 2048: 4326, 3075: 1, 3080: -123.0, 3081: 0.0, 3082: 5e5, 3083: 0.0, 3092: 0.9996}, 32610),
    ],
)
def test_keys_that_spell_a_projection_out(values, code):
    move = pyproj.Transformer.from_crs(crs.parse({"crs": keys(values)}), code, always_xy=True)
    np.testing.assert_allclose(move.transform(636000, 849000), [636000, 849000], 0, 1e-3)


def test_keys_with_heights():
    system = crs.parse({"crs": keys({3072: 26910, 4096: 5703})})
    assert [part.to_epsg() for part in system.sub_crs_list] == [26910, 5703]
    assert crs.parse({"crs": geotiff.from_tags(crs.to_geotiff(system))}) == system
    assert crs.describe({"crs": keys({3072: 26910, 4096: 5103})})["epsg"] == 26910  # a datum's code


@pytest.fixture(params=[("1.2", 1), ("1.4", 1), ("1.4", 6)], ids=str)
def in_oregon(request, save):
    """A LAS file's cloud, with a coordinate system among its records."""
    las = laspy.LasData(laspy.LasHeader(version=request.param[0], point_format=request.param[1]))
    las.header.add_crs(pyproj.CRS.from_epsg(2992))
    las.X = las.Y = las.Z = np.arange(5)
    las.write(path := save(b"", ".las"))
    return formats.read(path)


def projection_records(path):
    return laspy.read(path).header.vlrs.get_by_id("LASF_Projection")


@pytest.mark.parametrize("stated", [*SPELLINGS, keys({3072: 32610})], ids=lambda one: str(one)[:12])
def test_a_new_system_replaces_the_old_in_las(stated, in_oregon, save):
    assert crs.describe(in_oregon.metadata)["epsg"] == 2992
    in_oregon.metadata["crs"] = stated
    header = laspy.read(path := save(in_oregon, ".las")).header
    assert header.parse_crs().to_epsg() == header.parse_crs(prefer_wkt=False).to_epsg() == 32610
    assert header.global_encoding.wkt == bool(header.vlrs.get("WktCoordinateSystemVlr"))
    assert header.global_encoding.wkt or header.point_format.id < 6
    assert crs.describe(formats.read(path).metadata)["epsg"] == 32610
    if stated == 32610 and not crs.is_wkt(crs.of(in_oregon.metadata)):
        assert list(header.version) == in_oregon.metadata["las"]["version"]


def test_an_unknown_system_replaces_the_old_too(in_oregon, save):
    in_oregon.metadata["crs"] = "site grid"
    assert not projection_records(path := save(in_oregon, ".las"))
    assert formats.read(path).metadata["crs"] == "site grid"


def test_every_way_to_drop_it(in_oregon, save):
    assert not projection_records(save(in_oregon, ".las", ["crs"]))
    for metadata in (crs.removed(in_oregon.metadata), in_oregon.metadata | {"crs": None}):
        in_oregon.metadata = metadata
        assert crs.of(metadata) is None
        assert not projection_records(save(in_oregon, ".las"))
