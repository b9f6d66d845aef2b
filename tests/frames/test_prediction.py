"""Frames that use the one before are smaller, and read as any others do."""

import io
import pickle

import numpy as np
import pytest
from container.clouds import assert_same_points, damaged
from frames.videos import coders_of, gliding, opened, recorded, rough_sheet, sensor_at_rest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays

import pcac_plugin as pcac
from pcac_plugin.pipeline import chunking, codec
from pcac_plugin.pipeline.encoder import prepare, write_cloud
from pcac_plugin.pipeline.prediction import FramePrediction

VIDEO, SWEEPS = list(gliding(4)), list(sensor_at_rest(7))


def luma_psnr(cloud, decoded):
    errors = (decoded.attributes["colors"] - cloud.attributes["colors"].astype(float)) @ [0.2126, 0.7152, 0.0722]
    return 10 * np.log10(255**2 / np.mean(errors**2))


def own_sizes(clouds, **options):
    return np.array([len(pcac.encode(cloud, threads=1, **options)) for cloud in clouds])


@pytest.mark.parametrize("effort", ["fast", "default"])
def test_motion_makes_exact_video_smaller(effort):
    frames = opened(recorded(VIDEO, key_interval=3, effort=effort))
    assert ["motion" in coders_of(frames, at) for at in range(4)] == [False, True, True, False]
    assert (frames.sizes_bytes < own_sizes(VIDEO, effort=effort) - [0, 100, 100, 0]).all()
    for at in (2, 0, 3, 1):
        assert_same_points(frames[at], VIDEO[at])


@pytest.mark.parametrize("options", [{"q": 24}, {"psnr": 36}, {"q": 24, "precision": 1, "keep_order": False}])
def test_motion_halves_lossy_video(options):
    alone, predicted = (opened(recorded(VIDEO, key_interval=interval, **options)) for interval in (1, 4))
    assert predicted.sizes_bytes[1:].sum() < 0.5 * alone.sizes_bytes[1:].sum()
    for cloud, one, other in zip(VIDEO, alone, predicted, strict=True):
        assert np.array_equal(other.positions, cloud.positions)
        assert luma_psnr(cloud, other) > luma_psnr(cloud, one) - 1.5  # alone, such stripes gain from steering


def test_resampled_video_keeps_its_points():
    alone, predicted = (opened(recorded(VIDEO[:2], key_interval=n, resample=2, q=24)) for n in (1, 2))
    assert {"motion", "upsampling"} <= coders_of(predicted, 1)
    assert np.array_equal(predicted[1].positions, alone[1].positions)
    assert predicted.sizes_bytes[1] < alone.sizes_bytes[1]


def test_scaled_voxels_and_float_colours_of_many_chunks(monkeypatch):
    monkeypatch.setattr(chunking, "CHUNK_POINTS", 8192)
    video = gliding(4, side=128)
    clouds = [pcac.Cloud(each.positions * 0.01 - 3.0, {"colors": each.attributes["colors"] / 255}) for each in video]
    frames = opened(recorded(clouds, key_interval=9, q=16))
    assert frames.open(3).info.chunks > 1 and "motion" in coders_of(frames, 3)
    for cloud, decoded in zip(clouds, frames, strict=True):
        assert np.array_equal(decoded.positions, cloud.positions)
        assert np.abs(decoded.attributes["colors"] - cloud.attributes["colors"]).mean() < 0.03


def test_quality_settles_and_does_not_drift():
    clouds = list(gliding(96, side=32, speed=(1, 0, 1), noise=3))
    frames = opened(recorded(clouds, key_interval=99, q=32))
    assert "motion" in coders_of(frames, 95)
    quality = [*map(luma_psnr, clouds, frames)]
    assert min(quality) > quality[0] - 1.7
    assert np.mean(quality[66:]) > np.mean(quality[36:66]) - 0.2


