"""`splat_q=`: the picture is kept, whatever else the cloud holds."""

import io
from unittest import mock

import numpy as np
import pytest
from conformance import suite
from hypothesis import Phase, given, settings, strategies as st
from scipy.spatial import KDTree
from splat_scenes import splat_ball, with_linear_scales, with_palette

import pcac_plugin as pcac
from pcac_plugin.model.cloud import concatenate
from pcac_plugin.model.splats import Splats, visible
from pcac_plugin.numerics.splatting import Pinhole, draw
from pcac_plugin.pipeline import chunking

BALL = splat_ball()
OUTSIDE, INSIDE = (0.3, 0.2, -3), (0, 0.1, 0)


def psnr(a, b, eye=OUTSIDE):
    camera = Pinhole(np.array(eye, float), np.eye(3), 200.0, 160, 160, 0.05)
    first, second = (draw(Splats.of(visible(cloud)), camera)[..., :3] for cloud in (a, b))
    assert first.std() > 0.1
    return -10 * np.log10(np.mean(np.square(first - second, dtype=float)))


def round_trip(cloud, splat_q=4, **options):
    return pcac.decode(pcac.encode(cloud, splat_q=splat_q, **options))


def joined(*clouds):
    whole = concatenate(clouds)
    whole.metadata = clouds[0].metadata
    return whole


def numbered(cloud):
    return pcac.Cloud(cloud.positions, cloud.attributes | {"number": np.arange(len(cloud))}, cloud.metadata)


@pytest.mark.parametrize("degree", range(4))
def test_a_higher_q_gives_a_smaller_file_and_a_worse_picture_from_outside_and_inside(degree):
    cloud = splat_ball(degree=degree)
    files = [pcac.encode(cloud, splat_q=q) for q in (0.25, 1, 4, 16)]
    assert [len(file) for file in files] == sorted({len(file) for file in files}, reverse=True)
    assert len(files[2]) < len(pcac.encode(cloud, effort="instant")) / 3
    for eye in OUTSIDE, INSIDE:
        found = np.array([psnr(cloud, pcac.decode(file), eye) for file in files])
        assert (np.diff(found) < -3).all()
        assert (found > [55, 46, 36, 25]).all()


@pytest.mark.parametrize("dtype", ["f2", ">f4", "f8"])
def test_types_shapes_and_metadata_are_kept(dtype):
    cloud = with_linear_scales(splat_ball(dtype=dtype))
    cloud.attributes["opacity"] = cloud.attributes["opacity"][:, 0]
    data = pcac.encode(cloud, splat_q=2)
    back, info = pcac.decode(data), pcac.info(io.BytesIO(data))
    assert (info.splat_q, info.keep_order, back.metadata) == (2, False, cloud.metadata)
    assert back.positions.dtype == cloud.positions.dtype
    for name, values in cloud.attributes.items():
        assert (back.attributes[name].dtype, back.attributes[name].shape[1:]) == (values.dtype, values.shape[1:])
    assert psnr(cloud, back) > 40


def test_other_attributes_stay_exact_and_with_their_splats():
    cloud = numbered(BALL)
    cloud.attributes["normals"] = np.random.default_rng(0).standard_normal((len(cloud), 3))
    back = round_trip(cloud)
    numbers = back.attributes["number"]
    assert np.array_equal(back.attributes["normals"], cloud.attributes["normals"][numbers])
    assert np.median(np.abs(back.positions - cloud.positions[numbers])) < 0.003
    assert np.array_equal(pcac.decode(pcac.encode(cloud, splat_q=4), attributes=["number"]).positions, back.positions)


def test_only_splats_that_no_view_could_show_are_left_out():
    cloud = numbered(splat_ball())
    parts = cloud.attributes
    cloud.positions[0, 1], parts["f_rest"][1, 2, 0], parts["rot"][2, 0], parts["scale"][3, 1] = (np.nan,) * 4
    parts["scale"][4, 0], parts["f_dc"][5, 0], cloud.positions[6, 0] = (np.inf,) * 3
    parts["opacity"][7:12, 0] = -np.inf, -6, np.nan, -5.5, np.inf
    parts["rot"][12], parts["scale"][13, 2], cloud.positions[14] = 0, -np.inf, 0
    parts["f_rest"][15], parts["opacity"][15] = 1e30, -5.5
    back = round_trip(cloud)
    kept = {*range(10, len(cloud))} - {*np.flatnonzero(parts["opacity"] < -5.54)}
    assert sorted(back.attributes["number"]) == sorted(kept)
    assert all(np.isfinite(values).all() for values in (back.positions, *back.attributes.values()))
    assert psnr(cloud.take(cloud.attributes["number"] != 15), back.take(back.attributes["number"] != 15)) > 36


