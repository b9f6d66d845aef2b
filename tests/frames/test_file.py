"""A file of frames keeps what was appended, whatever happens to its writer."""

import errno
import io
import multiprocessing
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
from container.clouds import assert_same_points, damaged, mesh, scanned, scattered
from hypothesis import given, strategies as st

import pcac_plugin as pcac

CLOUDS = [scanned(40 + at, at, {"at": at}) for at in range(5)]


@pytest.fixture
def path(tmp_path):
    return record(tmp_path / "drive.pcac", CLOUDS)


def record(path, clouds, mode="w", first=0, **options):
    with pcac.open_frames(path, mode, **{"effort": "instant"} | options) as frames:
        for at, cloud in enumerate(clouds, first):
            frames.append(cloud, time=at * 10**8, name=f"{at:06}")
    return path


def assert_holds(file, clouds):
    with pcac.open_frames(file) as frames:
        assert len(frames) == len(clouds)
        for found, expected in zip(frames, clouds, strict=True):
            assert_same_points(found, expected)
            assert found.metadata == expected.metadata


def frame_ends(path):
    with pcac.open_frames(path) as frames:
        return 14 + np.cumsum(frames.sizes_bytes)


def test_frames_by_index_name_box_and_attribute(path):
    assert_holds(path, CLOUDS)
    with pcac.open_frames(path) as frames:
        assert frames.times.tolist() == [at * 10**8 for at in range(5)]
        assert frames.counts.tolist() == [*map(len, CLOUDS)]
        for found in (frames[3], frames[-2], frames["000003"], frames[np.int64(3)], frames[1::2][1]):
            assert_same_points(found, CLOUDS[3])
        assert "000003" in frames and "3" not in frames
        with pytest.raises(IndexError, match=r"drive\.pcac has 5 frames"):
            frames[5]
        with pytest.raises(KeyError, match="no frame named '3'"):
            frames["3"]
    box = CLOUDS[2].positions[7], CLOUDS[2].positions[7]
    part = pcac.read(path, frame="000002", bounds=box, attributes=["id"])
    assert {name: values.tolist() for name, values in part.attributes.items()} == {"id": [7]}
    own_file = io.BytesIO(pcac.encode(CLOUDS[2], effort="instant"))
    assert pcac.info(path, frame=2).streams == pcac.info(own_file).streams


def test_the_two_kinds_of_file_are_not_mistaken(path, tmp_path):
    with pytest.raises(pcac.FrameChoiceError, match=r"drive\.pcac: .*frame="):
        pcac.read(path)
    pcac.write(single := tmp_path / "one.pcac", CLOUDS[0])
    before = single.read_bytes()
    for mode in "ra":
        with pytest.raises(pcac.PcacError, match="one cloud"):
            pcac.open_frames(single, mode)
    assert single.read_bytes() == before


def test_times_come_back_as_they_were_given(tmp_path):
    dates = np.array(["2026-01-02T03:04:05.000000006", "1969-01-01"], "M8[ns]")
    for at, times in enumerate([dates, np.array([-(2**63), 2**63 - 1]), [None, 7, dates[0]]]):
        with pcac.open_frames(tmp_path / f"{at}.pcac", "w") as frames:
            for time in times:
                frames.append(np.zeros((0, 3)), time=time)
            unclosed = pcac.open_frames(tmp_path / f"{at}.pcac")
        for reader in (unclosed, pcac.open_frames(tmp_path / f"{at}.pcac")):
            assert repr(reader.times) == repr(np.array(times))


@pytest.mark.parametrize(
    "bad",
    [{"time": 1.5}, {"time": 2**63}, {"time": np.datetime64("3000")}, {"name": "000001"}, {"name": 7}, {"cloud": "x"}],
    ids=str,
)
def test_a_refused_frame_spoils_nothing(path, bad):
    with pcac.open_frames(path, "a") as frames:
        with pytest.raises((TypeError, ValueError)):
            frames.append(**{"cloud": CLOUDS[0]} | bad)
        frames.append(CLOUDS[1])
    assert_holds(path, [*CLOUDS, CLOUDS[1]])


@given(st.lists(st.integers(0, 300), min_size=1, max_size=4), st.sampled_from([{}, {"q": 16}, {"keep_order": False}]))
def test_frames_are_never_larger_than_their_own_files(tmp_path, counts, options):
    clouds = [scattered(count) if count % 2 else np.zeros((count, 3)) for count in counts]
    with pcac.open_frames(tmp_path / "a.pcac", "w", overwrite=True, effort="instant", **options) as frames:
        for cloud in clouds:
            frames.append(cloud)
    own_bytes = sum(len(pcac.encode(cloud, effort="instant", **options)) for cloud in clouds)
    assert (tmp_path / "a.pcac").stat().st_size <= own_bytes or not any(counts)


