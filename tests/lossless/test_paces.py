"""The quick pace of effort fast, and the lean pace of large surveys at default."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from lossless.exactness import round_trip, walk
from lossless.test_exact import FLOATS, INTEGERS, OTHERS, structured
from reference_decoder.container import Chunk, checked_parts

import pcac_plugin as pcac
from pcac_plugin.coders.columns import trees
from pcac_plugin.coders.columns.planning.lookups import find_lattice
from pcac_plugin.coders.exact import coder
from pcac_plugin.container.header import Coder

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

GRID = {"position_grid": {"scale": [0.01] * 3, "offset": [0.0] * 3}}


def survey(count, metadata=GRID):
    rng, cells = np.random.default_rng(0), walk(count)
    attributes = {
        "intensity": (walk(count, 1, 5, seed=1)[:, 0] + 3 * cells[:, 2]).astype(np.int32),
        "classification": np.where(cells[:, 2] % 200 < 100, 2, rng.choice([3, 5], count)).astype(np.uint8),
        "gps_time": 245379.0 + rng.choice([1e-5, 3e-5], count).cumsum(),
    }
    return pcac.Cloud(cells * 0.01, attributes, metadata)


def coders_in(cloud, effort):
    chunks = [
        Chunk.parse(payload) for tag, payload, _ in checked_parts(pcac.encode(cloud, effort=effort)) if tag == b"CHNK"
    ]
    return {stream.kind // (1 + len(cloud.attributes)) for chunk in chunks for stream in chunk.streams}


@settings(max_examples=150)
@given(
    seed=st.integers(0, 2**32),
    count=st.sampled_from([1, 2, 63, 500, 3000]),
    dtypes=st.tuples(st.sampled_from(INTEGERS + 4 * FLOATS), *[st.sampled_from(INTEGERS + 4 * FLOATS + OTHERS)] * 2),
    effort=st.sampled_from(["fast", "fast", "default"]),
)
def test_any_values_come_back(seed, count, dtypes, effort):
    rng, shapes = np.random.default_rng(seed), [(count, 3), (count, 3), (count,)]
    positions, first, second = (
        structured(rng, shape, np.dtype(each)) for shape, each in zip(shapes, dtypes, strict=True)
    )
    with mock.patch.multiple(coder, _QUICK_POINTS=0, _SURVEY_POINTS=0), mock.patch.object(trees, "_LEAN_ROWS", 0):
        round_trip(pcac.Cloud(positions, {"first": first, "second": second}, GRID), effort=effort)


@pytest.mark.parametrize("stray", [-0.0, np.nan, np.inf, 0.005, 1e300, 2.0**60 * 0.01])
def test_one_position_off_the_stated_grid(stray):
    cloud = survey(300)
    on_grid = round_trip(cloud)
    cloud.positions[200, 1] = stray
    assert on_grid < round_trip(cloud) < 1.2 * on_grid


def test_the_paces_cost_little():
    thorough = round_trip(survey(40_000, {}))
    assert round_trip(survey(40_000)) < 1.02 * thorough
    assert round_trip(survey(40_000), effort="fast") < 1.1 * thorough


@pytest.mark.parametrize(
    ("count", "metadata", "effort", "expected"),
    [
        (9_000, {}, "fast", Coder.PACED_COLUMNS),
        (33_000, GRID, "default", Coder.PACED_COLUMNS),
        (33_000, {}, "default", Coder.COLUMNS),
        (2_000, GRID, "fast", Coder.COLUMNS),
    ],
)
def test_a_chunk_is_paced_throughout_or_not_at_all(count, metadata, effort, expected):
    """Release 1.0.0 would misread a stream that it knows, if that borrowed from a paced one."""
    assert coders_in(survey(count, metadata), effort) == {expected}


@given(st.integers(1, 10**6), st.integers(-(10**12), 10**12), st.integers(0, 39_999), st.integers(1, 12))
def test_one_value_can_refine_a_lattice(factor, low, row, fineness):
    values = low + np.arange(40_000) % 3 * 2 * factor * fineness
    values[row] = low + factor
    assert find_lattice(values, low, int(values.max())).factor == factor
