"""`pcac encode`, `decode` and `convert`."""

import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pcac_plugin as pcac
from benchmarks import generated
from pcac_plugin.cli import console


def files(folder="."):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_a_round_trip_is_exact_and_prints_one_line_each_way(run, cloud):
    summary = run("encode a.ply").stdout
    assert re.fullmatch(r"a\.ply -> a\.pcac: 2,500 points, .+ of 37\.7 kB\), [\d.]+ bits/point, [\d.]+ s\n", summary)
    assert f"{8 * os.path.getsize('a.pcac') / 2500:.2f} bits/point" in summary
    assert run("decode a.pcac b.ply --quiet").stdout == ""
    assert Path("b.ply").read_bytes() == Path("a.ply").read_bytes()


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        ("-q 16 --any-order --effort fast --threads 1", {"q": 16, "keep_order": False, "effort": "fast"}),
        ("-q 16 -q intensity=4", {"q": {"colors": 16, "intensity": 4}}),
        ("-q 'intensity=4, colors=16'", {"q": {"intensity": 4, "colors": 16}}),
        ("--psnr 35 --color-range 65535", {"psnr": 35, "color_range": 65535}),
        ("--bpp 2 --precision 0.5", {"bpp": 2, "precision": 0.5}),
        ("-q 32 --profile paper -r 2 --alpha 8 --beta 4", {"q": 32, "profile": "paper", "r": 2, "alpha": 8, "beta": 4}),
    ],
)
def test_flags_give_the_file_that_keywords_give(run, flags, options):
    pcac.write("tile.las", generated.survey(1500))
    run(f"encode tile.las out.pcac {flags}")
    assert Path("out.pcac").read_bytes() == pcac.encode(pcac.read("tile.las"), **options)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("encode a.ply -q fine", "expected one STEP"),
        ("encode a.ply -q 8,16", "expected one STEP"),
        ("encode a.ply -q 0", "above 0"),
        ("encode a.ply -q 8 --psnr 30", "only one"),
        ("encode a.ply --profile paper", "lossy only"),
        ("encode a.ply --bounds 0,0,0,1,1", "four or six numbers"),
        ("encode a.ply --max-bytes lots", "a size"),
        ("encode a.ply b.ply", "b.ply is neither"),
        ("encode a.ply a.zip", "must be a .pcac file"),
        ("encode a.ply a.ply b.pcac", "need a folder"),
        ("decode a.pcac --to obj", "--to must be one of"),
        ("decode a.pcac b.ply --to las", "does not match"),
        ("squeeze a.ply", "No such command"),
    ],
)
def test_misuse_is_named_and_writes_nothing(run, cloud, line, cause):
    assert cause in run(line, code=2).stderr
    assert files() == ["a.ply"]


@pytest.mark.parametrize("line", ["encode absent.ply", "encode a.ply -q height=2", "decode a.ply b.obj"])
def test_a_failure_names_its_file(run, cloud, line):
    assert re.match(r"pcac: (absent\.ply|a\.ply|a\.pcac|b\.obj): ", run(line, code=1).stderr)
    assert files() == ["a.ply"]


def test_only_force_overwrites_and_never_the_input(run, cloud):
    Path("a.pcac").write_text("precious")
    assert "--force" in run("encode a.ply", code=1).stderr
    assert Path("a.pcac").read_text() == "precious"
    run("encode a.ply --force")
    assert "--force" in run("decode a.pcac", code=1).stderr
    os.symlink("a.pcac", "link.pcac")
    assert "replace the input" in run("encode a.pcac link.pcac -q 64 --force", code=1).stderr
    assert pcac.compare(cloud, "a.pcac").identical


def test_a_folder_is_mirrored_past_a_bad_file_and_a_rerun_skips_what_is_done(run, cloud):
    Path("in/deep").mkdir(parents=True)
    for name in ("in/one.ply", "in/deep/TWO.PLY", "in/.hidden.ply", "in/notes.md"):
        shutil.copy("a.ply", name)
    Path("in/cut.ply").write_bytes(Path("a.ply").read_bytes()[:-100])
    result = run("encode in out", code=1)
    assert "cut.ply" in result.stderr and "2 files written" in result.stdout and "1 failed" in result.stdout
    assert files("out") == ["deep/TWO.pcac", "one.pcac"] and "left 1 other file: in/notes.md" in result.stdout

    shutil.copy("a.ply", "in/cut.ply")
    written = os.stat("out/one.pcac").st_ino
    assert re.search("1 file written, .*, 2 skipped", run("encode in out").stdout)
    assert os.stat("out/one.pcac").st_ino == written
    run("decode out back --to pcd")
    assert files("back") == ["cut.pcd", "deep/TWO.pcd", "one.pcd"]