def test_a_frame_of_many_chunks_with_faces(small_chunks, tmp_path):
    cloud = mesh(1000)
    record(tmp_path / "a.pcac", [cloud], effort="fast")
    found = pcac.read(tmp_path / "a.pcac", frame=0)
    assert_same_points(found, cloud)
    assert repr(found.metadata) == repr(cloud.metadata)


def test_an_existing_file_and_a_second_writer_are_refused(path):
    with pytest.raises(FileExistsError, match="overwrite=True"):
        pcac.open_frames(path, "w")
    with pcac.open_frames(path, "a"):
        for mode in "aw":
            with pytest.raises(OSError, match="Another writer"):
                pcac.open_frames(path, mode, overwrite=True)
    assert_holds(path, CLOUDS)
    assert_holds(record(path, CLOUDS[3:], overwrite=True), CLOUDS[3:])


def test_a_file_cut_anywhere_opens_and_carries_on(path):
    data, ends = path.read_bytes(), frame_ends(path)
    for size in [*range(16), *range(ends[2] - 3, ends[2] + 30), *range(ends[4] - 1, len(data), 7)]:
        path.write_bytes(data[:size])
        whole = int(np.sum(ends <= size))
        if size >= 14:
            assert_holds(path, CLOUDS[:whole])
        assert record(path, CLOUDS[whole:], "a", whole).read_bytes() == data


def test_frames_survive_a_kill(tmp_path):
    code = (
        "import os, sys, numpy, pcac_plugin as pcac\n"
        "frames = pcac.open_frames(sys.argv[1], 'w', effort='instant')\n"
        "for at in range(3): frames.append(numpy.full((at, 3), at), name=str(at))\n"
        "os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", code, tmp_path / "a.pcac"]).returncode == 9
    record(tmp_path / "a.pcac", CLOUDS[:1], "a")
    with pcac.open_frames(tmp_path / "a.pcac") as frames:
        assert (frames.names, frames["2"].positions.tolist()) == (["0", "1", "2", "000000"], [[2] * 3] * 2)


def test_a_full_disk_loses_only_the_frame_in_hand(path):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pcac.open_frames(path, "a", effort="instant") as frames:
        resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
        try:
            with pytest.raises(OSError, match=r"drive\.pcac") as raised:
                frames.append(scattered(1000))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        frames.append(CLOUDS[0])
    assert raised.value.errno == errno.EFBIG
    assert_holds(path, [*CLOUDS, CLOUDS[0]])


def test_a_reader_follows_a_writer(path):
    with pcac.open_frames(path, "a") as writer, pcac.open_frames(path) as reader:
        writer.append(CLOUDS[0], name="new")
        assert len(reader) == 5
        reader.refresh()
        assert_same_points(reader["new"], CLOUDS[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_reader_can_be_pickled_and_forked(path, tmp_path, monkeypatch):
    monkeypatch.chdir(path.parent)
    with pcac.open_frames(path.name) as frames:
        monkeypatch.chdir(tmp_path.parent)
        with pickle.loads(pickle.dumps(frames)) as copy:
            assert_same_points(copy["000004"], CLOUDS[4])
        if hasattr(os, "fork"):
            child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(len(frames[2])))
            child.start()
            child.join()
            assert child.exitcode == 42


@pytest.mark.parametrize("where", [1, 4, 60], ids=["tag", "size", "payload"])
@pytest.mark.parametrize("keep_index", [True, False])
def test_damage_stays_in_its_frame(path, tmp_path, where, keep_index):
    ends = frame_ends(path)
    assert pcac.verify(path)
    path.write_bytes(damaged(path.read_bytes(), ends[1] + where)[: None if keep_index else ends[-1]])
    with pcac.open_frames(path) as frames:
        assert_same_points(frames[3], CLOUDS[3])
        with pytest.raises(pcac.CorruptError, match=r"drive\.pcac: frame 2"):
            frames[2]
    report = pcac.recover(path, saved := tmp_path / "saved.pcac")
    assert (report.ok, report.bad_frames, report) == (False, (2,), pcac.verify(path))
    assert pcac.verify(saved)
    assert_holds(saved, CLOUDS[:2] + CLOUDS[3:])
    assert pcac.open_frames(saved).names == ["000000", "000001", "000003", "000004"]


def test_a_damaged_start_and_joined_files_are_recovered(path):
    data = path.read_bytes()
    for broken, clouds in ((bytes(30) + data[30:], CLOUDS[1:]), (data + data, CLOUDS * 2)):
        saved = io.BytesIO()
        assert not pcac.recover(io.BytesIO(broken), saved)
        assert_holds(saved, clouds)
