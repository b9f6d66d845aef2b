import contextlib
import io
import tracemalloc

import numpy as np
import pytest
from container.clouds import (
    assemble,
    assert_same_points,
    by_id,
    corner_ids,
    damaged,
    edited,
    mesh,
    parts_of,
    places,
    scanned,
    scattered,
    with_part,
    with_sizes_mended,
)

import pcac_plugin as pcac
from pcac_plugin.container import layout, limits
from pcac_plugin.container.deflate import deflate
from pcac_plugin.model.cloud import rows
from pcac_plugin.pipeline import chunking


@pytest.fixture
def tiny(monkeypatch):
    """A small file with every kind of part but the spare header."""
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 4)
    positions = np.array([[x, 0, 0] for x in (0, 9, 1, 8, 6, 2, 7, 3)], np.uint8)
    metadata = {"embedding": {"model": b"m", "code": b"c"}, "elements": {"edge": {"vertex1": np.arange(2)}}}
    data = with_part(pcac.encode(pcac.Cloud(positions, {"id": np.arange(8) > 3}, metadata)), b"xtra", b"?")
    assert len({place.tag for place in places(data)}) == 7
    return data


def recovered(data):
    file = io.BytesIO()
    report = pcac.recover(io.BytesIO(data), file)
    assert pcac.verify(file).ok
    return report, pcac.read(file)


def test_every_prefix_and_any_suffix_raises(tiny):
    for data in [*(tiny[:size] for size in range(len(tiny))), tiny + b"\0", tiny + tiny]:
        with pytest.raises(pcac.CorruptError):
            pcac.decode(data)


