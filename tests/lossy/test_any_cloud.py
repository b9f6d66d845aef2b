import dataclasses
import io

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra.numpy import arrays
from painted import painted_surface

import pcac_plugin as pcac
from pcac_plugin.analysis.metrics import color_psnr
from pcac_plugin.coders.lossy_color.coder import LossyColorCoder
from pcac_plugin.container.header import Coder, Header, LossyColor
from pcac_plugin.numerics.networks.models import model_for
from pcac_plugin.pipeline.codec import fields_of

CLOUD = painted_surface(32)
POSITIONS, LEVELS = CLOUD.positions, CLOUD.attributes["colors"]
ALL_LEVELS = np.arange(256)

FORMS = {
    "uint8": lambda k: k.astype("u1"),
    "8 bits in 16": lambda k: k.astype("u2"),
    "big-endian int32": lambda k: k.astype(">i4"),
    "times 257": lambda k: k.astype("u2") * 257,
    "times 256": lambda k: k.astype("u2") * 256,
    "float to 255": lambda k: k.astype("f4"),
    "float16": lambda k: (k / 255).astype("f2"),
    "float32": lambda k: k.astype("f4") / 255,
    "float64": lambda k: k / 255,
    "over 256": lambda k: k / 256,
    "reciprocal": lambda k: k * (1 / 255),
    "float32 reciprocal": lambda k: k.astype("f4") * np.float32(1 / 255),
    "widened float32": lambda k: (k.astype("f4") / 255).astype("f8"),
}


@pytest.fixture(params=["multiscale", "paper"], scope="module")
def profile(request):
    return request.param


def round_trip(positions, colors, profile, q=8, color_range=None, r=3):
    cloud = pcac.Cloud(positions, {"colors": colors}, color_range=color_range)
    decoded = pcac.decode(pcac.encode(cloud, q=q, r=r, profile=profile))
    assert decoded.positions.tobytes() == positions.tobytes()
    assert (decoded.attributes["colors"].dtype, decoded.attributes["colors"].shape) == (colors.dtype, colors.shape)
    return decoded.attributes["colors"]


def encode_colors(positions, colors, header):
    return LossyColorCoder(header, len(colors)).encode(1, pcac.Cloud(positions, {"colors": colors}), pcac.Options())[0]


def decode_colors(streams, positions, header):
    return LossyColorCoder(header, len(positions)).decode(1, streams, positions)


def header_for(colors, color_range=255):
    fields = fields_of(pcac.Cloud(POSITIONS, {"colors": colors}))
    return Header(fields, color_range, model_for("default"), True, LossyColor("paper", 8.0, 3.0, 10.0, 5.0))


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_levels_come_back_as_the_same_levels_in_every_form(form, profile):
    expected = form(round_trip(POSITIONS, LEVELS, profile))
    assert np.array_equal(round_trip(POSITIONS, form(LEVELS), profile), expected)


def test_levels_printed_as_text_come_back_on_levels(profile):
    assert np.isin(round_trip(POSITIONS, np.round(LEVELS / 255, 6), profile), ALL_LEVELS / 255).all()


@pytest.mark.parametrize(
    ("colors", "color_range"), [(LEVELS, 255), (LEVELS / 255, 1), (LEVELS.astype("u2") * 257, 65535)]
)
def test_usual_colors_need_only_the_profiles_streams(colors, color_range):
    streams = encode_colors(POSITIONS, colors, header_for(colors, color_range))
    assert [stream.coder for stream in streams] == [Coder.PAPER_REFERENCES, Coder.PAPER_COEFFICIENTS]


@pytest.mark.parametrize(("dtype", "color_range"), [("u2", 65535), ("f4", 1), ("f8", 255)])
def test_deep_colors_keep_their_depth(dtype, color_range, profile):
    colors = ((LEVELS + np.random.default_rng(0).random(LEVELS.shape)) * color_range / 256).astype(dtype)
    assert color_psnr(colors, round_trip(POSITIONS, colors, profile, q=0.1), color_range).y > 72


@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
@pytest.mark.parametrize("rows", [slice(5, 6), slice(100, 500), slice(None)])
def test_rows_without_a_usable_position_keep_their_color(rows, bad, profile):
    positions = POSITIONS.copy()
    positions[rows, 1] = bad
    decoded = round_trip(positions, LEVELS, profile, r=None)
    assert color_psnr(LEVELS, decoded).y > 37 and color_psnr(LEVELS[rows], decoded[rows]).y > 30


