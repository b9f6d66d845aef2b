import io
from concurrent.futures import ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
from container.clouds import Counting, assert_same_points, by_id, places, scanned, scattered, write_in_batches

import pcac_plugin as pcac
from pcac_plugin.container import layout, limits
from pcac_plugin.container.header import Header
from pcac_plugin.container.index import read_contents
from pcac_plugin.container.source import Source
from pcac_plugin.model.bounds import bounds_of
from pcac_plugin.model.cloud import concatenate, rows
from pcac_plugin.model.efforts import EFFORTS
from pcac_plugin.pipeline import chunking, codec

BOX = (100, 100, 0), (300, 250.25, 10)


def covered_share(data):
    """The area of all chunks' bounds over that of the cloud: about 1 if they are compact."""
    chunks = read_contents(Source(io.BytesIO(data))).chunks
    return sum(np.prod(np.subtract(*entry.bounds)[:2]) for entry in chunks) / 1000**2


def in_box(cloud, box):
    return rows(cloud, np.flatnonzero(((cloud.positions >= box[0]) & (cloud.positions <= box[1])).all(axis=1)))


def test_chunk_counts_are_even_and_as_few_as_will_do():
    sizes = (1, 65_535, 65_536, 500_000, 500_001, 857_966, 2_000_000)
    fields = codec.fields_of(scanned(1))

    def counts(effort):
        return [chunking.chunk_count(size, chunking.CHUNK_POINTS, fields, EFFORTS[effort]) for size in sizes]

    assert counts("fast") == [1, 1, 2, 2, 4, 4, 8]
    assert counts("default") == [1, 1, 2, 2, 2, 2, 8]
    assert counts("instant") == [1, 1, 1, 1, 2, 2, 4]


def awkward_positions(count):
    random = np.random.default_rng(0)
    normal = random.normal(size=(count, 3))
    yield normal
    yield np.zeros((count, 3), np.int8)
    yield np.full((count, 3), np.nan, np.float32)
    yield np.where(random.random((count, 3)) < 0.6, random.choice([np.nan, np.inf, -np.inf], (count, 3)), normal)
    yield random.choice([-1.7e308, 1.7e308, 0], (count, 3))
    yield random.choice(np.array([-(2**63), 2**63 - 1]), (count, 3))
    yield normal * 1e-320


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("chunks", [2, 6, 22])
def test_regions_share_out_any_points(chunks):
    for positions in awkward_positions(22_000):
        regions = list(chunking.regions(positions, chunks))
        assert np.array_equal(np.sort(np.concatenate(regions)), np.arange(22_000))
        assert len(regions) == chunks
        assert 0 < min(map(len, regions)) <= max(map(len, regions)) < 1.2 * 22_000 / chunks
        assert chunking.runs_overlap(positions, chunks) in (True, False)


def test_full_chunks_stay_within_the_formats_limit():
    positions = np.random.default_rng(0).integers(0, 40, (2_000_000, 3), np.int8)
    assert max(map(len, chunking.regions(positions, 8))) <= limits.MAX_CHUNK_POINTS


@pytest.mark.filterwarnings("error")
def test_bounds_are_those_of_the_finite_points():
    for positions in awkward_positions(1000):
        finite = positions[np.isfinite(positions).all(axis=1)].astype(float)
        assert bounds_of(positions) == ((tuple(finite.min(axis=0)), tuple(finite.max(axis=0))) if len(finite) else None)


def test_a_random_kept_order_is_cut_in_space_and_a_scan_in_runs(small_chunks):
    random, scan = pcac.encode(scattered(800)), pcac.encode(scanned(800))
    assert covered_share(random) < 1.1
    (order,) = places(random, layout.ORDER)
    assert order.size_bytes < 800 * 3 / 8 + 50
    assert not places(scan, layout.ORDER)


def test_an_organised_cloud_is_cut_into_whole_rows(small_chunks):
    cloud = scattered(30 * 23, metadata={"grid": [30, 23], "other": 1})
    pieces = list(codec.cut(cloud, Header(codec.fields_of(cloud), 255, b"", True), cloud.metadata, EFFORTS["default"]))
    assert [piece.cloud.metadata for piece in pieces] == [{"grid": [30, height]} for height in (2, 3, 3, 3, 3, 3, 3, 3)]
    assert_same_points(concatenate([piece.cloud for piece in pieces]), cloud)


