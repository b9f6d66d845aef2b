"""Files of frames, on the command line."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from frames.videos import recorded, sensor_at_rest
from PIL import Image

import pcac_plugin as pcac
from benchmarks import generated

NAMES = ["1", "2", "10", "sub/3"]


def files(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


@pytest.fixture
def packed(run):
    """The folder in/, and its frames in in.pcac."""
    os.makedirs("in/sub")
    base = generated.voxels(600)
    for number, name in enumerate(NAMES):
        pcac.write(f"in/{name}.pcd", pcac.Cloud(base.positions + 3 * number, base.attributes))
    Path("in/readme.txt").write_text("Four frames.")
    return run("encode in --frames")


def test_a_folder_is_packed_in_natural_order_and_unpacked_under_its_names(run, packed):
    assert "in -> in.pcac: 4 frames, 2,400 points" in packed.stdout and "readme.txt: passed over" in packed.stderr
    assert pcac.open_frames("in.pcac").names == NAMES
    run("decode in.pcac out")
    assert files("out") == sorted(f"{name}.pcd" for name in NAMES)
    assert all(Path("out", name).read_bytes() == Path("in", name).read_bytes() for name in files("out"))
    Path("out/2.pcd").write_bytes(b"cut")
    result = run("decode in.pcac out", code=1)
    assert "3 skipped, 1 failed" in result.stdout and "out/2.pcd: file exists" in result.stderr


@pytest.mark.parametrize(
    ("choice", "names"), [("1:3", ["10", "2"]), ("::3", ["1", "sub/3"]), ("2", ["2"]), ("-1", ["sub/3"])]
)
def test_a_range_or_one_frame_is_unpacked(run, packed, choice, names):
    run(f"decode in.pcac out --frame {choice} --to ply")
    assert files("out") == [f"{name}.ply" for name in names]


def test_a_file_of_one_cloud_needs_one_frame(run, packed):
    assert "--frame" in run("decode in.pcac a.ply", code=1).stderr
    assert "no frame 'x'" in run("decode in.pcac a.ply --frame x", code=1).stderr
    assert "no frame in that range" in run("decode in.pcac out --frame 7:", code=1).stderr
    run("convert in.pcac a.pcac --frame 10")
    assert pcac.compare("in/10.pcd", "a.pcac").identical
    assert run("decode - --frame 10", input=Path("in.pcac").read_bytes()).stdout_bytes == Path("in/10.pcd").read_bytes()


def test_frames_are_coded_again_with_their_names(run, packed):
    run("encode in.pcac small.pcac -q 16 --frame 1:")
    with pcac.open_frames("small.pcac") as frames:
        assert frames.names == NAMES[1:] and frames.open(0).info.q == 16


def test_a_bad_input_leaves_no_file(run, packed):
    Path("in/5.pcd").write_text("junk")
    before = Path("in.pcac").read_bytes()
    result = run("encode in --frames --force --exclude readme.txt", code=1)
    assert result.stderr.startswith("pcac: in/5.pcd: ") and Path("in.pcac").read_bytes() == before
    assert "'colours' to drop" in run("encode in/1.pcd in/2.pcd b.pcac --frames --drop colours", code=1).stderr


def test_no_name_leads_out_of_the_folder_or_onto_another_frame(run, tmp_path):
    names = ["../up", str(tmp_path / "absolute"), "..", "a", "A", "a.ply", "b\\..\\c", "nul", "x" * 300, "/", None]
    with pcac.open_frames("a.pcac", "w", effort="instant") as frames:
        for name in names:
            frames.append(np.eye(3), name=name)
    run("decode a.pcac deep/out")
    assert len(files("deep/out")) == len(files(".")) - 1 == len(names)


def test_a_folder_of_archives_unpacks_each_file_of_frames(run, packed):
    os.mkdir("archive"), os.rename("in.pcac", "archive/drive.pcac")
    run("encode in/1.pcd archive/")
    run("decode archive back")
    assert files("back") == sorted(["1.pcd", *(f"drive/{name}.pcd" for name in NAMES)])


def test_info_sums_up(run, packed):
    text = run("info in.pcac").stdout
    assert "2,400 points in 4 frames" in text and "1 to sub/3" in text and "uint8 x 3" in text
    assert json.loads(run("info in.pcac --json --frame 1:").stdout)["frames"] == 3
    assert json.loads(run("info in.pcac --json --frame 10").stdout)["count"] == 600


def test_compare_sums_up(run, packed):
    assert "4 frames, 2,400 points, identical" in run("compare in in.pcac").stdout
    run("encode in.pcac small.pcac -q 32")
    frames = [json.loads(line) for line in run("compare in.pcac small.pcac --json").stdout.splitlines()]
    mean = np.mean([frame["psnr"]["y"] for frame in frames])
    assert len(frames) == 4 and f"mean PSNR Y {mean:.2f}" in run("compare in.pcac small.pcac").stdout
    assert "4 of 4 frames differ" in run("compare in.pcac small.pcac --check", code=1).stderr
    assert "identical" in run("compare in/2.pcd in.pcac --frame 2").stdout
    assert "has 4" in run("compare in/2.pcd in.pcac", code=1).stderr


@pytest.mark.parametrize("line", ["in.pcac --png a.gif", "in.pcac --png a.png", "in --frames --png a.webp"])
def test_view_draws_a_moving_picture(run, packed, line):
    assert "4 frames" in run(f"view {line} --size 64 --fps 5").stdout
    with Image.open(line.split()[-1]) as picture:
        picture.load()
        assert (picture.n_frames, picture.info["duration"]) == (4, 200)


def test_files_of_frames_are_joined_under_their_names(run, packed):
    os.rename("in/1.pcd", "last.pcd")
    run("encode in.pcac last.pcd -o more.pcac --frames --effort instant")
    assert pcac.open_frames("more.pcac").names == [*(f"in/{name}" for name in NAMES), "last"]


def test_view_of_one_frame_is_still(run, packed):
    assert "600 points" in run("view in.pcac --frame 0 --png a.jpg --size 64").stdout
    run("view in.pcac --png b.jpg", code=2)


def test_recover_says_that_frames_are_lost(run, packed):
    data = bytearray(Path("in.pcac").read_bytes())
    data[len(data) // 3] ^= 1
    Path("in.pcac").write_bytes(data)
    summary = run("recover in.pcac saved.pcac").stdout
    assert "1 of 4 frames are lost" in summary and "none is lost" not in summary


def test_verify_and_recover_count_frames_and_a_torn_one_is_lost(run, packed):
    assert "ok, 4 frames, 2,400 points" in run("verify in.pcac").stdout
    os.truncate("in.pcac", os.path.getsize("in.pcac") * 7 // 8)
    summary = run("recover in.pcac saved.pcac").stdout
    assert "3 frames, 1,800 points recovered" in summary and "none is lost" not in summary
    assert run("decode saved.pcac a.ply", code=1).stderr.endswith("it holds frames; choose one with --frame\n")


def test_open3d_reads_a_frame_and_does_not_write_over_the_rest(run, packed):
    pcd = pcac.read_point_cloud("in.pcac", frame="10")
    assert np.array_equal(pcd.points, pcac.read("in/10.pcd").positions)
    with pytest.raises(pcac.DataLossError, match="'frames'"):
        pcac.write_point_cloud("in.pcac", pcd)


def test_a_key_interval_needs_frames_and_makes_them_smaller(run, tmp_path):
    (tmp_path / "alone.pcac").write_bytes(recorded(sensor_at_rest(3), effort="instant"))
    run("encode alone.pcac predicted.pcac --effort instant --key-interval 3")
    assert (tmp_path / "predicted.pcac").stat().st_size < 0.6 * (tmp_path / "alone.pcac").stat().st_size
    with pytest.raises(ValueError, match=r"one\.pcac: key_interval applies only to a \.pcac file of frames"):
        pcac.convert(tmp_path / "alone.pcac", tmp_path / "one.pcac", frame=0, key_interval=3)
