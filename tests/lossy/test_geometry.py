"""`resample=`, `size_bytes=`, and the repeats of `precision=`."""

import io
import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from painted import painted_ball, painted_surface

import pcac_plugin as pcac
from pcac_plugin.coders.upsampling.keys import distinct, from_keys, to_keys
from pcac_plugin.coders.upsampling.lattice import find_voxels
from pcac_plugin.coders.upsampling.nearest_voxels import nearest_voxels
from pcac_plugin.pipeline import chunking, sizing

BALL = painted_ball()
ABOUT_AS_MANY = pytest.approx(len(BALL), rel=0.051)


def resampled(cloud, step, **options):
    return pcac.decode(pcac.encode(cloud, resample=step, **options))


def info(data):
    return pcac.info(io.BytesIO(data))


def error(reference, other):
    return pcac.compare(pcac.Cloud(reference.positions), pcac.Cloud(other.positions)).position_rms


def scan(count=6000, seed=0):
    random = np.random.default_rng(seed)
    positions = random.uniform(0, 1, (count, 3)) * (20, 20, 0.5)
    normals = random.normal((0, 0, 1), 0.3, (count, 3))
    attributes = {
        "colors": random.integers(0, 256, (count, 3), np.uint8),
        "normals": (normals / np.linalg.norm(normals, axis=1, keepdims=True)).astype(np.float32),
        "label": random.choice(np.uint8([0, 10, 200]), count),
        "row": np.arange(count),
    }
    return pcac.Cloud(positions, attributes)


def as_set(positions):
    return set(map(tuple, positions.tolist()))


def test_rate_and_error_change_steadily_and_the_density_returns():
    files = [pcac.encode(pcac.Cloud(BALL.positions), resample=step) for step in (1.5, 2, 2.7, 4, 6.5, 11)]
    clouds = list(map(pcac.decode, files))
    errors = [error(BALL, cloud) for cloud in clouds]
    assert sorted(map(len, files), reverse=True) == list(map(len, files)) and sorted(errors) == errors
    assert [len(as_set(cloud.positions)) for cloud in clouds] == [ABOUT_AS_MANY] * len(clouds)
    assert errors[3] < error(BALL, resampled(BALL, 4, upsample=False)) / 3
    assert (info(files[2]).resample, info(files[2]).keep_order) == (2.7, False)


def test_chunks_leave_no_holes_and_a_box_gives_the_points_of_a_whole_read():
    with mock.patch.object(chunking, "CHUNK_POINTS", 2000):
        data = pcac.encode(BALL, resample=3, q=8)
        assert pcac.encode(BALL, resample=3, q=8, threads=1) == data
    whole = pcac.decode(data)
    assert info(data).chunks >= 6 and len(as_set(whole.positions)) == len(whole) == ABOUT_AS_MANY
    result = pcac.compare(BALL, whole)
    assert result.position_max < 3 and result.psnr.y > 35
    part = pcac.decode(data, bounds=((0, 0, 0), (25, 70, 33)))
    expected = whole.take((whole.positions <= (25, 70, 33)).all(axis=1))
    assert len(part) and pcac.compare(part, expected).identical


@pytest.mark.parametrize("step", [4, 8])
def test_a_surface_is_no_thinner_at_a_cut(step):
    cloud = pcac.Cloud(painted_ball(50).positions)
    with mock.patch.object(chunking, "CHUNK_POINTS", 30_000):
        data = pcac.encode(cloud, resample=step)
    with pcac.open(io.BytesIO(data)) as reader:
        first, second = (chunk.positions for chunk in reader)
    axis = np.argmax(second.min(axis=0) - first.max(axis=0))
    for side, plane in (first, first[:, axis].max()), (second, second[:, axis].min()):
        assert np.count_nonzero(side[:, axis] == plane) >= np.count_nonzero(cloud.positions[:, axis] == plane)


@pytest.mark.parametrize(
    ("dtype", "size", "origin"), [("u1", 1, 0), (">i4", 5, -70), ("f4", 0.002, -1.3), ("f8", 0.1, 5e6)]
)
def test_new_voxels_lie_on_the_lattice_and_in_the_box_of_the_old(dtype, size, origin):
    cloud = pcac.Cloud((BALL.positions.astype(float) * size + origin).astype(dtype))
    new = resampled(cloud, 3 * size)
    assert new.positions.dtype == cloud.positions.dtype and len(new) == ABOUT_AS_MANY
    voxels = (new.positions.astype(float) - origin) / size
    assert as_set(voxels.round(2)) == as_set(resampled(BALL, 3).positions)
    assert (voxels.round().max(axis=0) <= BALL.positions.max(axis=0)).all()