def test_wide_points_make_shorter_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_BYTES", 1000)
    cloud = pcac.Cloud(scattered(5).positions, {"wide": np.ones((5, 600), np.uint8)})
    data = pcac.encode(cloud)
    assert pcac.info(io.BytesIO(data)).chunks == 5
    assert_same_points(pcac.decode(data), cloud)


@pytest.mark.parametrize(("make", "keep_order"), [(scattered, True), (scanned, True), (scattered, False)])
def test_a_box_gives_exactly_its_points_and_reads_few_chunks(small_chunks, make, keep_order):
    cloud = make(3000)
    cloud.positions[::50, 1] = np.nan
    cloud.positions[7] = BOX[1] if make is scattered else cloud.positions[7]
    data = pcac.encode(cloud, keep_order=keep_order)
    file = Counting(data)
    part = pcac.read(file, bounds=BOX)
    assert len(part) > 30
    assert_same_points(part, in_box(pcac.decode(data), BOX))
    assert file.bytes_read < 0.6 * len(data)
    assert_same_points(concatenate(list(pcac.open(file).batches(bounds=BOX))), part)
    assert_same_points(pcac.decode(data, bounds=((-9, -9, -9), (-1, -1, -1))), rows(cloud, slice(0)))


def test_a_box_is_not_rounded_to_the_positions_dtype():
    data = pcac.encode(pcac.Cloud(np.full((1, 3), 0.1, np.float32)))
    assert len(pcac.decode(data, bounds=((0, 0, 0), (0.1, 1, 1)))) == 0
    assert len(pcac.decode(data, bounds=((0.1, -np.inf, 0), (np.inf, 1, 1)))) == 1


@pytest.mark.parametrize(
    "bounds", [(0, 1), ((0, 0), (1, 1)), ((1, 1, 1), (0, 2, 2)), ((np.nan, 0, 0), (1, 1, 1)), "ab"]
)
def test_bad_bounds(bounds):
    with pytest.raises(ValueError, match="bounds must be"):
        pcac.decode(pcac.encode(scattered(1)), bounds=bounds)


def test_only_the_named_attributes_are_decoded(monkeypatch):
    cloud = scattered(50)
    data, asked, original = pcac.encode(cloud), [], codec.decode_chunk
    monkeypatch.setattr(codec, "decode_chunk", lambda *arguments: asked.append(arguments[3]) or original(*arguments))
    assert_same_points(
        pcac.decode(data, attributes=["id"]), pcac.Cloud(cloud.positions, {"id": cloud.attributes["id"]})
    )
    assert pcac.decode(data, attributes=[]).attributes == {}
    assert asked == [{"id"}, set()]
    with pytest.raises(ValueError, match="no attribute 'colours'"):
        pcac.decode(data, attributes=["colours"])


def test_urls_and_file_objects(small_chunks):
    cloud = scanned(500)
    with fsspec.open("memory://clouds/a.pcac", "wb") as file:
        pcac.write(file, cloud)
    assert_same_points(pcac.read("memory://clouds/a.pcac", bounds=BOX), in_box(cloud, BOX))
    with fsspec.open("memory://clouds/a.pcac") as file:
        assert pcac.info(file).count == 500
        assert_same_points(pcac.read(file), cloud)


def test_files_that_cannot_seek_or_read_in_dribs():
    class Pipe(io.BytesIO):
        def seekable(self):
            return False

    class Slow(io.BytesIO):
        def read(self, size=-1):
            return super().read(min(size, 7))

    cloud = scattered(50)
    for kind in (Pipe, Slow):
        assert_same_points(pcac.read(kind(pcac.encode(cloud))), cloud)


@pytest.mark.parametrize("size", [7, 800, 1100, 9999])
@pytest.mark.parametrize("count", [500, 1600, 1700])
def test_batches_give_the_bytes_of_the_whole(small_chunks, count, size):
    cloud, file = scattered(count, metadata={"a": np.arange(3)}), io.BytesIO()
    write_in_batches(file, cloud, size)
    assert file.getvalue() == pcac.encode(cloud)
    with pcac.open(file) as reader:
        assert len(reader) == count
        assert_same_points(concatenate(list(reader)), cloud)


