"""`pcac info`, `verify` and `recover`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import pcac_plugin as pcac


@pytest.fixture(scope="module")
def two_chunks():
    positions = np.zeros((300_000, 3), np.int32)
    positions[:, 0] = np.arange(300_000)
    return pcac.encode(pcac.Cloud(positions, {"noise": np.random.default_rng(0).random(300_000) < 0.5}), effort="fast")


def test_info_shows_the_header_and_accounts_for_every_byte(run, cloud):
    run("encode a.ply -q 24")
    facts, text = pcac.info("a.pcac"), run("info a.pcac").stdout
    assert "2,500 points" in text and f"multiscale, q = 24, r = {facts.r:.6g}" in text
    table = text.split("bits/point\n")[1].splitlines()
    *parts, total = (int(line.split()[-2].replace(",", "")) for line in table)
    assert sum(parts) == total == os.path.getsize("a.pcac")

    shown = json.loads(run("info a.pcac --json").stdout)
    assert (shown["count"], shown["q"], shown["r"], shown["alpha"]) == (2500, 24, facts.r, None)
    assert [each["bits_per_point"] for each in shown["streams"]] == [8 * s.size_bytes / 2500 for s in facts.streams]


def test_info_shows_an_empty_cloud_and_does_not_obey_a_name(run):
    pcac.write("odd.pcac", pcac.Cloud(np.empty((0, 3)), {"\x1b[2J\nname": np.empty(0)}))
    assert r"\x1b[2J\nname" in run("info odd.pcac").stdout
    assert json.loads(run("info odd.pcac --json").stdout)["bits_per_point"] is None


def test_info_goes_on_after_a_bad_file(run, cloud):
    run("encode a.ply")
    Path("a.ply").write_text("junk")
    result = run("info a.ply absent.pcac a.pcac", code=1, errors=2)
    assert result.stdout.startswith("a.pcac: 2,500 points")


def test_verify_names_the_bad_chunk(run, two_chunks):
    Path("good.pcac").write_bytes(two_chunks)
    Path("bad.pcac").write_bytes(two_chunks[:1000] + bytes(10) + two_chunks[1010:])
    result = run("verify .", code=1)
    assert "good.pcac: ok, 300,000 points" in result.stdout
    assert "bad.pcac: damaged" in result.stderr and "chunk 0" in result.stderr
    assert json.loads(run("verify bad.pcac --json", code=1, errors=0).stdout)["bad_chunks"] == [0]


def test_recover_counts_what_is_gone_from_a_cut_file(run, two_chunks):
    Path("cut.pcac").write_bytes(two_chunks[:-2000])
    summary = run("recover cut.pcac saved.pcac").stdout
    saved = len(pcac.read("saved.pcac"))
    assert 0 < saved < 300_000
    assert f"{saved:,} points recovered; {300_000 - saved:,} of 300,000 points are lost" in summary
    run("recover cut.pcac saved.pcac", code=1)
    run("recover cut.pcac cut.pcac --force", code=1)


def test_info_names_the_coordinate_system(run, cloud):
    pcac.write("a.pcac", pcac.Cloud(cloud.positions, metadata={"crs": "EPSG:32610"}))
    assert "WGS 84 / UTM zone 10N (EPSG:32610)" in run("info a.pcac").stdout
    assert json.loads(run("info a.pcac --json").stdout)["crs"]["epsg"] == 32610
