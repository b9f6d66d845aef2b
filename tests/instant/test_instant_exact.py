"""The instant effort gives every bit back, finds what structure it should, and needs no compiler."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from lossless.exactness import assert_same_bits, round_trip, walk
from lossless.test_exact import FLOATS, INTEGERS, OTHERS, structured

import pcac_plugin as pcac
from pcac_plugin.coders.integers.grids import Grid
from pcac_plugin.coders.planes.columns import Clues
from pcac_plugin.coders.planes.field import decode_array, encode_array
from pcac_plugin.coders.planes.prediction import differences, sums

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def bits_a_row(values, stride=0):
    """Check that every bit comes back, and return the size."""
    data = encode_array(values, (), Clues(stride))
    found = decode_array(data, values.shape, values.dtype)
    assert_same_bits(found, values)
    assert found.flags.writeable
    return 8 * len(data) / max(len(values), 1)


@settings(max_examples=150)
@given(
    arrays.arrays(
        st.sampled_from(INTEGERS + FLOATS + OTHERS[:3]), arrays.array_shapes(min_side=0, max_side=80, max_dims=2)
    )
)
def test_any_small_array(values):
    bits_a_row(values)


@settings(max_examples=600)
@given(
    st.integers(0, 2**32),
    st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS),
    st.sampled_from([(1,), (64,), (700,), (9000,), (300, 3), (9000, 3), (70, 2, 3), (5, 9), (3, 300)]),
    st.sampled_from([0, 1, 2, 31, 5000]),
)
def test_structured_arrays(seed, dtype, shape, stride):
    bits_a_row(structured(np.random.default_rng(seed), shape, np.dtype(dtype)), stride)


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([1, 2, 63, 64, 500, 2500]),
    dtypes=st.tuples(
        st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS[3:4]), *[st.sampled_from(INTEGERS + FLOATS + OTHERS)] * 2
    ),
    shape=st.sampled_from([(), (0,), (1,), (3,), (2, 3)]),
    shuffle=st.booleans(),
    keep_order=st.booleans(),
)
def test_structured_clouds(seed, count, dtypes, shape, shuffle, keep_order):
    rng = np.random.default_rng(seed)
    positions, colors, other = (
        structured(rng, (count, *each), np.dtype(dtype))
        for each, dtype in zip([(3,), (3,), shape], dtypes, strict=True)
    )
    cloud = pcac.Cloud(rng.permutation(positions) if shuffle else positions, {"colors": colors, "other": other})
    round_trip(cloud, keep_order=keep_order, effort="instant")


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("text", [None, "%.4f", "%.5g"])
def test_the_last_of_a_unit_vector_costs_little(dtype, text):
    vectors = np.random.default_rng(0).normal(size=(3000, 3))
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    vectors = (np.char.mod(text, vectors) if text else vectors).astype(dtype)
    vectors[:4] = [[np.nan] * 3, [0, 0, 0], [7, -np.inf, 1], [1, 0, -0.0]]
    assert bits_a_row(vectors) < bits_a_row(vectors[:, :2]) + 9


@pytest.mark.parametrize("lags", [(1,), (2,), (4, 1), (5,), (255,), (256, 1), (700,), (1001,)])
def test_sums_undo_differences_at_every_length_of_lag(lags):
    values = np.random.default_rng(0).integers(-(2**31), 2**31, 1001, np.int32)
    assert_same_bits(sums(differences(values, lags), lags), values)


@pytest.mark.parametrize("divisor", [1, 3, 255, 1000, 2**24, 2**24 + 1, 0.3])
@pytest.mark.parametrize("reach", [1000, 2**24, 2**25])
def test_a_grid_of_float32_is_worked_out_as_if_in_float64(divisor, reach):
    integers = np.random.default_rng(0).integers(-reach, reach, 50_000, endpoint=True)
    found = Grid(divisor=float(divisor)).floats(integers, np.dtype(np.float32))
    assert_same_bits(found, (integers / divisor).astype(np.float32))


def test_views_and_read_only_arrays():
    table = walk(500, 8).astype(np.float32)
    table.flags.writeable = False
    attributes = {"turned": np.asfortranarray(table), "same": np.broadcast_to(7, (500, 2))}
    round_trip(pcac.Cloud(table[::-1, 1:7:2], attributes), effort="instant")


def test_text_costs_only_its_significant_digits():
    values = np.exp(np.random.default_rng(0).uniform(-5, 5, 5000))
    assert bits_a_row(np.char.mod("%.4g", values).astype(float)) < 16.5  # 40,000 values are possible


def test_a_few_distinct_values_cost_their_indices():
    rng = np.random.default_rng(0)
    assert bits_a_row(np.sort(rng.random(500))[np.abs(walk(20_000, 1, 3)[:, 0]) % 500]) < 4.5


def test_a_clock_with_a_few_periods_costs_their_choice():
    steps = np.random.default_rng(0).choice([100_003, 2_000_017, 31_000_001, 777_777_777], 20_000)
    assert bits_a_row(steps.cumsum()) < 2.6


def test_runs_cost_only_their_ends():
    assert bits_a_row(np.arange(100_000) // 997 % 5 * 3) < 0.02


def test_a_column_that_follows_another_costs_little():
    steps = walk(40_000, 1, 500)[:, 0]
    slope = np.repeat(np.random.default_rng(1).integers(-3, 4, 40_000 // 320), 320)
    follower = (np.diff(steps, prepend=0) * slope).cumsum()
    assert bits_a_row(np.stack([steps, follower], axis=1)) < bits_a_row(steps) + 2


def test_scan_lines_are_found():
    line = np.random.default_rng(0).integers(0, 10_000, (1, 64, 3))
    positions = (line + walk(300, 3, 2)[:, None]).reshape(-1, 3)
    assert round_trip(pcac.Cloud(positions), effort="instant") < 2


def test_scattered_points_are_sorted_if_their_order_may_go():
    rng = np.random.default_rng(0)
    flat = rng.integers(0, 1000, (30_000, 2))
    cloud = pcac.Cloud(np.column_stack([flat, flat.sum(axis=1) // 10]), {"height": flat[:, 0] // 4})
    assert round_trip(cloud, effort="instant", keep_order=False) < 0.55 * round_trip(cloud, effort="instant")


def test_no_option_imports_numba(tmp_path):
    program = """if True:
        import sys, numpy as np, pytest, pcac_plugin as pcac
        from pcac_plugin.cli.program import pcac as command_line
        rng = np.random.default_rng(0)
        cloud = pcac.Cloud(rng.random((70_000, 3)), {"colors": rng.random((70_000, 3)), "time": rng.random(70_000)})
        for options in ({}, {"keep_order": False, "precision": 0.01}, {"q": {"colors": 8, "time": 0.1}}, {"psnr": 35}):
            pcac.write(sys.argv[1], cloud, effort="instant", **options)
            with pcac.open(sys.argv[2], "w", effort="instant", **options) as writer:
                writer.write(cloud)
            for name in sys.argv[1:]:
                assert 0 < len(pcac.read(name, bounds=([0, 0, 0], [1, 1, 0.5]), attributes=["time"])) < 70_000
        with pcac.open_frames(frames := sys.argv[1] + "-frames.pcac", "w", effort="instant", q=8) as recording:
            recording.append(cloud)
            recording.append(cloud)
        voxels = pcac.Cloud(np.indices((1, 90, 90)).reshape(3, -1).T)
        assert len(pcac.decode(pcac.encode(voxels, effort="instant", resample=2))) < len(voxels)
        ply = frames + ".ply"
        for command in ["decode", frames, ply, "--frame=1"], ["encode", ply, sys.argv[1], "-f", "--effort=instant"]:
            with pytest.raises(SystemExit, match="^$"):
                command_line(command)
        assert len(pcac.read(sys.argv[1])) == len(cloud)
        assert not {"numba", "llvmlite"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", program, tmp_path / "a.pcac", tmp_path / "b.pcac"], check=True)