def test_every_bit_flip_raises(tiny):
    for bit in range(8 * len(tiny)):
        data = bytearray(tiny)
        data[bit // 8] ^= 1 << bit % 8
        with pytest.raises(pcac.PcacError):
            pcac.decode(data, threads=1)


def test_verify_notices_every_damaged_byte(tiny):
    assert pcac.verify(io.BytesIO(tiny))
    for offset in range(len(tiny)):
        with contextlib.suppress(pcac.PcacError):
            assert not pcac.verify(io.BytesIO(damaged(tiny, offset)), threads=1)


@pytest.mark.filterwarnings("error")
def test_lies_under_right_checksums_give_a_result_or_a_pcac_error(tiny):
    random, refused = np.random.default_rng(0), 0
    calls = (
        lambda file: pcac.read(file, threads=1),
        lambda file: pcac.read(file, bounds=((0, 0, 0), (2, 0, 0)), threads=1),
        lambda file: pcac.recover(file, io.BytesIO(), threads=1),
        pcac.info,
    )
    original = parts_of(tiny)
    for _ in range(400):
        parts = list(original)
        at = random.integers(len(parts))
        payload = bytearray(parts[at][1])
        start = random.integers(len(payload))
        payload[start : start + random.integers(3)] = random.choice(
            [0, 1, 2, 127, 255, random.integers(256)], random.integers(4)
        ).tolist()
        parts[at] = parts[at][0], bytes(payload)
        data = assemble(parts if at == len(parts) - 1 else with_sizes_mended(parts))
        for call in calls:
            try:
                call(io.BytesIO(data))
            except pcac.PcacError:
                refused += 1
    assert refused > 400


def test_errors_name_the_file_and_the_cause(tmp_path, tiny):
    path = tmp_path / "a.pcac"
    chunk = places(tiny, layout.CHUNK)[1]
    cases = {
        b"": "empty",
        b"ply\nformat": "not a .pcac",
        tiny[:-9]: "cut short",
        damaged(tiny, chunk.offset + 9): "chunk 1",
    }
    for data, cause in cases.items():
        path.write_bytes(data)
        with pytest.raises(pcac.CorruptError, match=rf"a\.pcac: .*{cause}"):
            pcac.read(path)


def test_unknown_parts_versions_and_coders():
    cloud = scattered(9)
    data = pcac.encode(cloud)
    assert_same_points(pcac.decode(with_part(data, b"news", b"123")), cloud)
    assert_same_points(pcac.decode(assemble([(b"news", b"123"), *parts_of(data)])), cloud)

    def new_coder_for_ids(chunk):
        chunk.streams.append({"kind": 999 * 3 + 2, "data": b""})

    new_coder = edited(data, layout.CHUNK, layout.Chunk, new_coder_for_ids)
    assert list(pcac.decode(new_coder, attributes=["colors"]).attributes) == ["colors"]
    cases = {
        with_part(data, b"NEWS", b""): "NEWS",
        b"PCAC\2" + data[5:]: "version 2",
        new_coder: "'id' needs coder 999",
    }
    for changed, cause in cases.items():
        for call in (pcac.read, pcac.verify):
            with pytest.raises(pcac.UnsupportedError, match=cause):
                call(io.BytesIO(changed))


def claiming_many_points(chunks):
    """A small file whose header and index agree on a great many points."""
    (_, head), chunk, (_, tail) = parts_of(pcac.encode(pcac.Cloud(np.zeros((1, 3)))))
    header, index = layout.Header.parse(head), layout.Index.parse(tail)
    header["count"] = chunks << 18
    index.entries = [{**index.entries[0], "count": 1 << 18}] * chunks
    index.body_bytes *= chunks
    return assemble(
        [(layout.HEADER, layout.Header.build(header)), *[chunk] * chunks, (layout.INDEX, layout.Index.build(index))]
    )


def huge_claims():
    data = pcac.encode(scattered(1, metadata={"a": 1}))
    deep = b"[" * 500_000
    yield edited(data, layout.HEADER, layout.Header, lambda header: header.update({"count": 2**63}))
    yield edited(data, layout.CHUNK, layout.Chunk, lambda chunk: chunk.update({"count": 2**40}))
    for shape in ((2**40,), (0, 2**62), (1,) * 200, (2**13, 2**13)):
        yield edited(
            data,
            layout.HEADER,
            layout.Header,
            lambda header, shape=shape: header.attributes[1].update({"type": ("<f8", shape)}),
        )
    yield edited(data, layout.METADATA, layout.Value, lambda value: value.update({"data_bytes": 2**40}))
    for text in (deep, b"[" * 200 + b"]" * 200):
        value = {"text_bytes": len(text), "data_bytes": 0, "packed": deflate([text])}
        yield edited(data, layout.METADATA, layout.Value, lambda old, value=value: old.update(value))
    yield claiming_many_points(400)


def test_huge_claims_are_refused_in_little_memory():
    for data in huge_claims():
        tracemalloc.start()
        with pytest.raises(pcac.PcacError, match=r"limit|claims"):
            pcac.decode(data)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 10_000_000


def test_the_limit_can_be_set(monkeypatch):
    data = pcac.encode(pcac.Cloud(np.zeros((1000, 3))))
    monkeypatch.setenv("PCAC_MAX_BYTES", "23999")
    for call in (pcac.read, pcac.verify):
        with pytest.raises(pcac.LimitError, match=r"24,000 bytes.*max_bytes"):
            call(io.BytesIO(data))
    assert len(pcac.decode(data, max_bytes=24_000)) == 1000
    assert pcac.info(io.BytesIO(claiming_many_points(400))).count == 400 << 18


def test_a_writer_refuses_what_no_reader_would_take():
    loop = []
    loop.append(loop)
    for cloud in (scattered(1, metadata={"a": loop}), pcac.Cloud(np.zeros((0, 3)), {"a": np.zeros((0, 2**30))})):
        with pytest.raises(pcac.LimitError):
            pcac.encode(cloud)


@pytest.mark.parametrize("make", [scanned, scattered])
@pytest.mark.parametrize("where", [1, 4, 30], ids=["tag", "size", "payload"])
@pytest.mark.parametrize("keep_index", [True, False])
def test_damage_stays_in_its_chunks(small_chunks, make, where, keep_index):
    cloud = make(1600, metadata={"crs": "x", "grid": [1600, 1]})
    data = pcac.encode(cloud)
    chunks = places(data, layout.CHUNK)
    broken = damaged(data, chunks[2].offset + where, chunks[15].offset + where)
    broken = broken if keep_index else broken[: chunks[15].offset + 40]
    report, rest = recovered(broken)
    assert report == pcac.verify(io.BytesIO(broken))
    assert (report.ok, report.count, report.bad_chunks) == (False, 1600, (2, 15))
    assert 180 < report.lost_points == 1600 - len(rest) < 220
    assert_same_points(rest, rows(cloud, np.sort(rest.attributes["id"])))
    assert rest.metadata == {"crs": "x"}


def test_a_lost_index_or_header_loses_no_point(small_chunks):
    data = pcac.encode(scattered(1000, metadata={"grid": [1000, 1]}), q=16)
    for broken in (data[: places(data)[-1].offset], data[:-1], damaged(data, 12), bytes(20) + data[20:]):
        file = io.BytesIO()
        report = pcac.recover(io.BytesIO(broken), file)
        assert (report.ok, report.lost_points, report.bad_chunks) == (False, 0, ())
        assert file.getvalue() == data


def test_a_lost_order_or_metadata_is_reported(small_chunks):
    cloud = mesh(400)
    data = pcac.encode(cloud)
    report, rest = recovered(damaged(data, places(data, layout.ORDER)[0].offset + 20))
    assert report.lost_points == 0
    assert "order" in report.problems[0]
    assert "face" in report.problems[1]
    assert rest.metadata == {"elements": {}}
    assert_same_points(by_id(rest), cloud)
    report, rest = recovered(damaged(data, places(data, layout.METADATA)[0].offset + 20))
    assert "meta" in report.problems[0]
    assert_same_points(rest, cloud)


@pytest.mark.parametrize("make", [scanned, scattered])
def test_recovered_faces_keep_their_corners(small_chunks, make):
    cloud = mesh(1000, make)
    data = pcac.encode(cloud)
    _, rest = recovered(damaged(data, places(data, layout.CHUNK)[3].offset + 20))
    whole_faces = np.isin(corner_ids(cloud), rest.attributes["id"]).all(axis=1)
    assert 0 < whole_faces.sum() < 1000
    assert np.array_equal(corner_ids(rest), corner_ids(cloud)[whole_faces])


def test_verify_decodes_and_does_not_trust_checksums(small_chunks):
    data = pcac.encode(scanned(200))
    doubled = edited(data, layout.CHUNK, layout.Chunk, lambda chunk: chunk.streams.extend(chunk.streams * chunk.number))
    assert pcac.verify(io.BytesIO(doubled)).bad_chunks == (1,)
    moved = edited(data, layout.INDEX, layout.Index, lambda index: index.entries[0].update({"bounds": [0] * 6}))
    assert pcac.verify(io.BytesIO(moved)).problems == ("the index has the wrong bounds for chunk 0",)


def test_false_tags_cannot_make_a_search_quadratic():
    false_part = layout.PartStart.build({"tag": layout.CHUNK, "payload_bytes": 300_000})
    with pytest.raises(pcac.LimitError):
        pcac.verify(io.BytesIO(layout.SIGNATURE + false_part * 100_000))


def test_a_spare_header_is_kept_wherever_it_is_cheap():
    cloud = scattered(20_000)
    data = pcac.encode(cloud)
    assert not places(pcac.encode(scattered(100)), layout.SPARE_HEADER)
    for offset in (0, 4, 6, 9, 12, 30):
        report, rest = recovered(damaged(data, offset))
        assert (report.ok, report.lost_points, report.lost_metadata) == (False, 0, False)
        assert_same_points(rest, cloud)


@pytest.mark.parametrize("where", [0, 4, 9], ids=["tag", "size", "payload"])
@pytest.mark.parametrize("cut", [None, -20], ids=["with the index", "without"])
def test_lost_metadata_is_reported(where, cut):
    data = pcac.encode(scanned(100, metadata={"crs": "x"}))
    report, rest = recovered(damaged(data, places(data, layout.METADATA)[0].offset + where)[:cut])
    assert (report.lost_metadata, report.lost_points, rest.metadata) == (True, 0, {})
    assert any(problem.startswith("the metadata") for problem in report.problems)
    assert not recovered(data[:-20])[0].lost_metadata


def test_files_joined_end_to_end_are_all_saved():
    whole = scanned(300, metadata={"unit": "m"})
    one, two, three = (pcac.encode(whole.take(slice(start, start + 100))) for start in (0, 100, 200))
    for data in (one + two + three, one[:-9] + two + three):
        report, rest = recovered(data)
        assert (report.ok, report.count, report.lost_points) == (False, 300, 0)
        assert_same_points(rest, whole)
        assert rest.metadata == whole.metadata


def test_a_joined_file_that_does_not_fit_is_counted_as_lost():
    one, other = pcac.encode(scanned(100)), pcac.encode(np.zeros((7, 3)))
    for second in (other, damaged(one, 12)):
        report, rest = recovered(one + second)
        assert (len(rest), report.lost_points) == (100, report.count - 100)
        assert report.lost_points == (7 if second is other else 100)
        assert any("another file starts at byte" in problem for problem in report.problems)
    assert f"tail -c +{len(one) + 1}" in recovered(one + other)[0].problems[-1]


def test_a_file_that_shrinks_past_the_limit_is_padded_to_within_it(monkeypatch):
    monkeypatch.setattr(limits, "_BASE_BYTES", 100_000)
    cloud = pcac.Cloud(np.zeros((1000, 3)), {"mask": np.ones((1000, 1000), bool)})
    assert_same_points(pcac.decode(pcac.encode(cloud)), cloud)
    assert pcac.decode(pcac.encode(scattered(1, metadata={"a": bytes(10**6)}))).metadata == {"a": bytes(10**6)}
