"""SPZ, compressed PLY, SOG and .splat, and their way into .pcac with no further loss."""

import gzip
import io
import struct
from unittest import mock

import numpy as np
import pytest
from conformance import suite
from hypothesis import Phase, given, settings, strategies as st
from splat_scenes import dot_splat_bytes, sog_bytes, splat_ball, with_linear_scales, with_palette

import pcac_plugin as pcac
from pcac_plugin import formats
from pcac_plugin.model.splats import Splats
from pcac_plugin.pipeline import chunking

gaussforge = pytest.importorskip("gaussforge")

SUFFIXES = [".spz", ".compressed.ply", ".sog", ".splat"]
BALL = with_palette(splat_ball(3000, 2), 200)
BALL.attributes["f_rest"] += np.random.default_rng(0).uniform(-0.5, 0.5, (8, 3)).astype("f4")  # so that order shows


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    paths = {suffix: tmp_path_factory.mktemp("splats") / f"a{suffix}" for suffix in SUFFIXES}
    paths[".sog"].write_bytes(sog_bytes(BALL))
    paths[".splat"].write_bytes(dot_splat_bytes(BALL))
    for suffix in SUFFIXES[:2]:
        pcac.write(paths[suffix], with_linear_scales(BALL), drop="rounding")
    return paths


def saved(tmp_path, data, suffix):
    (path := tmp_path / f"b{suffix}").write_bytes(data)
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_every_part_comes_back_to_within_the_formats_rounding(suffix, files):
    cloud = pcac.read(files[suffix])
    nearest = np.argmax(cloud.positions @ BALL.positions.T - (BALL.positions**2).sum(axis=1) / 2, axis=1)
    found, true = Splats.of(cloud), Splats.of(BALL.take(nearest))
    assert (len(cloud), formats.count_points(files[suffix]), cloud.metadata["splat_scale"]) == (3000, 3000, "log")
    errors = [
        np.abs(found.positions - true.positions).max(axis=1) / 0.001,
        np.abs(found.log_scales - true.log_scales).max(axis=1) / 0.04,
        np.abs(found.alphas() - true.alphas()) / 0.003,
        np.abs(found.axes() - true.axes()).max(axis=(1, 2)) / 0.03,
        np.abs(found.harmonics - true.harmonics[:, : found.harmonics.shape[1]]).max(axis=(1, 2)) / 0.07,
    ]
    assert (np.quantile(errors, 0.98, axis=1) < 1).all()
    assert found.harmonics.shape[1] == (1 if suffix == ".splat" else 9)
    batches = list(formats.read_batches(files[suffix], 1111))
    assert np.array_equal(np.concatenate([batch.positions for batch in batches]), cloud.positions)


def test_the_library_reads_our_compressed_ply_as_we_do(files, tmp_path):
    plain = gaussforge.GaussForge().convert(files[".compressed.ply"].read_bytes(), "compressed.ply", "ply")["data"]
    theirs, ours = pcac.read(saved(tmp_path, plain, ".ply")), pcac.read(files[".compressed.ply"])
    for name in "f_dc", "f_rest", "scale", "rot":
        assert np.allclose(ours.attributes[name], theirs.attributes[name], atol=1e-5)
    assert np.allclose(ours.positions, theirs.positions, atol=1e-6)


def test_spz_bytes_are_read_with_their_axes_as_they_are(tmp_path):
    header = struct.pack("<4sIIBBBB", b"NGSP", 2, 1, 1, 12, 1, 0)
    position = b"".join((value * 4096).to_bytes(3, "little", signed=True) for value in (1, 2, -3))
    rest = bytes([51, 255, 0, 0, 160, 144, 128, 255, 128, 128, *range(128, 137)])
    cloud = pcac.read(saved(tmp_path, gzip.compress(header + position + rest), ".spz"))
    assert cloud.positions.tolist() == [[1, 2, -3]]
    assert cloud.attributes["scale"].tolist() == [[0, -1, -2]]
    assert np.allclose(cloud.attributes["rot"], [0, 1, 0, 0], atol=0.01)
    assert (cloud.attributes["f_rest"] * 128).tolist() == [np.arange(9).reshape(3, 3).tolist()]
    pcac.write(tmp_path / "c.spz", cloud, drop="rounding")
    assert pcac.read(tmp_path / "c.spz").metadata["splat_antialiased"] is True


def test_an_early_compressed_ply_has_no_ranges_for_its_colours(tmp_path):
    ends = [f"float {end}_{kind}{axis}" for kind in ("", "scale_") for end in ("min", "max") for axis in "xyz"]
    words = [f"uint packed_{name}" for name in ("position", "rotation", "scale", "color")]
    lines = ["ply", "format binary_little_endian 1.0", "element chunk 1", *(f"property {each}" for each in ends)]
    lines += ["element vertex 1", *(f"property {each}" for each in words), "end_header\n"]
    body = struct.pack("<12f4I", *[0] * 3, *[5] * 3, *[-2] * 6, 0xFFE00000, 0, 0, 0xFF000080)
    cloud = pcac.read(saved(tmp_path, "\n".join(lines).encode() + body, ".ply"))
    assert cloud.positions.tolist() == [[5, 0, 0]]
    assert np.allclose(cloud.attributes["f_dc"] * 0.28209479 + 0.5, [1, 0, 0], atol=1e-6)


