import gzip
import io
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from container.clouds import assert_same_points, corner_ids, mesh, scanned, scattered

import pcac_plugin as pcac


@pytest.fixture
def pairs(tmp_path):
    for number in range(4):
        pcac.write(tmp_path / f"{number}.ply", scattered(50, number))
    return [(tmp_path / f"{number}.ply", tmp_path / "out" / f"{number}.pcac") for number in range(4)]


def outcomes(pairs, **settings):
    found = {(each.source, each.target): each for each in pcac.convert_many(pairs, **settings)}
    return [found[pair] for pair in pairs]


@pytest.mark.parametrize("suffix", [".ply", ".las", ".laz"])
def test_streaming_both_ways(small_chunks, tmp_path, suffix):
    source, packed, back = (tmp_path / name for name in (f"a{suffix}", "a.pcac", f"b{suffix}"))
    cloud = scanned(2000)
    pcac.write(source, pcac.Cloud(cloud.positions.astype(float), {"id": cloud.attributes["id"]}))
    for pair in ((source, packed), (packed, back)):
        calls = []
        result = pcac.convert(*pair, progress=lambda *call, calls=calls: calls.append(call))
        assert (result.count, result.target_bytes) == (2000, pair[1].stat().st_size)
        assert len(calls) > 8
        assert calls[-1] == (2000, 2000)
    assert packed.read_bytes() == pcac.encode(pcac.read(packed))  # batches leave no trace
    assert_same_points(pcac.read(back), pcac.read(source))


@pytest.mark.parametrize("source", ["a.ply", "a.pcac"])
@pytest.mark.parametrize("target", ["b.ply", "b.pcac"])
def test_converting_a_part(small_chunks, tmp_path, source, target):
    pcac.write(tmp_path / source, scanned(1000))
    part = {"bounds": ((200, 0, 0), (900, 500, 99)), "attributes": ["id"]}
    result = pcac.convert(tmp_path / source, tmp_path / target, **part)
    assert 300 < result.count < 400
    assert_same_points(pcac.read(tmp_path / target), pcac.read(tmp_path / source, **part))


def test_a_streamed_mesh_keeps_its_faces_in_any_order(small_chunks, tmp_path):
    cloud = mesh(2000)
    pcac.write(tmp_path / "a.ply", cloud)
    pcac.convert(tmp_path / "a.ply", tmp_path / "a.pcac", keep_order=False)
    assert np.array_equal(corner_ids(pcac.read(tmp_path / "a.pcac")), corner_ids(cloud))


def test_two_meshes_with_equal_faces_are_not_taken_for_batches_of_one(small_chunks, tmp_path):
    cloud = mesh(333)
    with pytest.raises(pcac.DataLossError, match="second mesh"), pcac.open(tmp_path / "a.pcac", "w") as writer:
        writer.write(cloud)
        writer.write(pcac.Cloud(cloud.positions + 1, cloud.attributes, cloud.metadata))
    with_loose_points = cloud.take(np.arange(666) % 333)
    with_loose_points.metadata = cloud.metadata
    pcac.write(tmp_path / "a.ply", with_loose_points)
    pcac.convert(tmp_path / "a.ply", tmp_path / "a.pcac", effort="instant")
    assert np.array_equal(corner_ids(pcac.read(tmp_path / "a.pcac")), corner_ids(cloud))


def test_a_box_of_a_streamed_mesh_keeps_its_faces(small_chunks, tmp_path):
    pcac.write(tmp_path / "a.ply", mesh(1000, scanned))
    pcac.convert(tmp_path / "a.ply", tmp_path / "a.pcac", bounds=((500, 0, 0), (1000, 1000, 99)))
    part = pcac.read(tmp_path / "a.pcac")
    assert corner_ids(part).tolist() == [[first, first + 1, first + 2] for first in part.attributes["id"][:-2]]


def test_dropping_by_name(tmp_path):
    pcac.write(tmp_path / "a.ply", mesh(9))
    pcac.convert(tmp_path / "a.ply", tmp_path / "a.pcac", drop=["face", "id", "ply"])
    cloud = pcac.read(tmp_path / "a.pcac")
    assert (list(cloud.attributes), cloud.metadata) == (["colors"], {"elements": {}})


@pytest.mark.parametrize("source", ["a.ply", "a.pcac"])
@pytest.mark.parametrize("target", ["b.ply", "b.pcac"])
def test_a_misspelt_drop_is_an_error(tmp_path, source, target):
    pcac.write(tmp_path / source, scanned(9))
    with pytest.raises(ValueError, match="no 'colours' to drop"):
        pcac.convert(tmp_path / source, tmp_path / target, drop="colours")
    with pytest.raises(ValueError, match="no 'colours' to drop"):
        pcac.write(tmp_path / target, scanned(9), drop="colours")
    assert not (tmp_path / target).exists()
    pcac.convert(tmp_path / source, tmp_path / target, attributes=[], drop=["id", "crs", "rounding"])