@pytest.mark.parametrize("options", [{}, {"q": 24}, {"bpp": 2}, {"effort": "instant"}, {"q": 9, "effort": "instant"}])
def test_a_cut_to_another_scene_costs_nothing(options):
    sheet = VIDEO[0]
    negative = pcac.Cloud(sheet.positions, {"colors": np.full_like(sheet.attributes["colors"], 255)})
    clouds = [sheet, rough_sheet(40, 5), sheet, negative, sheet, pcac.Cloud(sheet.positions + 900, sheet.attributes)]
    clouds = [cloud for cloud in clouds if "bpp" not in options or cloud is not negative]
    frames = opened(recorded(clouds, key_interval=9, **options))
    assert (frames.sizes_bytes <= own_sizes(clouds, **options)).all()
    assert "q" not in options or min(luma_psnr(clouds[at], frames[at]) for at in (2, 4)) > 28


@pytest.mark.parametrize("effort", ["instant", "default"])
def test_a_sensor_at_rest(effort):
    frames = opened(recorded(SWEEPS, key_interval=4, effort=effort))
    differing = {stream.field for stream in frames.open(1).info.streams if stream.coder == "difference"}
    assert differing == {"positions", "intensity", "weight"}
    assert frames.sizes_bytes[1] < 0.4 * frames.sizes_bytes[0]
    for at in (6, 3, 0, 1, 5):
        assert_same_points(frames[at], SWEEPS[at])
    box = (1, 1, 1), (5, 5, 5)
    part, whole = frames.read(3, bounds=box, attributes=["weight"]), pcac.encode(SWEEPS[3])
    assert_same_points(part, pcac.decode(whole, bounds=box, attributes=["weight"]))


def test_rounded_sweeps_in_many_chunks(small_chunks):
    sweeps, options = list(sensor_at_rest(3, 50, 60)), {"precision": 0.002, "q": {"weight": 0.5}, "effort": "instant"}
    frames = opened(recorded(sweeps, key_interval=3, **options))
    assert frames.open(2).info.chunks > 1 and frames.sizes_bytes[2] < 0.6 * frames.sizes_bytes[0]
    assert_same_points(frames[2], pcac.decode(pcac.encode(sweeps[2], **options)))


@settings(max_examples=60)
@given(st.data(), st.sampled_from(["f2", "f4", "f8", "i1", "u2", "i4", "u8", "?", "c8", ">f4"]))
def test_any_values_come_back_from_their_differences(data, dtype):
    random = np.random.default_rng(0)
    first = (random.integers(0, 120, (200, 2)) * (0.25 if "f" in dtype else 1)).astype(dtype)
    clouds = []
    for _ in range(3):
        values = first.copy()
        values[:6] = data.draw(arrays.arrays(dtype, (6, 2)))
        clouds.append(pcac.Cloud(first[:, :1].real.repeat(3, axis=1).astype("f4"), {"values": values}))
    frames = opened(recorded(clouds, key_interval=3, effort="instant"))
    assert "difference" in coders_of(frames, 2)
    for cloud, decoded in zip(clouds, frames, strict=True):
        assert_same_points(decoded, cloud)


@pytest.mark.parametrize(
    "options",
    [
        {"keep_order": False},
        {"q": 24},
        {"psnr": 33, "keep_order": False},
        {"precision": 2, "keep_order": False},
        {"precision": 0.3, "q": {"colors": 9, "weight": 4}, "effort": "instant"},
        {"resample": 2.5, "q": 24},
    ],
)
def test_an_encoder_knows_what_a_reader_gets(options):
    sheet = VIDEO[0].take(np.random.default_rng(0).permutation(len(VIDEO[0])))
    colors = np.column_stack([sheet.attributes["colors"], sheet.positions[:, 0]]).astype(">f4") / np.float32(255)
    cloud = pcac.Cloud(sheet.positions, {"colors": colors, "weight": sheet.positions[:, 1] * 1.7})
    settings, file, prediction = pcac.Options(**options), io.BytesIO(), FramePrediction(gathers=True)
    write_cloud(file, prepare(cloud, settings), settings, prediction=prediction)
    assert_same_points(prediction.decoded(), pcac.decode(file.getvalue()))