def test_thin_and_stray_parts_get_one_point_a_cell():
    wire = np.arange(80)[:, None] * [1, 0, 0] + [0, 90, 20]
    strays = np.random.default_rng(0).integers(100, 300, (50, 3))
    new = resampled(pcac.Cloud(np.vstack([BALL.positions, wire, strays])), 4).positions
    assert np.count_nonzero((new[:, 1] > 80) & (new[:, 2] < 30)) in (20, 21)
    assert np.count_nonzero(new[:, 2] > 90) == 50 and len(new) == ABOUT_AS_MANY


@pytest.mark.parametrize("effort", ["instant", "default"])
def test_other_clouds_get_one_point_a_cell_with_attributes_of_their_own_kind(effort):
    cloud = scan()
    new = resampled(cloud, 0.7, effort=effort)
    cells = np.rint(cloud.positions / 0.7)
    assert len(new) == len(as_set(cells)) and as_set(np.rint(new.positions / 0.7)) == as_set(cells)
    rows = new.attributes["row"]
    assert np.array_equal(cells[rows], np.rint(new.positions / 0.7))
    assert np.array_equal(new.attributes["label"], cloud.attributes["label"][rows])
    assert np.linalg.norm(new.attributes["normals"], axis=1) == pytest.approx(1, abs=1e-6)
    chosen = pcac.Cloud(new.positions, {"colors": cloud.attributes["colors"][rows]})
    assert pcac.compare(cloud, new).psnr.y > pcac.compare(cloud, chosen).psnr.y + 1


def test_a_surface_keeps_its_labels_and_the_steps_of_its_normals():
    normals = BALL.positions - BALL.positions.mean(axis=0)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    labels = np.where(BALL.positions[:, 0] > 30, 100, -7)
    new = resampled(pcac.Cloud(BALL.positions, {"normals": normals, "label": labels}), 3, q={"normals": 1 / 64})
    assert set(new.attributes["label"]) == {100, -7} and not (new.attributes["normals"] * 64 % 1).any()
    assert np.linalg.norm(new.attributes["normals"], axis=1) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("widen", [lambda c: c / 255, lambda c: c * np.uint16(256), lambda c: c.astype("f4")])
def test_eight_bit_colors_stay_eight_bit_on_any_scale(widen):
    new = resampled(pcac.Cloud(BALL.positions, {"colors": widen(BALL.attributes["colors"])}), 3)
    assert np.abs(
        new.attributes["colors"] - widen(resampled(BALL, 3).attributes["colors"]) * 1.0
    ).mean() < 0.01 * widen(np.uint8(1))


@given(st.integers(0, 10_000), st.sampled_from(["i2", "u1", "f2", "f4", "f8"]), st.floats(0.3, 12), st.integers(13, 40))
@settings(max_examples=25, deadline=None)
def test_no_cloud_is_worse_off_than_by_merging(seed, dtype, step, side):
    random = np.random.default_rng(seed)
    positions = np.vstack([random.integers(0, side, (random.integers(1, 3000), 3)), [0, 0, 0], [side] * 3])
    positions[2:, 2] //= random.integers(1, side)
    cloud = pcac.Cloud(positions.astype(dtype), {"colors": random.integers(0, 256, (len(positions), 3), np.uint8)})
    merged = resampled(cloud, step, upsample=False, effort="fast")
    assert pcac.compare(cloud, merged).position_max <= step * 0.87 + 0.05
    assert error(cloud, resampled(cloud, step, effort="fast")) <= 1.02 * error(cloud, merged) + 0.03


def test_steps_that_are_too_fine_or_too_coarse():
    for cloud, step in ((BALL, 1), (BALL, 0.7), (scan(500), 1e-300)):
        result = pcac.compare(cloud, resampled(cloud, step))
        assert (result.position_max, result.psnr.y) == (0, np.inf)
    with pytest.raises(ValueError, match=r"too coarse.* 60 across"):
        pcac.encode(BALL, resample=100)


def test_clouds_with_few_or_no_places():
    assert (
        len(resampled(pcac.Cloud(np.empty((0, 3))), 1)) == len(resampled(pcac.Cloud(np.full((4, 3), np.nan)), 1)) == 0
    )
    assert resampled(pcac.Cloud([[1.2, 2, 3]] * 5 + [[np.nan, 0, 0]]), 1).positions.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "metadata"),
    [("grid", {"grid": [20, 20]}), ("face", {"elements": {"face": {"vertex_indices": np.array([[0, 1, 2]])}}})],
)
def test_faces_and_pixel_grids_are_refused_by_name_unless_dropped(tmp_path, name, metadata):
    cloud = pcac.Cloud(painted_surface(20).positions, {}, metadata | {"note": "kept"})
    for options in ({"resample": 2}, {"size_bytes": 200}):
        with pytest.raises(pcac.DataLossError, match=f"'{name}'"):
            pcac.write(tmp_path / "a.pcac", cloud, **options)
    pcac.write(tmp_path / "a.pcac", cloud, resample=2, drop=[name])
    assert pcac.read(tmp_path / "a.pcac").metadata["note"] == "kept"