def test_colors_outside_the_range_stay_exact(profile):
    colors = LEVELS.astype("f4") / 255
    special = np.array([np.nan, np.inf, -np.inf, -0.25, 1.5, 0], "f4")
    special.view("u4")[-1] = 0xFF80_0123  # a signalling NaN with a payload
    places = np.arange(6) * 100, np.arange(6) % 3
    colors[places] = special
    decoded = round_trip(POSITIONS, colors, profile)
    assert decoded[places].tobytes() == special.tobytes()
    assert color_psnr(*(np.delete(c, places[0], axis=0) for c in (colors, decoded)), 1).y > 37


def test_a_fourth_channel_stays_exact(profile):
    colors = np.column_stack([LEVELS, np.random.default_rng(0).integers(0, 256, len(LEVELS), "u1")])
    decoded = round_trip(POSITIONS, colors, profile)
    assert np.array_equal(decoded[:, 3], colors[:, 3])
    assert np.array_equal(decoded[:, :3], round_trip(POSITIONS, LEVELS, profile))


@pytest.mark.parametrize("colors", [LEVELS[:, 0], LEVELS[:, :2], LEVELS[:, None], LEVELS * 1j])
def test_unusable_colors_are_refused_by_name(colors):
    with pytest.raises(ValueError, match='"colors"'):
        pcac.encode(pcac.Cloud(POSITIONS, {"colors": colors}), q=8)


@pytest.mark.parametrize("options", [{"q": 1e-9}, {"q": 1e9}, {"q": 8, "r": 1e-99}, {"q": 8, "alpha": 1e30}])
def test_settings_out_of_range_are_refused_by_name(options):
    with pytest.raises(ValueError, match=f"^{list(options)[-1]} "):
        pcac.encode(CLOUD, profile="paper", **options)


def test_q_leaves_a_cloud_without_colors_exact(profile):
    assert pcac.info(io.BytesIO(pcac.encode(pcac.Cloud(POSITIONS), q=8, profile=profile))).q is None


def test_many_copies_of_one_point(profile):
    colors = np.tile(LEVELS, (20, 1))
    assert color_psnr(colors, round_trip(np.ones((len(colors), 3)), colors, profile)).y > 37


@settings(max_examples=40)
@given(st.data(), st.integers(1, 30), st.sampled_from([1, 255, 65535]))
def test_any_arrays_round_trip(profile, data, count, color_range):
    positions = data.draw(arrays(st.sampled_from(["f2", "f4", ">f8", "i8", "u8", "i1"]), (count, 3)))
    dtypes = st.sampled_from(["?", "i1", "u1", ">u2", "i8", "u8", "f2", "f4", ">f8"])
    colors = data.draw(arrays(dtypes, (count, data.draw(st.sampled_from([3, 4])))))
    decoded = round_trip(positions, colors, profile, 1, color_range, data.draw(st.sampled_from([None, 1e-30, 2, 1e30])))
    with np.errstate(invalid="ignore"):
        wide = colors.astype("f8")
        lossy = (wide >= 0) & (wide <= color_range) & (np.arange(colors.shape[1]) < 3)
    assert decoded[~lossy].tobytes() == colors[~lossy].tobytes()
    assert np.abs(decoded[lossy] - wide[lossy]).max(initial=0) <= color_range * 8 / 255


def test_streams_that_do_not_fit_are_corrupt():
    colors = np.column_stack([LEVELS / 256, np.ones(len(LEVELS))])
    colors[3, 0] = np.nan
    header = header_for(colors, 1)
    streams = encode_colors(POSITIONS, colors, header)
    assert len(streams) == 6 and np.isnan(decode_colors(streams, POSITIONS, header)[3, 0])
    bad_form = [*streams[:2], streams[2]._replace(data=b"\x06"), *streams[3:]]
    for damaged in streams[1:], streams[:-1], streams[::-1], streams + streams[:1], bad_form:
        with pytest.raises(pcac.CorruptError):
            decode_colors(damaged, POSITIONS, header)
    with pytest.raises(pcac.CorruptError, match="alpha"):
        decode_colors(streams, POSITIONS, dataclasses.replace(header, lossy=header.lossy._replace(alpha=0.0)))