@pytest.mark.parametrize(("count", "distance", "growth"), [(5, 1e20, 0), (1200, 1e3, 7), (1500, 1e3, 0)])
def test_floaters_a_vast_background_and_a_far_twin_spoil_nothing(count, distance, growth):
    far = splat_ball(count, seed=1)
    far.attributes["scale"] += growth
    far.positions = (
        far.positions * np.float32(distance) if growth or count < 9 else np.add(far.positions, (distance, 0, 0))
    )
    far.positions = far.positions.astype("f4")
    cloud = numbered(joined(BALL, far))
    back = round_trip(cloud)
    assert psnr(BALL, back.take(back.attributes["number"] < len(BALL))) > psnr(BALL, round_trip(BALL)) - 4
    if count == 1500:
        assert psnr(cloud, back, np.add(OUTSIDE, [distance, 0, 0])) > 33


def test_a_scene_on_a_map_is_as_good_as_one_at_the_origin():
    offset = np.array([4e5, 5e6, 100])
    cloud = pcac.Cloud(BALL.positions + offset, BALL.attributes)
    assert psnr(cloud, round_trip(cloud), offset + OUTSIDE) > psnr(BALL, round_trip(BALL)) - 1


def test_harmonics_from_a_palette_cost_less():
    cloud = splat_ball(degree=3)
    repeating = with_palette(cloud, 100)
    assert len(pcac.encode(repeating, splat_q=1)) < 0.7 * len(pcac.encode(cloud, splat_q=1))
    assert psnr(repeating, round_trip(repeating, 1)) > 46


def test_batches_stream_into_chunks_that_read_by_box(tmp_path):
    cloud, seen = numbered(splat_ball(6000, 0)), []
    cloud.attributes["opacity"][::9] = -9
    with (
        mock.patch.object(chunking, "CHUNK_POINTS", 300),
        pcac.Writer(tmp_path / "a.pcac", splat_q=2, progress=lambda *both: seen.append(both)) as writer,
    ):
        for start in range(0, len(cloud), 1000):
            writer.write(cloud.take(slice(start, start + 1000)))
    back, box = pcac.read(tmp_path / "a.pcac"), ([0.2, 0.2, -2], [2, 2, 2])
    assert seen[-1] == (6000, 6000)
    assert psnr(cloud, back) > 40
    assert pcac.verify(tmp_path / "a.pcac").ok
    with pcac.open(tmp_path / "a.pcac") as reader:
        assert reader.points_near(box) < len(back) / 2
        inside = reader.read(bounds=box).attributes["number"]
    assert np.array_equal(inside, back.attributes["number"][(back.positions[:, :2] >= 0.2).all(axis=1)])


def test_faces_follow_the_splats_that_stay():
    cloud = numbered(splat_ball(50))
    cloud.attributes["opacity"][:] = 2
    cloud.attributes["opacity"][0] = -20
    cloud.metadata["elements"] = {"face": {"vertex_indices": np.array([[0, 1, 2], [47, 48, 49]])}}
    back = round_trip(cloud)
    assert back.attributes["number"][back.metadata["elements"]["face"]["vertex_indices"]].tolist() == [[47, 48, 49]]


def test_lossy_colours_can_go_beside_splats():
    cloud = pcac.Cloud(BALL.positions, BALL.attributes | {"colors": (BALL.positions * 100 + 128).astype("u1")})
    back = round_trip(cloud, 2, q=4)
    nearest = KDTree(cloud.positions).query(back.positions)[1]
    assert np.abs(back.attributes["colors"] - cloud.attributes["colors"][nearest].astype(int)).mean() < 4


def test_no_splats_or_none_that_show_give_an_empty_file():
    faint = splat_ball(9)
    faint.attributes["opacity"][:] = -9
    assert [len(round_trip(cloud)) for cloud in (splat_ball(0), faint)] == [0, 0]


@pytest.mark.parametrize(
    ("cloud", "options", "message"),
    [
        (pcac.Cloud(BALL.positions), {}, "needs Gaussian splats"),
        (pcac.Cloud(BALL.positions.astype(int), BALL.attributes), {}, "positions to be floats"),
        (pcac.Cloud(BALL.positions, BALL.attributes | {"f_rest": BALL.positions}), {}, "f_rest to have the shape"),
        (BALL, {"q": {"opacity": 0.1}}, "steps of 'opacity'"),
        (BALL, {"precision": 0.1}, "give only one"),
        (BALL, {"effort": "instant"}, "no coder for splat_q"),
        (BALL, {"splat_q": 1e9}, "from 0.01 to 1000"),
    ],
)
def test_what_cannot_be_done_is_refused(cloud, options, message):
    with pytest.raises(ValueError, match=message):
        pcac.encode(cloud, **{"splat_q": 4} | options)


@settings(max_examples=25, phases=[Phase.generate], deadline=None, derandomize=True)
@given(st.integers(1, 12), st.integers(0, 3), st.floats(0.01, 1000), st.data())
def test_any_numbers_decode_alike_in_both_decoders(count, degree, q, data):
    cloud = splat_ball(count, degree)
    for values in cloud.positions, *cloud.attributes.values():
        for place, value in data.draw(st.dictionaries(st.integers(0, 99), st.floats(width=32), max_size=2)).items():
            values.flat[place % values.size] = value
    encoded = pcac.encode(cloud, splat_q=q)
    assert suite.reference_outcome(encoded) == suite.outcome_of(back := pcac.decode(encoded))
    assert len(back) == len(visible(cloud))
