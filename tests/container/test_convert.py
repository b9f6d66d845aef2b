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
    assert packed.read_bytes() == pcac.encode(pcac.read(source))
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


def test_a_stale_cut_or_lossy_output_is_neither_skipped_nor_overwritten(pairs):
    outcomes(pairs)
    os.utime(pairs[0][1], (0, 0))
    pairs[1][1].write_bytes(pairs[1][1].read_bytes()[:-1])
    pcac.convert(*pairs[2], q=16)
    pcac.convert(*pairs[3], precision=1)
    for outcome, reason in zip(outcomes(pairs), ("older", "not whole", "other options", "other options"), strict=True):
        assert isinstance(outcome.error, FileExistsError)
        assert reason in str(outcome.error)
    assert not any(each.error or each.skipped for each in outcomes(pairs, overwrite=True))


@pytest.mark.parametrize("other", [{"psnr": 40}, {"bpp": 30}, {"q": 16}])
def test_only_an_output_made_for_the_same_target_is_skipped(pairs, other):
    outcomes(pairs, psnr=30)
    assert (pcac.info(pairs[0][1]).psnr, pcac.info(pairs[0][1]).bpp) == (30, None)
    assert all(each.skipped for each in outcomes(pairs, psnr=30))
    assert all("other options" in str(each.error) for each in outcomes(pairs, **other))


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
