"""A folder or a list of files as one cloud."""

import laspy
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.api.tiles import Tiles
from pcac_plugin.container.source import Source
from pcac_plugin.model.cloud import concatenate

BOX = [50, 20, -9], [150, 80, 9]


def tile(number, count=500, **metadata):
    rng = np.random.default_rng(number)
    positions = np.round((rng.random((count, 3)) + np.array([number, 0, 0])) * [100, 100, 1], 2)
    attributes = {"colors": rng.integers(0, 256, (count, 3), "u1"), "gps_time": 3e8 + rng.random(count)}
    return pcac.Cloud(positions, attributes, {"crs": "EPSG:32610"} | metadata)


@pytest.fixture
def archive(tmp_path):
    def archive(*clouds):
        (tmp_path / "more").mkdir(exist_ok=True)
        (tmp_path / "._0.pcac").write_bytes(b"no cloud")
        for number, cloud in enumerate(clouds):
            pcac.write(tmp_path / ("more" if number == 2 else "") / f"{number}.pcac", cloud, effort="instant")
        return Tiles(tmp_path)

    return archive


def test_a_folder_is_one_cloud(archive, tmp_path):
    clouds = [tile(0, site="a"), tile(1, site="a", crs=32610), tile(2, site="a", day=3)]
    tiles = archive(*clouds)
    whole = tiles.read()
    assert_array_equal(whole.positions, concatenate(clouds).positions)
    assert (whole.metadata["site"], whole.crs.to_epsg()) == ("a", 32610)
    assert list(whole.metadata["tiles"].values()) == [{}, {}, {"day": 3}]
    assert (len(tiles), tiles.info.bounds.high[0]) == (1500, whole.positions[:, 0].max())
    assert len(Tiles([tmp_path / "more", str(tmp_path / "0.pcac"), tmp_path / "0.pcac"]).read()) == 1000
    assert list(tiles.read(bounds=([-9] * 3, [-8] * 3), attributes=["colors"]).attributes) == ["colors"]


def test_a_clip_decodes_no_tile_outside_it(archive, monkeypatch):
    tiles, read, original = archive(*map(tile, range(4))), [], Source.read
    monkeypatch.setattr(Source, "read", lambda self, *place: read.append(self.name) or original(self, *place))
    found, whole = tiles.read(bounds=BOX), concatenate([tile(0), tile(1)])
    assert_array_equal(
        found.positions, whole.positions[((whole.positions >= BOX[0]) & (whole.positions <= BOX[1])).all(1)]
    )
    assert sorted(set(read)) == tiles.touching(BOX) and len(set(read)) == 2


@pytest.mark.parametrize("other", ["EPSG:32611", None])
def test_coordinate_systems_must_agree(other, archive):
    with pytest.raises(
        pcac.PcacError, match=r"coordinate systems differ: .*0.pcac has WGS 84 / UTM zone 10N, and .*1.pcac"
    ):
        archive(tile(0), tile(1, crs=other))


def test_las_tiles_on_different_grids_make_one_laz(archive, tmp_path):
    for number in range(2):
        pcac.write(tmp_path / f"{number}.las", tile(number))
    tiles = archive(*(pcac.read(tmp_path / f"{number}.las") for number in range(2)))
    with open(tmp_path / "site.laz", "wb") as file:
        formats.write_batches(file, ".laz", tiles.batches(bounds=BOX), None)
    las = laspy.read(tmp_path / "site.laz", laz_backend=laspy.LazBackend.Lazrs)
    assert_allclose(las.xyz, tiles.read(bounds=BOX).positions, 1e-14)
    assert_array_equal([las.header.mins, las.header.maxs], [las.xyz.min(axis=0), las.xyz.max(axis=0)])
    assert las.header.parse_crs().to_epsg() == 32610 and las.header.global_encoding.gps_time_type


def test_types_and_colors_are_brought_together(archive):
    first, second = tile(0), tile(1)
    levels, first.positions = second.attributes["colors"], first.positions.astype("f4")
    second.attributes["colors"] = levels * np.uint16(257)
    found = archive(first, second).read()
    assert_array_equal(found.attributes["colors"], np.vstack([first.attributes["colors"], levels]) * np.uint16(257))
    assert (found.color_range, found.positions.dtype) == (65535, np.float64)


def test_what_cannot_be_joined_is_refused_with_the_way_out(archive):
    bare = tile(1)
    del bare.attributes["colors"]
    with pytest.raises(pcac.DataLossError, match=r"1.pcac lacks 'colors'.*attributes=\['gps_time'\]"):
        archive(tile(0), bare).read()
    tiles = archive(tile(0, gps_time_type="week"), tile(1, gps_time_type="standard"))
    with pytest.raises(pcac.DataLossError, match="GPS times"):
        tiles.read()
    assert len(tiles.read(attributes=["colors"])) == 1000


@pytest.mark.parametrize("max_points", [300, 30_000])
def test_a_sample_covers_every_tile(max_points, archive, tmp_path):
    archive(*(tile(number, 50_000) for number in range(3)))
    assert all(pcac.add_overviews(tmp_path / f"{number}.pcac") for number in range(2))
    found = Tiles(tmp_path).read(max_points=max_points)
    shares = np.bincount((found.positions[:, 0] // 100.001).astype(int))
    assert max_points / 4 <= len(found) <= max_points and shares.max() < 1.5 * shares.min()
    assert found.metadata == {"crs": "EPSG:32610"}
