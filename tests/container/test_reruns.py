"""A batch that is run again skips only what is shown to be whole, and made from this input with these options."""

import os
import shutil

import numpy as np
import pytest
from container.clouds import scanned

import pcac_plugin as pcac
from pcac_plugin.api import reruns
from pcac_plugin.pipeline import chunking

BOX = (200, 0, 0), (900, 500, 99)


def survey(seed=0):
    positions = scanned(1000).positions.astype(float)
    rng = np.random.default_rng(seed)
    colors = (positions % 200 + rng.integers(0, 9, (1000, 3))).astype(np.uint8)
    return pcac.Cloud(positions, {"colors": colors, "label": rng.integers(0, 9, 1000, np.uint8)})


@pytest.fixture(params=[("a.ply", "b.pcac"), ("a.pcac", "b.laz")], ids=["encode", "decode"])
def pair(request, tmp_path):
    source, target = (tmp_path / name for name in request.param)
    pcac.write(source, survey())
    return source, target


@pytest.fixture
def encoding(tmp_path):
    pcac.write(tmp_path / "a.ply", survey())
    return tmp_path / "a.ply", tmp_path / "b.pcac"


def run(pair, **settings):
    [outcome] = pcac.convert_many([pair], **settings)
    return outcome


def refusal(pair, **settings):
    """Why a rerun fails. It must leave the output alone."""
    before = pair[1].read_bytes()
    outcome = run(pair, **settings)
    assert isinstance(outcome.error, FileExistsError) and not outcome.skipped
    assert pair[1].read_bytes() == before
    return outcome.error.strerror


def test_a_receipt_spares_the_work_even_after_a_move(pair, tmp_path, monkeypatch):
    run(pair, bounds=np.array(BOX), threads=1)
    monkeypatch.delattr(reruns, "prove_by_converting")
    outcome = run(tuple(path.rename(path.with_stem("moved")) for path in pair), bounds=BOX)
    assert outcome.skipped and 300 < outcome.count < 400
    assert len(os.listdir(tmp_path)) == 2


def test_without_a_receipt_the_work_is_the_proof(pair, receipts):
    pcac.convert(*pair)
    os.utime(pair[1], (0, 0))
    assert not receipts.exists()
    assert (run(pair).skipped, run(pair).count) == (True, 1000)
    assert receipts.exists()


def test_an_unusable_cache_folder_does_no_harm(pair, monkeypatch):
    monkeypatch.setenv("PCAC_RECEIPTS_DIR", str(pair[0] / "below a file"))
    assert run(pair).error is None and run(pair).skipped


@pytest.mark.parametrize("part", [{"bounds": BOX}, {"attributes": ["colors"]}, {"drop": "label"}], ids=str)
def test_a_part_is_not_the_whole(pair, part):
    run(pair, **part)
    assert run(pair, **part).skipped
    refusal(pair)
    assert run(pair, overwrite=True).count == 1000
    refusal(pair, **part)


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ({"q": 16}, {}, "profile"),
        ({"q": 16}, {"q": 32}, "q"),
        ({"psnr": 30}, {"psnr": 31}, "psnr"),
        ({"precision": 2}, {}, "precision"),
        ({"keep_order": False}, {}, "keep_order"),
        ({"effort": "fast"}, {}, "effort"),
        ({"effort": "instant"}, {"effort": "fast"}, "effort"),
    ],
)
def test_other_options_are_named(encoding, first, second, cause):
    run(encoding, **first)
    assert refusal(encoding, **second).endswith(f"other options ({cause})")


def test_an_option_without_effect_changes_nothing(pair):
    run(pair)
    assert run(pair, drop="all").skipped


def test_another_input_of_the_same_size_and_an_older_time(pair):
    run(pair)
    pcac.write(pair[0], survey(seed=1))
    os.utime(pair[0], (0, 0))
    assert "another input" in refusal(pair)


def test_an_input_with_other_metadata(encoding):
    run(encoding)
    pcac.write(encoding[0], pcac.Cloud(survey().positions, survey().attributes, {"site": "north"}))
    assert "other metadata" in refusal(encoding)


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-1], lambda data: data[:900] + bytes(64) + data[964:], lambda data: data + b"!", lambda _: b""],
    ids=["cut", "zeroed", "longer", "empty"],
)
def test_a_damaged_output(pair, damage):
    run(pair)
    pair[1].write_bytes(damage(pair[1].read_bytes()))
    assert "not whole" in refusal(pair)


def test_an_older_releases_output_lacks_only_later_facts(tmp_path):
    pair = tmp_path / "a.laz", tmp_path / "a.pcac"
    pcac.write(pair[0], pcac.Cloud(survey().positions, metadata={"crs": 'LOCAL_CS["site"]'}))
    cloud = pcac.read(pair[0])
    del cloud.metadata["las"]["suffix"]
    pcac.write(pair[1], cloud)
    assert run(pair).skipped
    pcac.write(pair[1], cloud, drop="crs")
    assert "other metadata" in refusal(pair)


def test_other_bytes_for_the_same_cloud_are_skipped(encoding, monkeypatch, tmp_path):
    with monkeypatch.context() as another_release:
        another_release.setattr(chunking, "CHUNK_POINTS", 300)
        pcac.convert(encoding[0], tmp_path / "old.pcac")
    run(encoding)
    assert (tmp_path / "old.pcac").read_bytes() != encoding[1].read_bytes()
    shutil.copy(tmp_path / "old.pcac", encoding[1])
    assert run(encoding).skipped
