"""Coordinate systems: how they are understood, and what becomes of them in LAS."""

import struct

import numpy as np
import pyproj
import pytest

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
    assert crs.parse({"crs": geotiff.from_tags(geotiff.tags_for(system))}) == system
    assert crs.describe({"crs": keys({3072: 26910, 4096: 5103})})["epsg"] == 26910  # a datum's code
