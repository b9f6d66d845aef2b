"""Folders of tiles: what they hold, clips of them, and checks against their originals."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import pcac_plugin as pcac

CRS = "EPSG:32610"


def tile(west, crs=CRS):
    """400 points on a square of 20 metres."""
    x, y = np.indices((20, 20)).reshape(2, -1)
    attributes = {"classification": (x % 3 + 1).astype(np.uint8), "intensity": (x * 20 + y).astype(np.uint16)}
    return pcac.Cloud(np.column_stack([x + west, y, x * y / 100]), attributes, {"crs": crs})


@pytest.fixture
def archive(run):
    """Three tiles side by side in in/, and encoded in out/."""
    os.mkdir("in")
    for number in range(3):
        pcac.write(f"in/{number}.laz", tile(20 * number))
        Path(f"in/{number}.prj").write_text("...")
    return run("encode in out --effort instant")


def test_a_batch_names_the_sidecars_that_it_left(archive):
    assert "left 3 other files: in/0.prj, in/1.prj, in/2.prj" in archive.stdout


def test_a_clip_to_a_folder_has_no_empty_files(run, archive):
    assert "2 outside the box" in run("decode out clip --bounds 22,0,25,5").stdout
    assert os.listdir("clip") == ["1.laz"] and len(pcac.read("clip/1.laz")) == 4 * 6
    assert "not written" in run("decode out/0.pcac none/ --bounds 22,0,25,5").stdout and not os.path.exists("none")
    run("decode out clip --bounds 2,0,5,5", code=1)  # 1.laz is left from another box


def test_tiles_give_one_merged_clip(run, archive):
    run("decode out site.laz --bounds 15,0,24,4")
    site = pcac.read("site.laz")
    assert len(site) == 10 * 5 and site.crs.to_epsg() == 32610
    assert pcac.compare(site, pcac.read("out", bounds=((15, 0, -9), (24, 4, 9)))).identical
    assert "800 points" in run("decode out/0.pcac out/2.pcac ends.laz").stdout
    assert "1,200 points" in run("view out --png all.png --size 64").stdout


def test_tiles_in_other_coordinate_systems_are_not_merged(run, archive):
    pcac.write("out/far.pcac", tile(0, "EPSG:32611"), effort="instant")
    assert "far.pcac" in run("decode out site.laz", code=1).stderr and not os.path.exists("site.laz")


def test_a_merge_does_not_replace_one_of_its_tiles(run, archive):
    assert "replace the input" in run("convert out out/1.pcac --force", code=1).stderr


@pytest.mark.parametrize("source", ["out", "out/1.pcac", "in/1.laz"])
def test_at_most_so_many_points(run, archive, source):
    run(f"convert {source} few.ply --max-points 100")
    assert pcac.compare("few.ply", pcac.read(source, max_points=100)).points == (100, 100)


def test_overviews_are_added_only_where_they_help(run, archive):
    before = Path("out/0.pcac").read_bytes()
    assert run("overviews out").stdout.count("too small") == 3 and Path("out/0.pcac").read_bytes() == before


def test_a_picture_by_any_attribute(run, archive):
    run("view out/0.pcac --png a.png --size 64"), run("view out/0.pcac --png b.png --size 64 --color-by classification")
    assert Path("a.png").read_bytes() != Path("b.png").read_bytes()
    assert "intensity" in run("view out/0.pcac --png c.png --color-by age", code=1).stderr


def test_copc_by_its_name(run, archive):
    run("decode out/0.pcac web/ --to copc")
    assert os.listdir("web") == ["0.copc.laz"]
    assert "exact" in run("compare in/0.laz web/0.copc.laz --check").stdout


def test_a_copc_file_of_the_first_release_is_known_by_its_name(run, archive):
    cloud = pcac.read("in/0.laz")
    del cloud.metadata["las"]["suffix"]
    for name in ("old.pcac", "web.copc.pcac"):
        pcac.write(name, cloud, effort="instant")
    run("decode old.pcac web.copc.pcac -o back")
    assert sorted(os.listdir("back")) == ["old.laz", "web.copc.laz"]


def test_info_of_any_format_and_of_a_folder(run, archive):
    facts = [json.loads(run(f"info {name} --json").stdout) for name in ("in/1.laz", "out/1.pcac")]
    assert all(facts[0][key] == facts[1][key] for key in ("count", "bounds", "fields", "crs"))
    assert "EPSG:32610" in run("info in/1.laz").stdout
    for folder in ("in", "out"):
        lines = run(f"info {folder}").stdout.splitlines()
        assert lines[3].startswith("3 files: 1,200 points") and "to (59, 19, 3.61)" in lines[4] and CRS in lines[5]


def test_tiles_may_be_in_any_format(run, archive):
    box = [15, 5, -9], [25, 9, 9]
    expected = pcac.read("out", bounds=box)
    for source in ("in", ["in/0.laz", "out/1.pcac"]):
        assert len(expected) == 55 and pcac.compare(pcac.read(source, bounds=box), expected).identical
    assert (pcac.info("in").count, pcac.info("in/1.laz").bounds) == (1200, pcac.info("out/1.pcac").bounds)
    assert len(pcac.read_point_cloud(["in/0.laz", "in/1.laz"]).points) == 800
    assert "1,200 points" in run("view in --png a.png --size 100").stdout
    assert "55 points" in run("convert in clip.las --bounds 15,5,25,9").stdout
    pcac.write("in/3.laz", tile(60, "EPSG:32611"))
    assert "coordinate systems differ" in run("view in --png b.png", code=1).stderr


def test_tiles_with_other_fields_are_refused_with_the_flag_that_joins_them(run):
    pcac.write("a.pcac", tile(0), effort="instant")
    pcac.write(
        "b.pcac",
        pcac.Cloud(tile(20).positions, tile(20).attributes | {"age": np.ones(400)}, {"crs": CRS}),
        effort="instant",
    )
    advice = run("decode a.pcac b.pcac c.laz", code=1).stderr.partition("pass ")[2]
    assert advice == "--attributes 'classification,intensity'\n"
    assert "800 points" in run(f"decode a.pcac b.pcac c.laz {advice}").stdout


def test_a_check_names_what_the_archive_lacks(run, archive):
    os.remove("out/0.pcac")
    result = run("compare in out --check --json", code=1, errors=None)
    assert [json.loads(line)["ok"] for line in result.stdout.splitlines()] == [False, True, True]
    assert "left 3 other files: in/0.prj" in result.stderr


def test_a_copy_in_another_format_may_have_more_fields(run):
    pcac.write("a.pcac", np.arange(30.0).reshape(10, 3), effort="instant")
    run("decode a.pcac a.laz")
    run("compare a.pcac a.laz --check")
    assert "return_number" in run("compare a.laz a.pcac --check", code=1).stderr


def test_a_sound_archive_passes_its_check_in_any_order_and_in_any_batches(run, archive, monkeypatch):
    monkeypatch.setattr("pcac_plugin.api.foreign.BATCH_POINTS", 70)
    assert run("compare in out --check").stdout.endswith("3 files: 3 exact\n")
    pcac.write("out/1.pcac", pcac.read("out/1.pcac").take(np.arange(400)[::-1]), effort="instant")
    assert "exact in another order" in run("compare in out --check").stdout
    assert "3 files: 1,200 points, 2 identical; position error 0" in run("compare in out").stdout


def swap(cloud):
    cloud.attributes["intensity"][[0, 1]] = cloud.attributes["intensity"][[1, 0]]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda cloud: cloud.attributes["classification"].__setitem__(9, 7), "differences in classification"),
        (lambda cloud: cloud.attributes.pop("intensity"), "intensity missing"),
        (swap, "other points"),
        (lambda cloud: cloud.metadata.update(crs="EPSG:32611"), "another coordinate system"),
        (lambda cloud: cloud.metadata["las"].update(software="other"), "other metadata"),
    ],
)
def test_any_change_fails_the_check(run, archive, edit, cause):
    cloud = pcac.read("out/1.pcac")
    edit(cloud)
    pcac.write("out/1.pcac", cloud, effort="instant")
    result = run("compare in out --check", code=1)
    assert cause in result.stderr and "2 exact, 1 failed" in result.stdout


def test_a_missing_or_damaged_copy_fails_the_check(run, archive):
    os.remove("out/0.pcac")
    Path("out/1.pcac").write_bytes(Path("out/1.pcac").read_bytes()[:-9])
    assert "in/0.laz: out has no copy" in run("compare in out --check", code=1, errors=2).stderr


def test_copies_beside_their_originals_are_the_ones_checked(run, archive):
    for number in range(3):
        shutil.copy("out/0.pcac", f"in/{number}.pcac")
    run("compare in in --check", code=1, errors=2)