def test_streaming_in_any_order_is_compact_whatever_the_batches(small_chunks, tmp_path):
    cloud, paths = scattered(5000), [tmp_path / "a.pcac", tmp_path / "b.pcac"]
    write_in_batches(paths[0], cloud, 450, keep_order=False, threads=1)
    write_in_batches(paths[1], cloud, 1999, keep_order=False, threads=3)
    assert paths[0].read_bytes() == paths[1].read_bytes()
    assert covered_share(paths[0].read_bytes()) < 1.1
    assert_same_points(by_id(pcac.read(paths[0])), cloud)
    assert sorted(tmp_path.iterdir()) == paths


@pytest.mark.parametrize("value", [0, np.nan])
def test_streaming_copies_of_one_point(small_chunks, value):
    cloud, file = scattered(2500), io.BytesIO()
    cloud.positions[5:] = value
    write_in_batches(file, cloud, 450, keep_order=False, q=16)
    assert np.array_equal(by_id(pcac.read(file)).positions, cloud.positions, equal_nan=True)


@pytest.mark.parametrize("options", [{}, {"q": 8}, {"q": 8, "keep_order": False}])
def test_a_dark_first_batch_does_not_settle_the_colour_range(small_chunks, options):
    cloud, file = scanned(2000), io.BytesIO()
    colors = cloud.attributes["colors"].astype(np.uint16)
    colors[1700:] *= 257
    cloud.attributes["colors"] = colors
    write_in_batches(file, cloud, 300, **options)
    decoded = pcac.read(file)
    assert decoded.color_range == 65535
    error = np.abs(by_id(decoded).attributes["colors"].astype(int) - colors).mean()
    assert (20 < error < 8 * 257) if options else file.getvalue() == pcac.encode(cloud)


@pytest.mark.parametrize("as_path", [True, False])
def test_threads_can_share_a_reader(small_chunks, tmp_path, as_path):
    cloud, path = scanned(400), tmp_path / "a.pcac"
    pcac.write(path, cloud)
    with pcac.open(path if as_path else path.read_bytes()) as reader, ThreadPoolExecutor(4) as pool:
        for found in pool.map(lambda _: reader.read(), range(8)):
            assert_same_points(found, cloud)


def test_a_batchs_arrays_can_be_reused(small_chunks):
    file, positions = io.BytesIO(), np.zeros((300, 3))
    with pcac.open(file, "w") as writer:
        for value in range(4):
            positions[:] = value
            writer.write(pcac.Cloud(positions))
    assert pcac.read(file).positions[:, 0].tolist() == np.repeat(range(4), 300).tolist()


def test_no_batches_make_an_empty_file(tmp_path):
    pcac.open(tmp_path / "a.pcac", "w", metadata={"a": 1}).close()
    assert [(len(batch), batch.metadata) for batch in pcac.open(tmp_path / "a.pcac")] == [(0, {"a": 1})]


def test_batches_must_agree(tmp_path):
    path, first = tmp_path / "a.pcac", scattered(5, metadata={"crs": "a"})
    with pytest.raises(ValueError, match="colors"), pcac.open(path, "w") as writer:
        writer.write(first)
        writer.write(pcac.Cloud(first.positions))
    with pytest.raises(pcac.DataLossError, match="crs"), pcac.open(path, "w") as writer:
        writer.write(first)
        writer.write(scattered(5, metadata={"crs": "b"}))
    assert not path.exists()
    with pcac.open(path, "w", metadata={"crs": "c"}) as writer:
        writer.write(first)
        writer.write(pcac.Cloud(first.positions, dict(reversed(first.attributes.items())), {"crs": "b"}))
    assert pcac.read(path).metadata == {"crs": "c"}


def test_a_swallowed_error_does_not_pass_for_success(tmp_path):
    writer = pcac.open(tmp_path / "a.pcac", "w")
    with pytest.raises(TypeError):
        writer.write("no cloud")
    with pytest.raises(ValueError, match="not written"):
        writer.close()
    assert not list(tmp_path.iterdir())