@pytest.mark.parametrize("flags", ["--bounds 0,0,9,19", "--attributes ''", "--drop colors", "--effort fast"])
def test_a_rerun_does_not_pass_a_part_off_as_the_whole(run, cloud, flags):
    run(f"encode . out {flags}")
    assert re.match(r"pcac: out/a\.pcac: file exists and .*; --force", run("encode . out", code=1).stderr)


NOTES = {
    "readme.txt": "Scanned on 3 May 2021, with 2 stations.\nA row looks like\n1.0 2.0 3.0\nAsk us for more.\n",
    "calib.txt": "P0: 7.1e+02 0.0 6.0e+02 0.0\nTr: 4.2e-04 -9.9e-01 -8.0e-03 -1.1e-02\n",
    "times.txt": "0.0\n0.1\n0.2\n",
    "classes.csv": "id,name\n1,car\n2,tree\n",
    "empty.txt": "",
}


def test_notes_in_a_folder_are_passed_over_aloud(run, cloud):
    for name, text in NOTES.items():
        Path(name).write_text(text)
    result = run("encode . out")
    assert files("out") == ["a.pcac"] and "5 passed over" in result.stdout
    assert sorted(line.partition(": passed over")[0] for line in result.stderr.splitlines()) == [
        f"./{name}" for name in sorted(NOTES)
    ]
    run("encode calib.txt a.ply named/", code=1)


@pytest.mark.parametrize("content", [b"1 2 3\n4 5 6\n7 8 oops\n", "1 2 3\n4 5 6\n7 8".encode("utf-16")])
def test_a_damaged_table_is_not_taken_for_a_note(run, cloud, content):
    Path("scan.txt").write_bytes(content)
    assert "scan.txt" in run("encode . out", code=1).stderr


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ["a", "labels/b", "scans/c"]),
        ("--exclude labels/", ["a", "scans/c"]),
        ("--exclude 'A.*' --exclude 'scans/*.ply'", ["labels/b"]),
        ("--include 'c.*'", ["scans/c"]),
    ],
)
def test_patterns_choose_a_folders_files(run, cloud, flags, expected):
    for name in ("in/a.ply", "in/labels/b.ply", "in/scans/c.ply"):
        Path(name).parent.mkdir(exist_ok=True)
        shutil.copy("a.ply", name)
    np.save("in/poses.npy", np.eye(3))
    run(f"encode in out {flags}")
    assert files("out") == [f"{stem}.pcac" for stem in expected]


def test_arrays_are_taken_on_request_and_come_back_as_arrays(run, cloud):
    Path("in").mkdir()
    np.save("in/b.npy", cloud.positions), np.savez("in/c.npz", points=cloud.positions)
    assert "--include" in run("encode in out", code=1).stderr
    run("encode in out --include '*.np[yz]'")
    run("decode out back")
    assert files("back") == ["b.npy", "c.npz"]


def test_a_misspelt_drop_writes_nothing(run, cloud):
    for line in ("encode a.ply --drop colours", "encode . out --drop colours"):
        assert "'colours' to drop" in run(line, code=1).stderr
    assert files() == ["a.ply"]


@pytest.mark.parametrize("flag", ["-q 16", "--psnr 40", "--bpp 1"])
def test_the_summary_says_when_a_cloud_stayed_exact(run, cloud, flag):
    pcac.write("bare.ply", cloud.positions)
    assert run(f"encode bare.ply {flag}").stdout.endswith("; stayed exact, as it has no colours\n")
    assert "exact" not in run(f"encode a.ply {flag}").stdout


def test_the_summary_says_when_exact_colours_were_smaller(run, cloud):
    palette = np.random.default_rng(0).integers(0, 256, (2, 3), np.uint8)
    pcac.write("b.ply", {"positions": cloud.positions, "colors": np.random.default_rng(1).choice(palette, len(cloud))})
    assert run("encode b.ply -q 4").stdout.endswith("; stayed exact, which is smaller\n")
    assert pcac.compare("b.ply", "b.pcac").identical


