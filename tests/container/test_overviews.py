"""`max_points`, and the overview that makes it quick."""

import io

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from numpy.testing import assert_array_equal

import pcac_plugin as pcac
from pcac_plugin.container import layout
from pcac_plugin.container.index import read_contents
from pcac_plugin.container.source import Source
from pcac_plugin.model.cloud import rows
from pcac_plugin.pipeline import chunking, overviews, sampling

COUNT = 200_000
BOX = [0, 0, -9], [300, 300, 9]


@pytest.fixture(autouse=True)
def small_files_count_as_large(monkeypatch):
    monkeypatch.setattr(overviews, "LEAST_POINTS", COUNT)
    monkeypatch.setattr(overviews, "_FIRST_PART_POINTS", 256)
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 20_000)


@pytest.fixture(scope="module")
def cloud():
    rng = np.random.default_rng(0)
    positions = np.round(rng.random((COUNT, 3)) * [400, 400, 1], 2)
    attributes = {"id": np.arange(COUNT, dtype="u4"), "colors": rng.integers(0, 256, (COUNT, 3), "u1")}
    return pcac.Cloud(positions[np.argsort(positions[:, 0])], attributes, {"site": "a", "grid": [1000, 200]})


def write(path, cloud, **options):
    pcac.write(path, cloud, effort="instant", **options)
    return path


def assert_even_sample(found, whole, max_points):
    assert max_points / 4 <= len(found) == len(np.unique(found.attributes["id"])) <= max_points
    own = rows(whole, np.argsort(whole.attributes["id"])[found.attributes["id"]])
    assert_array_equal(found.positions, own.positions)
    assert_array_equal(found.attributes["colors"], own.attributes["colors"])
    cells = np.histogram2d(*found.positions.T[:2], 4)[0]
    assert cells.max() < 2 * cells.min()
    assert (found.metadata, found.color_range) == ({"site": "a"}, 255)


@pytest.mark.parametrize("options", [{}, {"q": 40}, {"psnr": 30}, {"keep_order": False, "precision": 0.5}], ids=str)
def test_a_sample_is_of_the_decoded_points(options, cloud, tmp_path):
    path = write(tmp_path / "a.pcac", cloud, **options)
    with pcac.open(path) as reader:
        assert 0 < reader.info.overview_bytes <= 0.015 * (reader.info.size_bytes - reader.info.overview_bytes)
        whole = reader.read()
        for max_points, bounds in ((1000, None), (600, BOX), (50_000, None), (50_000, BOX)):
            before = reader._source.bytes_read
            found = reader.read(max_points=max_points, bounds=bounds)
            assert_even_sample(found, whole, max_points)
            assert (reader._source.bytes_read - before <= reader.info.overview_bytes) == (max_points <= 1000)
            assert bounds is None or found.positions.max() <= 300


def test_few_points_come_whole(cloud, tmp_path):
    with pcac.open(write(tmp_path / "a.pcac", cloud)) as reader:
        assert reader.read(max_points=COUNT).metadata == cloud.metadata
        box = [0, 0, -9], [9, 9, 9]
        assert_array_equal(reader.read(max_points=900, bounds=box).positions, reader.read(bounds=box).positions)
        assert list(reader.read(max_points=1, attributes=iter(["id"])).attributes) == ["id"]
        for wrong in (0, -1, 2.5, "9"):
            with pytest.raises(ValueError, match="max_points"):
                reader.read(max_points=wrong)


def test_batches_give_the_same_file(cloud, tmp_path):
    with pcac.open(tmp_path / "b.pcac", "w", effort="instant", metadata=cloud.metadata) as writer:
        for start in range(0, COUNT, 30_000):
            writer.write(rows(cloud, slice(start, start + 30_000)))
    assert (tmp_path / "b.pcac").read_bytes() == write(tmp_path / "a.pcac", cloud).read_bytes()


def test_an_old_file_answers_and_can_gain_an_overview(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(overviews, "LEAST_POINTS", COUNT + 1)
    before = (path := write(tmp_path / "a.pcac", cloud)).read_bytes()
    with pcac.open(path) as reader:
        assert reader.overview_points == 0
        assert_even_sample(reader.read(max_points=1000), cloud, 1000)
    assert pcac.add_overviews(path) == pcac.add_overviews(path) > 500
    assert path.read_bytes().startswith(before[: before.rindex(layout.INDEX)]) and pcac.verify(path).ok
    with pcac.open(path) as reader:
        assert_even_sample(reader.read(max_points=1000), cloud, 1000)
        assert reader._source.bytes_read < len(before) / 50
    assert pcac.add_overviews(write(path, rows(cloud, slice(9)))) == 0


def test_a_damaged_overview_is_found_and_left_behind(cloud, tmp_path):
    data = bytearray(write(tmp_path / "a.pcac", cloud).read_bytes())
    data[read_contents(Source(data)).overview[-1].offset + 20] ^= 1
    with pytest.raises(pcac.CorruptError, match="overview"):
        pcac.decode(data)
    report = pcac.recover(io.BytesIO(data), tmp_path / "b.pcac")
    assert (report.ok, report.lost_points) == (False, 0)
    with pcac.open(tmp_path / "b.pcac") as reader:
        assert (reader.overview_points, len(reader.read())) == (1024, COUNT)


def test_sparse_regions_keep_their_share_of_a_sample():
    rng = np.random.default_rng(1)
    positions = np.vstack([rng.random((50_000, 3)), 100 * rng.random((2000, 3)), np.full((9000, 3), np.nan)])
    found = sampling.sample([pcac.Cloud(positions)], 500).positions
    assert np.isfinite(found).all() and (found.max(axis=1) > 1).mean() > 0.9


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 40_000), min_size=1, max_size=8), st.integers(1, 30_000))
def test_a_sample_has_all_the_points_that_it_may(sizes, max_points):
    ids = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    found = sampling.sample((pcac.Cloud(np.c_[at % 7, at % 5, at * 0], {"id": at}) for at in ids), max_points)
    assert len(found) == min(sum(sizes), max_points)
    assert (np.diff(found.attributes["id"]) > 0).all()