def test_an_encoder_does_not_guess_the_order_of_interleaved_chunks(small_chunks):
    cloud, prediction = VIDEO[0].take(np.random.default_rng(0).permutation(700)), FramePrediction(gathers=True)
    write_cloud(io.BytesIO(), cloud, pcac.Options(), prediction=prediction)
    assert prediction.decoded() is None


def test_reading_in_order_decodes_each_frame_once(monkeypatch):
    frames, decoded, decode = opened(recorded(SWEEPS, key_interval=4, effort="instant")), [], codec.decode_piece
    monkeypatch.setattr(codec, "decode_piece", lambda *arguments: decoded.append(1) or decode(*arguments))
    for at, cloud in enumerate(frames):
        assert_same_points(cloud, SWEEPS[at])
        assert frames.open(at).info.count == len(cloud)
        cloud.positions[:] = 0  # which must not spoil the next frame
    assert len(decoded) == len(SWEEPS)
    assert sum(frames.open(at).info.count for at in range(7)) == 7 * 480 and len(decoded) == len(SWEEPS)
    frames[2]
    assert len(decoded) == len(SWEEPS) + 3


def test_a_logger_may_reuse_its_arrays_and_carry_on(tmp_path):
    path, buffer = tmp_path / "log.pcac", SWEEPS[0].take(slice(None))
    for mode, sweeps in (("w", SWEEPS[:3]), ("a", SWEEPS[3:])):
        with pcac.open_frames(path, mode, key_interval=100, effort="instant") as frames:
            for sweep in sweeps:
                buffer.positions[:], buffer.attributes = sweep.positions, sweep.attributes
                frames.append(buffer)
                with pytest.raises(TypeError):
                    frames.append(SWEEPS[0], name=3)
    with pcac.open_frames(path) as frames:
        assert [at for at in range(7) if "difference" not in coders_of(frames, at)] == [0, 3]
        assert_same_points(pickle.loads(pickle.dumps(frames))[6], SWEEPS[6])
    assert_same_points(pcac.read(path, frame=2), SWEEPS[2])


def test_a_chain_may_be_longer_than_the_recursion_limit():
    clouds = list(sensor_at_rest(1100, 8, 2))
    frames = opened(recorded([cloud.positions for cloud in clouds], key_interval=9999, effort="instant"))
    assert "difference" in coders_of(frames, -1)
    assert np.array_equal(frames[-1].positions, clouds[-1].positions, equal_nan=True)


def test_damage_reaches_only_as_far_as_the_next_key_frame(tmp_path):
    data = recorded(SWEEPS, key_interval=4, effort="instant")
    broken = damaged(data, 14 + int(opened(data).sizes_bytes[0]) + 200)
    with pytest.raises(pcac.CorruptError, match="frame 1: frame 3 is predicted from it"):
        opened(broken)[3]
    report = pcac.recover(io.BytesIO(broken), saved := tmp_path / "saved.pcac")
    assert list(report.bad_frames) == [1, 2, 3] and pcac.verify(saved)
    with pcac.open_frames(saved) as frames:
        for decoded, at in zip(frames, (0, 4, 5, 6), strict=True):
            assert_same_points(decoded, SWEEPS[at])


@pytest.mark.parametrize("interval", [0, -1, 2.5, True, None])
def test_a_bad_interval_is_refused_before_a_file_is_made(tmp_path, interval):
    with pytest.raises(ValueError, match="key_interval must be a whole number from 1"):
        pcac.open_frames(tmp_path / "x.pcac", "w", key_interval=interval)
    assert not list(tmp_path.iterdir())