def test_a_clips_summary_does_not_measure_it_by_the_whole(run, cloud):
    run("encode a.ply")
    summary = run("decode a.pcac b.ply --bounds 0,0,0,9,9,99").stdout
    assert re.fullmatch(r"a\.pcac -> b\.ply: [\d,]+ points, [\d.]+ k?B, [\d.]+ s\n", summary)


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("pass drop=['a', 'b c']", "pass --drop 'a' --drop 'b c'"),
        ("pass drop='all' or columns=6", "pass --drop 'all' or --columns 6"),
        ("it needs columns=, or format=", "it needs --columns, or --from"),
        ("data/format=1.ply: bad", "data/format=1.ply: bad"),
    ],
)
def test_advice_names_flags(message, shown):
    assert console.describe(ValueError(message)) == shown


def test_a_rerun_does_not_pass_lossy_outputs_off_as_exact(run, cloud):
    run("encode . out -q 64")
    assert "--force" in run("encode . out", code=1).stderr


def test_inputs_with_one_stem_keep_their_suffixes_and_come_back_in_their_formats(run, cloud):
    pcac.write("a.pcd", cloud)
    pcac.write("tile.copc.laz", generated.survey(500))
    pcac.write("rows.xyzrgb", cloud)
    for name, columns in (("kitti.bin", 4), ("top.pcd.bin", 5)):
        np.ones((7, columns), np.float32).tofile(name)
    run("encode a.ply a.pcd tile.copc.laz rows.xyzrgb kitti.bin top.pcd.bin out/")
    assert files("out") == ["a.pcd.pcac", "a.ply.pcac", "kitti.pcac", "rows.pcac", "tile.copc.pcac", "top.pcac"]
    run("decode out -o back")
    assert files("back") == ["a.pcd", "a.ply", "kitti.bin", "rows.xyzrgb", "tile.copc.laz", "top.pcd.bin"]


def test_a_list_of_inputs_has_no_output_among_it(run, cloud):
    shutil.copy("a.ply", "b.ply")
    run("encode a.ply b.ply --force")
    assert files() == ["a.pcac", "a.ply", "b.pcac", "b.ply"]


def test_a_folder_without_clouds_is_an_error(run):
    assert "no .pcac files" in run("decode .", code=1).stderr


def test_bounds_and_attributes_select(run, cloud):
    run("encode a.ply")
    run("decode a.pcac part.ply --bounds -inf,-5,0,9,19,1e3 --attributes ''")
    part = pcac.read("part.ply")
    assert not part.attributes
    assert np.array_equal(part.positions, cloud.positions[(cloud.positions[:, :2] <= (9, 19)).all(1)])


def test_what_a_format_cannot_hold_needs_drop(run, cloud):
    pcac.write("b.pcac", pcac.Cloud(cloud.positions, cloud.attributes | {"label": np.arange(2500)}))
    assert "pass --drop 'label'" in run("decode b.pcac b.xyzrgb", code=1).stderr
    run("decode b.pcac b.xyzrgb --drop label")
    assert list(pcac.read("b.xyzrgb").attributes) == ["colors"]


def test_columns_name_those_of_a_sweep(run):
    rows = np.random.default_rng(0).random((100, 6), np.float32)
    rows.tofile("sweep.bin")
    run("convert sweep.bin sweep.ply --columns x,y,z,intensity,ring,time")
    assert np.array_equal(pcac.read("sweep.ply").attributes["time"], rows[:, 5])


def test_the_limit_can_be_moved(run, cloud):
    run("encode a.ply")
    assert "--max-bytes" in run("decode a.pcac b.ply --max-bytes 10k", code=1).stderr
    run("decode a.pcac b.ply --max-bytes 1.5GB")


def test_a_batch_runs_on_a_dask_scheduler(run, cloud):
    distributed = pytest.importorskip("distributed")
    shutil.copy("a.ply", "b.ply")
    settings = {"n_workers": 1, "processes": False, "protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**settings) as cluster:
        run(f"encode . out --scheduler {cluster.scheduler_address}")
        assert cluster.workers[0].state.executed_count == 2
    assert Path("out/b.pcac").read_bytes() == pcac.encode(pcac.read("a.ply"))


def test_sizes_have_three_digits():
    sizes = [console.size(count) for count in (0, 999, 1000, 99_999, 999_400, 999_600, 12_345_678_901)]
    assert sizes == ["0 B", "999 B", "1.00 kB", "100 kB", "999 kB", "1.00 MB", "12.3 GB"]
