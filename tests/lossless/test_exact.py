"""Every bit comes back, whatever the dtype, shape and values."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from hypothesis.extra import numpy as arrays
from lossless.exactness import assert_same_bits, round_trip, shell, walk

import pcac_plugin as pcac
from pcac_plugin.coders.columns.field import decode_array, encode_array

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

INTEGERS = [f"{order}{kind}{size}" for order in "<>" for kind in "iu" for size in (1, 2, 4, 8)]
FLOATS = [f"{order}f{size}" for order in "<>" for size in (2, 4, 8)]
OTHERS = ["?", "<c8", ">c16", np.dtype(np.longdouble).str, np.dtype(np.clongdouble).str]


def specials(dtype):
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        return np.array([limits.min, limits.max, limits.max - 1, limits.max // 2, 0, 1], dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    limits = np.finfo(dtype)
    return np.array([np.nan, -np.nan, np.inf, -np.inf, -0.0, limits.max, limits.min, limits.smallest_subnormal], dtype)


def structured(rng, shape, dtype):
    """Values with one of the structures that the encoder looks for, and some that break it."""
    base = rng.normal(size=shape).cumsum(axis=0) * 10.0 ** rng.integers(-3, 6) + rng.choice([0, 0, 1e3, 5e6, 1.7e18])
    makers = [
        lambda: base,
        lambda: base.round(rng.integers(0, 5)),
        lambda: base.astype(np.float32),
        lambda: np.rint(base) * 0.00025 + 515396.5,
        lambda: np.char.mod("%.5g", base).astype(float),
        lambda: rng.integers(0, 256, shape) / 255,
        lambda: rng.choice(rng.normal(size=rng.choice([1, 3, 40, 200])) * 1e4, shape),
        lambda: np.sort(rng.integers(0, 4, shape), axis=0) * 257,
        lambda: rng.integers(1, 3, shape).cumsum(axis=0) * 1e-5 + 4e8,
        lambda: np.exp(rng.normal(size=shape) * 40) * rng.choice([-1, 1], shape),
        lambda: base * 10.0 ** rng.integers(-320, 300),
    ]
    with np.errstate(all="ignore"):
        values = makers[rng.integers(len(makers))]().astype(dtype)
    noise = np.frombuffer(rng.bytes(values.nbytes), dtype).reshape(shape)
    for share, source in zip(
        rng.choice([0, 0, 0, 0.002, 0.1, 1], 2), (rng.choice(specials(dtype), shape), noise), strict=True
    ):
        np.copyto(values, source, where=rng.random(shape) < share)
    return values


@settings(max_examples=200)
@given(
    arrays.arrays(
        st.sampled_from(INTEGERS + FLOATS + OTHERS[:3]), arrays.array_shapes(min_side=0, max_side=40, max_dims=2)
    )
)
def test_any_small_array(values):
    assert_same_bits(decode_array(encode_array(values), values.shape, values.dtype), values)


@settings(max_examples=400)
@given(
    st.integers(0, 2**32),
    st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS),
    st.sampled_from([(1,), (25,), (700,), (6000,), (300, 3), (70, 2, 3), (5, 9), (3, 300)]),
)
def test_structured_arrays(seed, dtype, shape):
    values = structured(np.random.default_rng(seed), shape, np.dtype(dtype))
    assert_same_bits(decode_array(encode_array(values), shape, values.dtype), values)


@settings(max_examples=120)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([1, 2, 63, 64, 500, 4200]),
    dtypes=st.tuples(
        st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS[3:4]), *[st.sampled_from(INTEGERS + FLOATS + OTHERS)] * 2
    ),
    shape=st.sampled_from([(), (0,), (1,), (3,), (2, 3)]),
    order=st.sampled_from(["given", "sorted", "shuffled"]),
    keep_order=st.booleans(),
    effort=st.sampled_from(["fast", "default", "default", "best"]),
)
def test_structured_clouds(seed, count, dtypes, shape, order, keep_order, effort):
    rng, count = np.random.default_rng(seed), min(count, 150) if effort == "best" else count
    positions, colors, other = (
        structured(rng, (count, *each), np.dtype(dtype))
        for each, dtype in zip([(3,), (3,), shape], dtypes, strict=True)
    )
    rows = {"given": np.arange(count), "sorted": np.lexsort(positions.T), "shuffled": rng.permutation(count)}[order]
    round_trip(pcac.Cloud(positions[rows], {"colors": colors, "other": other}), keep_order=keep_order, effort=effort)


@pytest.mark.parametrize("keep_order", [True, False])
def test_voxels_with_duplicates_holes_and_signed_zeros(keep_order):
    rng = np.random.default_rng(1)
    positions = np.repeat(shell(), rng.integers(1, 3, len(shell())), axis=0).astype(np.float32) - 5
    positions[rng.integers(0, len(positions), 20), 1] = np.nan
    positions[np.flatnonzero(positions[:, 0] == 0)[::3], 0] = -0.0
    colors = rng.integers(0, 256, positions.shape, np.uint8)
    assert round_trip(pcac.Cloud(positions), keep_order=keep_order) < 4
    round_trip(pcac.Cloud(positions, {"colors": colors}), keep_order=keep_order)


def test_copies_of_one_point_take_almost_nothing():
    cloud = pcac.Cloud(np.tile([0.1, -7.25, 1e9], (70_000, 1)), {"colors": np.tile(np.uint8([1, 2, 3]), (70_000, 1))})
    assert round_trip(cloud) < 0.05


@pytest.mark.parametrize("outlier", [1e6, 3e38, np.nan])
def test_one_outlier_does_not_spoil_the_rest(outlier):
    positions = (walk(5000) / 1000).astype(np.float32)
    clean = round_trip(pcac.Cloud(positions))
    positions[1234] = outlier
    assert round_trip(pcac.Cloud(positions)) < clean + 0.5


def test_a_few_huge_rows():
    values = np.random.default_rng(0).integers(0, 2, (3, 100_001), np.uint8).astype(bool)
    assert_same_bits(decode_array(encode_array(values), values.shape, values.dtype), values)


def test_views_and_read_only_arrays():
    table = walk(500, 8).astype(np.float32)
    table.flags.writeable = False
    round_trip(
        pcac.Cloud(table[::-1, 1:7:2], {"turned": np.asfortranarray(table), "same": np.broadcast_to(7, (500, 2))})
    )


@pytest.mark.parametrize(
    "hint", [None, "text", {"scale": [0, 1, 1], "offset": [0, 0, 0]}, {"scale": [3] * 3, "offset": [1e300] * 3}]
)
def test_a_wrong_position_grid_is_only_a_hint(hint):
    assert round_trip(pcac.Cloud(walk(2000) / 100, metadata={"position_grid": hint})) < 19


@pytest.mark.parametrize("seed", range(4))
def test_one_value_with_more_bits_than_any_sample_shows(seed):
    rng, values = np.random.default_rng(seed), np.zeros(200_000, np.float32)
    rows = rng.choice(len(values), 1500, replace=False)
    values[rows] = (rng.random(len(rows)) + 1).astype(np.float16)
    values[rows[0]] = 1.2345678
    assert_same_bits(decode_array(encode_array(values), values.shape, values.dtype), values)