def test_batches_give_the_file_of_the_whole_cloud(tmp_path):
    with mock.patch.object(chunking, "CHUNK_POINTS", 1000):
        with pcac.open(tmp_path / "a.pcac", "w", resample=3) as writer:
            for start in range(0, len(BALL), 3000):
                writer.write(BALL.take(slice(start, start + 3000)))
        assert (tmp_path / "a.pcac").read_bytes() == pcac.encode(BALL, resample=3)


@pytest.mark.parametrize(
    "options",
    [
        {"resample": 2, "precision": 1},
        {"size_bytes": 99, "psnr": 30},
        {"size_bytes": 99, "q": 8, "resample": 2},
        {"resample": 0},
    ],
)
def test_options_that_cannot_hold_together(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        pcac.Options(**options)


@pytest.mark.parametrize(
    ("cloud", "size", "options"),
    [
        (painted_surface(150), 1500, {}),
        (painted_surface(150), 12_000, {}),
        (painted_surface(150), 3000, {"resample": 2}),
        (painted_surface(150), 1500, {"q": 24}),
        (pcac.Cloud(BALL.positions), 450, {}),
        (scan(), 9000, {}),
        (pcac.Cloud(BALL.positions, {"t": np.random.default_rng(0).random(len(BALL))}), 20_000, {}),
    ],
)
def test_a_size_is_met_within_five_per_cent(cloud, size, options):
    data = pcac.encode(cloud, size_bytes=size, **options)
    assert 0.95 * size <= len(data) <= size
    assert all(getattr(info(data), name) == value for name, value in options.items())


def test_a_voxel_surface_gets_a_whole_step_and_few_upsamplings():
    cloud = painted_surface(190)
    with mock.patch.object(sizing, "resample", wraps=sizing.resample) as calls:
        data = pcac.encode(cloud, size_bytes=2000)
    found = info(data)
    assert 1900 <= len(data) <= 2000 and found.resample % 1 == 0 and calls.call_count <= 2
    assert data == pcac.encode(cloud, resample=found.resample, q=found.q)


def test_an_exact_file_that_fits_is_the_result():
    exact = pcac.encode(BALL)
    assert pcac.encode(BALL, size_bytes=len(exact)) == exact
    shuffled = BALL.take(np.random.default_rng(0).permutation(len(BALL)))
    assert pcac.encode(shuffled, size_bytes=len(exact) + 99) == pcac.encode(shuffled, keep_order=False)
    with pytest.raises(ValueError, match="out of reach"):
        pcac.encode(painted_surface(20), size_bytes=50)


@pytest.mark.parametrize("options", [{}, {"keep_order": False}, {"keep_order": False, "q": 16}])
def test_a_coarser_precision_costs_no_more_than_its_record(options):
    sizes = [len(pcac.encode(BALL, **options))]
    for step in (2, 4, 8, 16):
        data = pcac.encode(BALL, precision=step, **options)
        decoded, expected = pcac.decode(data).positions, np.rint(BALL.positions / step) * step
        assert sorted(decoded.tolist()) == sorted(expected.tolist())
        assert info(data).bounds == (tuple(expected.min(axis=0)), tuple(expected.max(axis=0)))
        sizes.append(len(data))
    assert all(coarser <= finer + 8 for finer, coarser in itertools.pairwise(sizes)), sizes


@given(st.integers(0, 1000), st.integers(2, 14))
def test_nearest_voxels_match_their_naive_twin(seed, side):
    random = np.random.default_rng(seed)
    sources, targets = (distinct(to_keys(random.integers(0, side, (count, 3)))) for count in (60, 11))
    squares = np.square(from_keys(sources)[:, None] - from_keys(targets)).sum(axis=2)
    matches = nearest_voxels(sources, targets)
    assert sorted(zip(matches.sources, matches.targets, strict=True)) == list(
        map(tuple, np.argwhere(squares == squares.min(axis=1)[:, None]))
    )
    assert np.square(matches.distances) == pytest.approx(squares.min(axis=1))


def test_only_positions_on_a_lattice_are_voxels():
    assert find_voxels(scan().positions) is None
    assert find_voxels(np.vstack([BALL.positions, [[0.3, 0, 0]]]).astype(float) * (1, 1, np.pi)) is None
    assert find_voxels((BALL.positions * (1 / 3) + 7).astype(np.float32))[0].size == pytest.approx(1 / 3, rel=1e-3)


def test_the_positions_that_were_given_stay_as_they_are():
    positions = np.asfortranarray(BALL.positions[:900], float) * 0.5 + 3
    cloud = pcac.Cloud(positions.copy("F"))
    pcac.encode(cloud, resample=2)
    assert np.array_equal(cloud.positions, positions)