def test_in_a_batch_a_dropped_name_must_be_in_some_file(pairs):
    last = pcac.read(pairs[-1][0])
    pcac.write(pairs[-1][0], pcac.Cloud(last.positions, {"secret": last.positions[:, 0]}))
    with pytest.raises(ValueError, match="no input has 'secert'"):
        pcac.convert_many(pairs, drop="secert")
    assert [each.error for each in outcomes(pairs, drop="secret")] == [None] * 4
    assert pcac.info(pairs[-1][1]).attributes == ()
    copies = [(source, target.with_suffix(".csv")) for source, target in pairs]
    assert [each.error for each in outcomes(copies, drop="secret")] == [None] * 4


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
@pytest.mark.parametrize("suffix", [".ply", ".csv", ".pcac"])
def test_a_named_pipe_is_read_once(tmp_path, suffix):
    file, pipe = tmp_path / f"a{suffix}", tmp_path / f"pipe{suffix}"
    pcac.write(file, scanned(50))
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as feeder:
        feeder.submit(pipe.write_bytes, file.read_bytes())
        assert_same_points(pcac.read(pipe), pcac.read(file))
        feeder.submit(pipe.write_bytes, file.read_bytes())
        pcac.convert(pipe, tmp_path / "b.pcac")
    assert_same_points(pcac.read(tmp_path / "b.pcac"), pcac.read(file))


def test_open_files_of_other_formats(tmp_path):
    pcac.write(tmp_path / "a.pcac", scanned(50))
    with gzip.open(tmp_path / "a.gz", "wb") as packed:
        pcac.convert(tmp_path / "a.pcac", packed, to="ply")
    with gzip.open(tmp_path / "a.gz") as packed:
        assert_same_points(pcac.read(packed), scanned(50))
    assert pcac.read(io.BytesIO(b"1 2 3\n"), format="xyz").positions.tolist() == [[1, 2, 3]]


def test_a_cut_input_leaves_no_output(small_chunks, tmp_path):
    source = tmp_path / "a.ply"
    pcac.write(source, scanned(2000))
    source.write_bytes(source.read_bytes()[:-5])
    with pytest.raises(pcac.CorruptError, match=r"^\S*a\.ply: "):
        pcac.convert(source, tmp_path / "a.pcac")
    assert list(tmp_path.iterdir()) == [source]


def test_a_bad_file_stops_no_other_and_a_rerun_skips_the_finished(pairs):
    sound = pairs[1][0].read_bytes()
    pairs[1][0].write_bytes(b"junk")
    first = outcomes(pairs)
    assert [each.count for each in first] == [50, 0, 50, 50]
    assert isinstance(first[1].error, pcac.CorruptError)
    pairs[1][0].write_bytes(sound)
    assert [(each.skipped, each.count) for each in outcomes(pairs)] == [(True, 50), (False, 50), (True, 50), (True, 50)]


def test_outputs_may_not_clash_with_each_other_or_with_inputs(pairs):
    (a, shared), (b, _), (c, _), last = pairs
    before = last[0].read_bytes()
    found = outcomes([(a, shared), (b, shared), (c, last[0]), last], overwrite=True)
    assert [each.error is None for each in found] == [False, False, False, True]
    assert not shared.exists()
    assert last[0].read_bytes() == before


def test_bad_options_fail_before_any_file(pairs):
    with pytest.raises(ValueError, match="effort"):
        pcac.convert_many(pairs, effort="most")


def test_chunks_and_files_go_to_the_executor(small_chunks, pairs, tmp_path):
    class Counting(ThreadPoolExecutor):
        tasks = 0

        def submit(self, task):
            self.tasks += 1
            return super().submit(task)

    pcac.write(tmp_path / "big.ply", scanned(1600))
    with Counting(3) as executor:
        outcomes(pairs, executor=executor)
        assert executor.tasks == 4
        outcomes([(tmp_path / "big.ply", tmp_path / "big.pcac")], executor=executor)
        assert executor.tasks == 4 + 16


def test_a_dask_cluster_that_loses_workers(small_chunks, tmp_path):
    distributed = pytest.importorskip("distributed")
    pairs = [(tmp_path / f"{number}.ply", tmp_path / "out" / f"{number}.pcac") for number in range(12)]
    for number, (source, _) in enumerate(pairs):
        pcac.write(source, scattered(90, number))
    big = tmp_path / "big.ply"
    pcac.write(big, scanned(4000))
    expected = pcac.encode(pcac.read(big))
    settings = {"n_workers": 3, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster, pcac.dask_executor(cluster.scheduler_address) as executor:
        victims = [nanny.process.process for nanny in cluster.workers.values()]

        def kill_once(done, _):
            if len(victims) == 3:
                os.kill(victims.pop().pid, 9)

        pcac.convert(big, tmp_path / "big.pcac", executor=executor, progress=kill_once)
        pcac.convert(tmp_path / "big.pcac", tmp_path / "back.ply", executor=executor)
        running = pcac.convert_many(pairs, executor=executor)
        finished = [next(running)]
        os.kill(victims.pop().pid, 9)
        finished += running
    assert len(victims) == 1
    assert (tmp_path / "big.pcac").read_bytes() == expected
    assert_same_points(pcac.read(tmp_path / "back.ply"), pcac.read(big))
    assert [each.error for each in finished] == [None] * 12
    for source, target in pairs:
        assert target.read_bytes() == pcac.encode(pcac.read(source))