@pytest.mark.parametrize("effort", ["instant", "default"])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_packed_file_goes_to_pcac_exactly_and_gets_no_larger(suffix, effort, files, tmp_path):
    with mock.patch.object(chunking, "CHUNK_POINTS", 1600):
        pcac.convert(files[suffix], tmp_path / "a.pcac", effort=effort)
    cloud = pcac.read(files[suffix])
    assert suite.outcome_of(pcac.read(tmp_path / "a.pcac")) == suite.outcome_of(cloud)
    most = files[suffix].stat().st_size * (1.15 if effort == "instant" else 1)
    assert len(pcac.encode(cloud, effort=effort)) < most
    assert (tmp_path / "a.pcac").stat().st_size < 1.15 * most
    free = pcac.encode(cloud, effort=effort, keep_order=False)
    assert len(free) < most
    assert sorted(map(bytes, pcac.decode(free).to_array())) == sorted(map(bytes, cloud.to_array()))


@settings(max_examples=12, deadline=None, derandomize=True, phases=[Phase.generate])
@given(st.sampled_from(SUFFIXES[:3]), st.data())
def test_packed_splats_that_were_edited_stay_exact(files, suffix, data):
    cloud = pcac.read(files[suffix])
    for values in cloud.positions, *cloud.attributes.values():
        for place, value in data.draw(st.dictionaries(st.integers(0, 2999), st.floats(width=32), max_size=2)).items():
            values.flat[place] = value
    cloud.metadata["splats"] = data.draw(st.sampled_from([cloud.metadata["splats"], 3, {"log_ends": "x"}]))
    assert suite.outcome_of(pcac.decode(pcac.encode(cloud, effort="instant"))) == suite.outcome_of(cloud)


def test_later_batches_may_have_harmonics_that_the_palette_lacks(files):
    first, later = pcac.read(files[".sog"]), pcac.read(files[".sog"])
    later.attributes["f_rest"][::3] += 1
    with mock.patch.object(chunking, "CHUNK_POINTS", 300), pcac.Writer(file := io.BytesIO(), effort="instant") as out:
        out.write(first)
        out.write(later)
    assert "palette" in [stream.coder for stream in pcac.info(io.BytesIO(file.getvalue())).streams]
    assert np.array_equal(pcac.decode(file.getvalue()).attributes["f_rest"][3000:], later.attributes["f_rest"])


@pytest.mark.parametrize("suffix", SUFFIXES[:2])
def test_each_loss_needs_leave(suffix, tmp_path):
    cloud, path = splat_ball(50), tmp_path / f"a{suffix}"
    cloud.attributes |= {"normals": np.zeros((50, 3)), "label": np.arange(50)}
    cloud.positions[:2, 0], cloud.attributes["rot"][2] = (np.nan, 3000), 0
    losses = ["rounding", "label", "non-finite", *["too-far"] * (suffix == ".spz")]
    for loss in losses:
        with pytest.raises(pcac.DataLossError, match=f"drop=.'{loss}'"):
            pcac.write(path, cloud, drop=[other for other in losses if other != loss])
    assert not path.exists()
    pcac.write(path, cloud, drop=losses)
    assert len(back := pcac.read(path)) == 53 - len(losses) - 1
    assert np.isfinite(back.attributes["rot"]).all()


def test_a_compressed_ply_goes_back_as_it_was_unless_it_was_edited(files, tmp_path):
    cloud = pcac.decode(pcac.encode(pcac.read(files[".compressed.ply"]), effort="instant"))
    pcac.write(path := tmp_path / "a.compressed.ply", cloud)
    assert suite.outcome_of(pcac.read(path)) == suite.outcome_of(cloud)
    cloud.attributes["opacity"][5] += 0.001
    with pytest.raises(pcac.DataLossError, match="rounding"):
        pcac.write(path, cloud)


def test_other_clouds_keep_their_ways(tmp_path):
    points = pcac.Cloud(np.eye(3))
    pcac.write(tmp_path / "a.compressed.ply", points)
    assert np.array_equal(pcac.read(tmp_path / "a.compressed.ply").positions, points.positions)
    with pytest.raises(ValueError, match=r"\.spz needs Gaussian splats"):
        pcac.write(tmp_path / "a.spz", points, drop="all")
    pcac.write(tmp_path / "b.compressed.ply", splat_ball(0), drop="rounding")
    assert len(pcac.read(tmp_path / "b.compressed.ply")) == 0


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("kept_bytes", [9, 701, -7])
def test_a_file_that_is_cut_short_is_refused_by_name(suffix, kept_bytes, files, tmp_path, capfd):
    with pytest.raises(pcac.CorruptError, match=f"b{suffix}"):
        pcac.read(saved(tmp_path, files[suffix].read_bytes()[:kept_bytes], suffix))
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"count": 99}, "not of the size"), ({"version": 3}, "version 3"), ({"quats": {"files": ["x"]}}, "lacks")],
)
def test_a_sog_file_that_disagrees_with_itself_is_refused(changes, message, tmp_path):
    path = saved(tmp_path, sog_bytes(splat_ball(9, 0), **changes), ".sog")
    with pytest.raises(pcac.PcacError, match=message):
        pcac.read(path)


def test_the_missing_library_is_named(files):
    with mock.patch.dict("sys.modules", {"gaussforge": None}), pytest.raises(ImportError, match=r"plugin\[splats\]"):
        pcac.read(files[".spz"])
